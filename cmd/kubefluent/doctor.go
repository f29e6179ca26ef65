package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/internal/text"
)

func (a *app) doctorCommand() *cobra.Command {
	var input files
	var options doctor.Options
	cmd := &cobra.Command{
		Use:   "doctor [-f PATH...]",
		Short: "Say why an API is broken, and how to fix it",
		Long: `Examine the cluster's aggregated APIs and conversion webhooks or, with -f, the CRDs and
APIServices in some manifests, which needs no cluster. It stores nothing and reads no Secret.`,
		Example: `  kubefluent doctor
  kubefluent doctor --dry-run-create
  kubefluent doctor -f package/crds/`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(input.paths)+len(args) > 0 {
				documents, err := a.readManifests(input, args)
				if err != nil {
					return err
				}
				return a.printFindings(doctor.Manifests(documents))
			}
			findings, err := a.examineCluster(cmd.Context(), options)
			if err != nil {
				return err
			}
			return a.printFindings(findings)
		},
	}
	input.addFlags(cmd)
	cmd.Flags().BoolVar(&options.DryRunCreate, "dry-run-create", false, "probe a webhook that has no objects by creating one in a dry run")
	cmd.Flags().DurationVar(&options.Timeout, "probe-timeout", 0, "how long a backend has to answer (default 5s)")
	return cmd
}

func (a *app) examineCluster(ctx context.Context, options doctor.Options) (diag.Warnings, error) {
	c, err := a.connect(ctx, needsSpec)
	if err != nil {
		return nil, err
	}
	defer a.showProgress("examining the cluster")()
	options.Namespace = a.namespace
	return doctor.Cluster(ctx, c, options)
}

func (a *app) printFindings(findings diag.Warnings) error {
	counts := map[diag.Action]int{}
	for _, finding := range findings {
		counts[finding.Action]++
	}
	err := a.print(map[string]diag.Warnings{"findings": orNone(findings)}, func(w io.Writer) {
		if len(findings) == 0 {
			fmt.Fprintln(w, "Nothing is wrong.")
			return
		}
		fmt.Fprintf(w, "%s\n%d broken, %d at risk, %d not checked.\n", findings, counts[diag.Broken], counts[diag.AtRisk], counts[diag.NotChecked])
	})
	if err == nil && counts[diag.Broken] > 0 {
		err = failed(fmt.Errorf("found %s", text.Count(counts[diag.Broken], "fault")))
	}
	return cmp.Or(err, a.tolerate(findings))
}
