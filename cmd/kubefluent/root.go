package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/text"
)

// app is the streams and the flags that every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	source
	output string
	strict bool
}

var outputFormats = []string{"text", "json", "yaml"}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubefluent",
		Short: "Work with a cluster's API despite its broken add-ons",
		Long: `kubefluent loads a cluster's API, repairs or skips the malformed parts, and names the add-on at fault.

Exit codes:
  0    the command succeeded, with or without warnings
  1    something failed, is invalid or is broken
  2    the arguments are wrong, or the API could not be loaded
  3    with apply --exit-code: something changed, or in a dry run would change
  130  the command was interrupted`,
		Example: `  kubefluent load --demo       # no cluster needed
  kubefluent load              # the current kubeconfig's cluster
  kubefluent doctor            # why is an API broken?`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if !slices.Contains(outputFormats, a.output) {
				return fmt.Errorf("--output must be one of %q, not %q", outputFormats, a.output)
			}
			return a.checkSource()
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	a.addSourceFlags(root.PersistentFlags())
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "text", "output format: text, json or yaml")
	root.PersistentFlags().
		BoolVar(&a.strict, "strict", false, "exit 1 on a warning; for validate, on an unchecked document")
	_ = root.RegisterFlagCompletionFunc(
		"output",
		cobra.FixedCompletions(outputFormats, cobra.ShellCompDirectiveNoFileComp),
	) // the flag exists
	root.AddCommand(
		a.loadCommand(), a.treeCommand(), a.resolveCommand(), a.getCommand(), a.explainCommand(),
		a.validateCommand(), a.applyCommand(), a.doctorCommand(), a.repairCommand(), a.snapshotCommand(),
		a.generateCommand(), a.healCommand(), a.setCommand(),
	)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// takes checks the number of arguments, and shows the usage if it is wrong.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; the usage is: %s", cmd.UseLine())
		}
		return nil
	}
}

// tolerate turns warnings into a failure under --strict.
func (a *app) tolerate(warnings diag.Warnings) error {
	if a.strict && len(warnings) > 0 {
		return failed(fmt.Errorf("--strict refuses %s", text.Count(len(warnings), "warning")))
	}
	return nil
}

// tolerateLoad is for the commands that do not otherwise show the load's warnings.
func (a *app) tolerateLoad(c *fluent.Client) error {
	if !a.strict {
		return nil
	}
	a.printWarnings(c.Warnings())
	return a.tolerate(c.Warnings())
}

// completeResource offers the names of the cluster's resources for a first argument.
func (a *app) completeResource(
	cmd *cobra.Command,
	args []string,
	_ string,
) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	a.stderr, a.requestTimeout = io.Discard, cmp.Or(a.requestTimeout, 2*time.Second)
	c, err := a.connect(cmd.Context(), needsDiscovery)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	for _, resource := range c.Catalog().Resources() {
		names = append(names, text.Line(resource.GroupVersionResource().GroupResource().String()))
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
