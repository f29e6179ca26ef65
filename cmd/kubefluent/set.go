package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/internal/text"
)

func (a *app) setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set",
		Short: "List, show and delete the sets that apply --set has made",
		Example: `  kubefluent set list -A
  kubefluent set show shop -n shop
  kubefluent set delete shop -n shop --wait`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.setListCommand(), a.setShowCommand(), a.setDeleteCommand())
	return cmd
}

func (a *app) setListCommand() *cobra.Command {
	var everywhere bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the sets of a namespace",
		Example: `  kubefluent set list -n shop
  kubefluent set list -A`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			if everywhere {
				a.namespace = ""
			}
			sets, err := apply.ListSets(cmd.Context(), c, a.namespace)
			if err != nil {
				return failed(err)
			}
			return a.print(map[string][]apply.Set{"sets": sets}, func(w io.Writer) {
				const shownKinds = 5
				rows := [][]string{{"NAMESPACE", "NAME", "KINDS"}}
				for _, set := range sets {
					rows = append(rows, []string{set.Namespace, set.Name, text.List(set.Kinds, shownKinds)})
				}
				none := "No sets."
				if !everywhere {
					none = "No sets in this namespace. Use -A for all namespaces."
				}
				tableOr(w, rows, none)
			})
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "list the sets of all namespaces")
	return cmd
}

func (a *app) setShowCommand() *cobra.Command {
	var options apply.Options
	cmd := &cobra.Command{
		Use:     "show NAME",
		Short:   "List the members of a set",
		Example: `  kubefluent set show shop -n shop`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			options.Namespace, options.Set = a.namespace, args[0]
			contents, err := apply.ShowSet(cmd.Context(), c, options)
			if err != nil {
				return failed(err)
			}
			err = a.print(contents, func(w io.Writer) {
				a.printWarnings(contents.Warnings)
				rows := [][]string{{"KIND", "NAMESPACE", "NAME", "KEPT BY"}}
				for _, member := range contents.Members {
					rows = append(rows,
						[]string{member.Kind, member.Namespace, member.Name, cmp.Or(member.KeptBy, "-")})
				}
				tableOr(w, rows, "No members were found.")
			})
			return cmp.Or(err, a.tolerate(contents.Warnings))
		},
	}
	cmd.Flags().
		StringVar(&options.FieldManager, "field-manager", "kubefluent", "field manager that applied the members")
	return cmd
}

func (a *app) setDeleteCommand() *cobra.Command {
	var f changeFlags
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete the members of a set, and then the set",
		Long: `Delete the members of a set, and then the ConfigMap that records the set.

Members that are marked to keep are not deleted. Namespaces and CRDs are deleted only with --prune-definitions.
If any member is kept, the ConfigMap is kept too.`,
		Example: `  kubefluent set delete shop -n shop --dry-run
  kubefluent set delete shop -n shop --wait --prune-definitions`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			f.Namespace, f.Set = a.namespace, args[0]
			report := a.follow(&f.Options, 0)
			return report.end(apply.DeleteSet(cmd.Context(), c, f.Options))
		},
	}
	f.add(cmd.Flags(), "delete in stages, and wait until each stage is gone")
	return cmd
}

// tableOr writes a table, or a sentence if that has only its heading.
func tableOr(w io.Writer, rows [][]string, none string) {
	if len(rows) == 1 {
		fmt.Fprintln(w, none)
		return
	}
	table(w, rows)
}
