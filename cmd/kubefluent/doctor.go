package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/cel"
)

func (a *app) doctorCommand() *cobra.Command {
	var input files
	var options doctor.Options
	var live bool
	var ignore []string
	printReport := func(report *doctor.Report, err error) error {
		if err != nil {
			return err
		}
		return a.printReport(report, ignore)
	}
	cmd := &cobra.Command{
		Use:   "doctor [--target RELEASE] [-f PATH... [--live]]",
		Short: "Report what is broken in a cluster, or what an upgrade would break",
		Long: `Examine the cluster's aggregated APIs, webhooks, admission policies, deletions and custom resources.
With -f, examine manifests instead, which needs no cluster. The doctor stores nothing and reads no Secret.
The only writes that it sends are dry runs.

--target also finds the API versions that a later release of Kubernetes no longer serves, and who uses them.
With -f, it searches the manifests. If a cluster is configured, it searches the cluster too, unless you
pass --live=false.`,
		Example: `  kubefluent doctor
  kubefluent doctor --target 1.38
  kubefluent doctor --ignore spec-missing:v1beta1.metrics.k8s.io
  kubefluent doctor -f package/crds/
  kubefluent doctor -f package/crds/ --live`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := new(doctor.Report).Ignore(ignore...); err != nil { // a mistyped code fails before the slow work
				return err
			}
			switch hasInput := len(input.paths)+len(args) > 0; {
			case cmd.Flags().Changed("target") && options.Target == "":
				return errors.New("--target needs a release of Kubernetes, such as 1.38")
			case !hasInput && cmd.Flags().Changed("live"):
				return errors.New("--live needs -f PATH; without -f the doctor always examines the cluster")
			case !hasInput:
				return printReport(a.examineCluster(cmd.Context(), options))
			}
			documents, err := a.readManifests(input, args)
			if err != nil {
				return err
			}
			if options.Target != "" && !cmd.Flags().Changed("live") {
				return printReport(a.examineWithAnyCluster(cmd.Context(), documents, options))
			}
			var c *fluent.Client
			if live {
				if c, err = a.connect(cmd.Context(), needsDiscovery); err != nil {
					return err
				}
			}
			return printReport(a.examineManifests(cmd.Context(), c, documents, options))
		},
	}
	input.addFlags(cmd)
	cmd.Flags().
		StringVar(&options.Target, "target", "", "also find what a later `release` of Kubernetes, such as 1.38, no longer serves")
	cmd.Flags().
		BoolVar(&live, "live", false, "with -f, also compare the input's CRDs with the installed CRDs and their objects; on by default with --target")
	cmd.Flags().
		BoolVar(&options.DryRunCreate, "dry-run-create", false, "if a CRD has no objects, test its conversion webhook by creating an object in a dry run")
	cmd.Flags().
		BoolVar(&options.ReadOnly, "read-only", false, "send no dry run, so that admission webhooks and policies are only inspected")
	cmd.Flags().
		StringArrayVar(&ignore, "ignore", nil, "do not let the findings that match `CODE[:NAME]` affect the exit code")
	cmd.Flags().
		DurationVar(&options.Timeout, "probe-timeout", 0, "how long to wait for a webhook or an aggregated API (default 5s)")
	return cmd
}

func (a *app) examineCluster(ctx context.Context, options doctor.Options) (*doctor.Report, error) {
	c, err := a.connect(ctx, needsSpec)
	if err != nil {
		return nil, err
	}
	defer a.showProgress("examining the cluster")()
	options.Namespace = a.namespace
	return doctor.Examine(ctx, c, options)
}

func (a *app) examineManifests(
	ctx context.Context,
	c *fluent.Client,
	documents []manifest.Document,
	options doctor.Options,
) (*doctor.Report, error) {
	defer a.showProgress("examining")()
	options.Rules = cel.NewRules()
	return doctor.ExamineManifests(ctx, c, documents, options)
}

// examineWithAnyCluster goes on without a cluster, and says so, unless one was named.
func (a *app) examineWithAnyCluster(
	ctx context.Context,
	documents []manifest.Document,
	options doctor.Options,
) (*doctor.Report, error) {
	const leaveOut = "--live=false leaves the cluster out"
	c, loadErr := a.connect(ctx, needsDiscovery)
	if loadErr != nil && (ctx.Err() != nil || a.namesCluster() || a.snapshot+a.spec != "") {
		return nil, loadErr
	}
	report, err := a.examineManifests(ctx, c, documents, options)
	switch {
	case err != nil && c != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("%w (%s)", err, leaveOut)
	case err != nil:
		return nil, err
	case errors.As(loadErr, new(*discovery.LoadError)):
		report.Findings = append(report.Findings, diag.Warning{
			Code:     diag.CheckIncomplete,
			Action:   diag.NotChecked,
			Subject:  "the cluster",
			Message:  "it could not be loaded, so only the manifests were checked",
			Evidence: text.Clip(loadErr.Error(), 600),
			Remedy:   "Check the kubeconfig; " + leaveOut + ". Run: kubefluent load",
		})
	case loadErr != nil:
		fmt.Fprintf(a.stderr, "Only the manifests are checked: %s\n", text.Line(loadErr.Error()))
	}
	return report, nil
}

func (a *app) printReport(report *doctor.Report, ignore []string) error {
	if err := report.Ignore(ignore...); err != nil {
		return err
	}
	err := a.print(report, func(w io.Writer) { fmt.Fprint(w, report) })
	if faults := report.Faults(); err == nil && faults > 0 {
		err = failed(fmt.Errorf("found %s", text.Count(faults, "fault")))
	}
	return cmp.Or(err, a.tolerate(report.Findings))
}
