package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/text"
)

func (a *app) loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load",
		Short: "Load the API, and report what is wrong with it",
		Example: `  kubefluent load --demo
  kubefluent load --spec swagger.json --strict
  kubefluent load -o json | jq '.warnings[].apiService'`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context(), needsSpec)
			if err != nil {
				return err
			}
			return a.printSummary(c.Catalog())
		},
	}
}

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot DIR",
		Short: "Save the cluster's discovery and OpenAPI documents, for offline use, tests and bug reports",
		Long:  "Save the cluster's discovery and OpenAPI documents in a folder. A snapshot has no credentials or objects.",
		Example: `  kubefluent snapshot ./prod-api
  kubefluent validate --snapshot ./prod-api -f manifests/`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.spec != "" {
				return fmt.Errorf("snapshot needs a cluster; other commands can read %s directly, with --spec", a.spec)
			}
			config, options, err := a.configure(needsSpec)
			if err != nil {
				return err
			}
			stop := a.showProgress("recording the API")
			catalog, err := discovery.Record(cmd.Context(), config, args[0], options...)
			if stop(); err != nil {
				return err
			}
			fmt.Fprintln(a.stderr, "Saved in", text.Line(args[0]))
			return a.printSummary(catalog)
		},
	}
}

type summary struct {
	Source        discovery.Source `json:"source"`
	ServerVersion string           `json:"serverVersion"`
	Groups        int              `json:"groups"`
	Resources     int              `json:"resources"`
	Operations    int              `json:"operations"`
	Warnings      diag.Warnings    `json:"warnings"`
}

func (a *app) printSummary(catalog *discovery.Catalog) error {
	groups, resources := map[string]bool{}, map[schema.GroupResource]bool{}
	for _, gv := range catalog.GroupVersions() {
		groups[gv.Group] = true
	}
	for _, resource := range catalog.Resources() {
		resources[resource.GroupVersionResource().GroupResource()] = true
	}
	s := summary{
		catalog.Source(),
		catalog.ServerVersion(),
		len(groups),
		len(resources),
		len(catalog.Operations()),
		orNone(catalog.Check()),
	}
	err := a.print(s, func(w io.Writer) {
		origin := map[discovery.Source]string{
			discovery.SourceV2: "/openapi/v2", discovery.SourceV3: "/openapi/v3", discovery.SourceSwagger: "/swagger.json",
			discovery.SourceDiscovery: "discovery", discovery.SourceFile: a.spec,
		}[s.Source]
		title := "An API"
		if s.ServerVersion != "" {
			title = "Kubernetes " + s.ServerVersion
		}
		fmt.Fprintf(w, "%s, from %s: %s, %s, %s\n\n", text.Line(title), text.Line(origin),
			text.Count(s.Groups, "group"), text.Count(s.Resources, "resource"), text.Count(s.Operations, "operation"))
		if fmt.Fprint(w, s.Warnings); len(s.Warnings) == 0 {
			fmt.Fprintln(w, "No warnings.")
		}
	})
	if err != nil {
		return err
	}
	return a.tolerate(s.Warnings)
}
