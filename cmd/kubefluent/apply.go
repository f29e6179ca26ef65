package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/manifest/cel"
)

// changeFlags are the flags of each command that changes a cluster.
type changeFlags struct {
	apply.Options
	dryRun string
}

func (f *changeFlags) add(flags *pflag.FlagSet, wait string) {
	flags.StringVar(&f.FieldManager, "field-manager", "kubefluent",
		"name of the field manager that owns the applied fields")
	flags.StringVar(&f.dryRun, "dry-run", "none", "show what would change, and change nothing")
	flags.Lookup("dry-run").NoOptDefVal = "server"
	flags.BoolVar(&f.Wait, "wait", false, wait)
	flags.DurationVar(&f.WaitTimeout, "timeout", 5*time.Minute, "the longest time to wait")
	flags.BoolVar(&f.PruneDefinitions, "prune-definitions", false,
		"also delete the set's Namespaces and CRDs, and so every object in those Namespaces or of those kinds")
}

func (f *changeFlags) check() error {
	f.DryRun = f.dryRun == "true" || f.dryRun == "server"
	switch {
	case !f.DryRun && f.dryRun != "false" && f.dryRun != "none":
		const format = "--dry-run takes no value, or server or none, not %q; `kubefluent validate` checks on the client"
		return fmt.Errorf(format, f.dryRun)
	case f.WaitTimeout <= 0:
		return errors.New("--timeout must be more than zero")
	}
	return nil
}

type applyFlags struct {
	changeFlags
	input              files
	overrides          []string
	validate, exitCode bool
}

func (f *applyFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.input.addFlags(cmd)
	f.changeFlags.add(
		flags,
		"wait until the objects are ready; with --prune, then delete in stages and wait for each stage",
	)
	flags.BoolVar(&f.Force, "force-conflicts", false,
		"overwrite the fields of other field managers, and take over objects that kubectl manages")
	flags.StringArrayVar(&f.TakeOver, "take-over", nil,
		"take over the fields of a field `manager`, such as helm, and remove the fields that the input lacks")
	flags.BoolVar(&f.Diff, "diff", false,
		"show each change as a unified diff; add --dry-run to see the changes without making them")
	flags.BoolVar(&f.Adopt, "adopt", false, "move objects that belong to another set into this set")
	flags.StringArrayVar(&f.overrides, "for", nil,
		"add the annotation kubefluent/OPTION to the objects that match `KIND[/NAME]:OPTION=VALUE`")
	flags.BoolVar(&f.validate, "validate", true,
		"validate on the client when the server cannot; set it to false if an API's schema is wrong")
	flags.StringVar(&f.Set, "set", "", "`name` of the set that the objects belong to")
	flags.BoolVar(&f.Prune, "prune", false, "delete the set's members that are not in the input")
	flags.BoolVar(&f.AllowEmpty, "allow-empty", false,
		"accept an input with no objects; with --prune, that deletes every member")
	flags.BoolVar(&f.exitCode, "exit-code", false, "exit 3 if something changed, or with --dry-run would change")
}

func (f *applyFlags) check() error {
	switch {
	case f.Prune && f.Set == "":
		return errors.New("--prune needs --set NAME, to know which objects are yours")
	case f.PruneDefinitions && !f.Prune:
		return errors.New("--prune-definitions needs --prune")
	}
	for _, written := range f.overrides {
		override, err := apply.ParseOverride(written)
		if err != nil {
			return fmt.Errorf("--for: %w", err)
		}
		f.Overrides = append(f.Overrides, override)
	}
	return f.changeFlags.check()
}

func (a *app) applyCommand() *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply -f PATH...",
		Short: "Apply manifests server-side, and prune the objects that they no longer have",
		Long: `Apply manifests with server-side apply.

With --set NAME, the objects become members of a set, which is recorded in a ConfigMap of that name.
With --prune too, the members that are not in the input are deleted. Namespaces and CRDs are deleted
only with --prune-definitions. To remove a whole set, use "kubefluent set delete".`,
		Example: `  kubefluent apply -f manifests/
  kubefluent apply -f manifests/ -n shop --set shop --prune --dry-run --diff --exit-code
  kubefluent apply -f manifests/ -n shop --set shop --prune --wait --timeout 2m --for Job:recreate=true`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			documents, err := a.readManifests(f.input, args)
			if err != nil {
				return err
			}
			if len(documents) == 0 && !f.AllowEmpty {
				return failed(errors.New("the input holds no objects; to prune a whole set, add --allow-empty"))
			}
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			f.Namespace, f.SkipValidation, f.Rules = a.namespace, !f.validate, cel.NewRules()
			report := a.follow(&f.Options, len(documents))
			result, err := apply.Apply(cmd.Context(), c, documents, f.Options)
			if err := report.end(result, err); err != nil {
				return err
			}
			if f.exitCode && slices.ContainsFunc(result.Changes, isChange) {
				return exitStatus(exitChanged)
			}
			return nil
		},
	}
	f.add(cmd)
	return cmd
}

func isChange(change apply.Change) bool {
	return change.Action != apply.Unchanged && change.Action != apply.Skipped
}
