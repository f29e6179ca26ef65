package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/cel"
)

func (a *app) validateCommand() *cobra.Command {
	var input files
	var ignoreMissingSchemas bool
	cmd := &cobra.Command{
		Use:   "validate -f PATH...",
		Short: "Check manifests against the API's schemas",
		Long: `Check manifests against the API's schemas and CEL rules. No object is sent to the server.

If the input has a CRD, its custom resources are checked against that CRD, and the CRD itself is checked
with the API server's own validation code. A custom resource that already exists is checked as an update.

An object is "unchecked" if it has no usable schema, or has a rule that cannot be run.
An unchecked object fails the command only with --strict.`,
		Example: `  kubefluent validate -f manifests/
  helm template ./chart | kubefluent validate --snapshot ./prod-api -f -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			documents, err := a.readManifests(input, args)
			if err != nil {
				return err
			}
			if len(documents) == 0 {
				fmt.Fprintln(a.stderr, "warning: the input holds no objects")
			}
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			stop := a.showProgress("validating")
			validator := manifest.Validator{
				Rules:     cel.NewRules(),
				Live:      a.spec == "" && a.snapshot == "" && !a.demo,
				Namespace: a.namespace,

				IgnoreMissingSchemas: ignoreMissingSchemas,
			}
			results, err := validator.Validate(cmd.Context(), c.Cluster(), documents)
			if stop(); err != nil {
				return failed(err)
			}
			return a.printResults(results)
		},
	}
	input.addFlags(cmd)
	cmd.Flags().
		BoolVar(&ignoreMissingSchemas, "ignore-missing-schemas", false, "skip the objects whose kind is not served or has no schema")
	return cmd
}

func (a *app) printResults(results []manifest.Result) error {
	counts := map[manifest.Status]int{}
	for _, result := range results {
		counts[result.Status]++
	}
	skipped := ""
	if counts[manifest.Skipped] > 0 {
		skipped = fmt.Sprintf(", %d skipped", counts[manifest.Skipped])
	}
	err := a.print(map[string][]manifest.Result{"results": results}, func(w io.Writer) {
		for _, r := range results {
			if r.Status == manifest.Valid || r.Status == manifest.Skipped {
				continue
			}
			words := strings.Fields(fmt.Sprintf("%s:%d: %s %s %s", r.File, r.Line, r.Kind, r.Name, r.Status))
			fmt.Fprintln(w, text.Line(strings.Join(words, " ")))
			for _, problem := range r.Problems {
				fmt.Fprintf(w, "  line %d: %s\n", problem.Line, problem)
			}
		}
		fmt.Fprintf(w, "%d valid, %d invalid, %d unchecked%s.\n", counts[manifest.Valid], counts[manifest.Invalid],
			counts[manifest.Unchecked], skipped)
	})
	switch {
	case err != nil:
		return err
	case counts[manifest.Invalid] > 0:
		return failed(fmt.Errorf("found %s", text.Count(counts[manifest.Invalid], "invalid document")))
	case a.strict && counts[manifest.Unchecked] > 0:
		return failed(fmt.Errorf("--strict refuses %s", text.Count(counts[manifest.Unchecked], "unchecked document")))
	}
	return nil
}
