package main

import (
	"cmp"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/discovery"
)

func (a *app) resolveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resolve NAME...",
		Short: "Print the resource that a name refers to, or the reason why it is not served",
		Long:  "Print the resources that a name or a category refers to. Given several names, print the first that is served.",
		Example: `  kubefluent resolve deploy
  kubefluent resolve ingresses.v1beta1.extensions
  kubefluent resolve cronjobs.v1.batch cronjobs.v1beta1.batch`,
		Args:              takes(1, 100),
		ValidArgsFunction: a.completeResource,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			resource, err := c.Catalog().Resolve(args...)
			resources, result := []discovery.Resource{resource}, any(resource)
			if err != nil {
				if resources = c.Catalog().Category(args[0]); len(resources) == 0 {
					return failed(err)
				}
				result = map[string][]discovery.Resource{"items": resources}
			}
			return cmp.Or(a.print(result, func(w io.Writer) {
				rows := [][]string{{"RESOURCE", "APIVERSION", "KIND", "NAMESPACED", "VERBS"}}
				for _, r := range resources {
					rows = append(rows, []string{
						r.Name,
						r.GroupVersionKind().GroupVersion().String(),
						r.Kind,
						strconv.FormatBool(r.Namespaced),
						strings.Join(r.Verbs, ","),
					})
				}
				table(w, rows)
			}), a.tolerateLoad(c))
		},
	}
}
