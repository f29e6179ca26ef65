package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest/cel"
)

func (a *app) applyCommand() *cobra.Command {
	var input files
	var options apply.Options
	var dryRun string
	var validate bool
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Apply manifests server-side, and prune what has left them",
		Example: `  kubefluent apply -f manifests/
  kubefluent apply -f manifests/ -n shop --set shop --prune --dry-run --diff
  kubefluent apply -f manifests/ -n shop --set shop --prune --wait --timeout 2m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch options.DryRun = dryRun == "true" || dryRun == "server"; {
			case !options.DryRun && dryRun != "false" && dryRun != "none":
				return fmt.Errorf(
					"--dry-run takes no value, or server or none, not %q; `kubefluent validate` checks on the client",
					dryRun,
				)
			case options.Prune && options.Set == "":
				return errors.New("--prune needs --set NAME, to know which objects are yours")
			case options.PruneDefinitions && !options.Prune:
				return errors.New("--prune-definitions needs --prune")
			case options.WaitTimeout <= 0:
				return errors.New("--timeout must be more than zero")
			}
			documents, err := a.readManifests(input, args)
			if err != nil {
				return err
			}
			if len(documents) == 0 && !options.AllowEmpty {
				return failed(errors.New("the input holds no objects; to prune a whole set, add --allow-empty"))
			}
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			options.Namespace, options.SkipValidation, options.Rules = a.namespace, !validate, cel.NewRules()
			a.followApply(&options, len(documents))
			result, err := apply.Apply(cmd.Context(), c, documents, options)
			return a.printApplied(result, err, options.DryRun)
		},
	}
	input.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.FieldManager, "field-manager", "kubefluent", "name of the owner of the applied fields")
	flags.BoolVar(
		&options.Force,
		"force-conflicts",
		false,
		"take fields from other managers, and take objects over from kubectl",
	)
	flags.StringArrayVar(
		&options.TakeOver,
		"take-over",
		nil,
		"make the fields of this `manager`, such as helm, ours; what the manifests lack is then removed",
	)
	flags.BoolVar(&options.Adopt, "adopt", false, "take objects from other sets")
	flags.StringVar(&dryRun, "dry-run", "none", "show what would change, and change nothing")
	flags.Lookup("dry-run").NoOptDefVal = "server"
	flags.BoolVar(&options.Diff, "diff", false, "show each change as a unified diff; with --dry-run, before it is made")
	flags.BoolVar(
		&options.Wait,
		"wait",
		false,
		"wait until the objects are ready, then prune, and wait until what was pruned is gone",
	)
	flags.DurationVar(&options.WaitTimeout, "timeout", 5*time.Minute, "the longest time to wait")
	flags.BoolVar(
		&validate,
		"validate",
		true,
		"check on the client what the server cannot; turn it off for an API whose schema is wrong",
	)
	flags.StringVar(&options.Set, "set", "", "`name` of the set that the objects belong to")
	flags.BoolVar(&options.Prune, "prune", false, "delete the set's members that are not in the input")
	flags.BoolVar(
		&options.PruneDefinitions,
		"prune-definitions",
		false,
		"let --prune delete Namespaces and CRDs, with all that is in them",
	)
	flags.BoolVar(
		&options.AllowEmpty,
		"allow-empty",
		false,
		"accept an input with no objects; with --prune, that deletes every member of the set",
	)
	return cmd
}

// followApply shows the doctor's findings before the server acts on them, and the progress on a terminal.
func (a *app) followApply(options *apply.Options, total int) {
	options.OnWarning = func(w diag.Warning) {
		if isFinding(w) {
			a.printWarnings(diag.Warnings{w})
		}
	}
	if done := 0; isTerminal(a.stderr) {
		options.OnChange = func(change apply.Change) {
			done++
			a.showLine(fmt.Sprintf("[%d/%d] %s", min(done, total), total, change))
		}
		options.OnWait = func(pending []apply.Change) {
			if len(pending) > 0 {
				first := pending[0]
				a.showLine(
					fmt.Sprintf(
						"waiting for %s: %s %s is %v",
						text.Count(len(pending), "object"),
						first.Kind,
						first.Name,
						first.Err,
					),
				)
			}
		}
	}
}

func isFinding(w diag.Warning) bool {
	return w.Action == diag.Broken || w.Action == diag.AtRisk
}

func (a *app) printApplied(result *apply.Result, applyErr error, dryRun bool) error {
	if isTerminal(a.stderr) {
		fmt.Fprint(a.stderr, clearLine)
	}
	err := a.print(result, func(w io.Writer) {
		a.printWarnings(slices.DeleteFunc(slices.Clone(result.Warnings), isFinding))
		counts := map[apply.Action]int{}
		for _, change := range result.Changes {
			fmt.Fprintln(w, change)
			fmt.Fprint(w, colorizeDiff(a.stdout, change.Diff))
			counts[change.Action]++
		}
		var totals []string
		for _, action := range []apply.Action{apply.Created, apply.Configured, apply.Recreated, apply.Unchanged, apply.Pruned, apply.Skipped, apply.Failed} {
			if counts[action] > 0 {
				totals = append(totals, fmt.Sprintf("%d %s", counts[action], action))
			}
		}
		if len(totals) == 0 && applyErr != nil {
			return
		}
		if fmt.Fprintf(w, "%s.\n", cmp.Or(strings.Join(totals, ", "), "No changes")); dryRun {
			fmt.Fprintln(w, "This was a dry run; nothing was stored.")
		}
	})
	if some := (*apply.FailedError)(
		nil,
	); errors.As(applyErr, &some) &&
		!errors.As(applyErr, new(*apply.WaitError)) { // each is listed above
		applyErr = fmt.Errorf("%s failed", text.Count(len(some.Changes), "object"))
	}
	return cmp.Or(failed(applyErr), err, a.tolerate(result.Warnings))
}
