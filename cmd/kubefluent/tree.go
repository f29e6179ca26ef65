package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi"
)

func (a *app) treeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "tree [PATH]",
		Short: "List the operations at a path and below it",
		Example: `  kubefluent tree /apis/apps/v1/namespaces/default/deployments
  kubefluent tree /api/v1/ns/default/po   # kubectl's short names work too
  kubefluent tree --demo /apis/noid.example.com`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.connect(cmd.Context(), needsSpec)
			if err != nil {
				return err
			}
			node := c.Path(
				"/" + strings.Join(
					strings.FieldsFunc(strings.Join(args, ""), func(r rune) bool { return r == '/' }),
					"/",
				),
			)
			if err := node.Err(); err != nil {
				return failed(err)
			}
			if count := len(c.Warnings()); count > 0 && !a.strict {
				fmt.Fprintf(a.stderr, "Loaded with %s, which `kubefluent load` shows.\n", text.Count(count, "warning"))
			}
			operations := orNone(node.Operations())
			return cmp.Or(a.print(map[string][]*openapi.Operation{"operations": operations}, func(w io.Writer) {
				rows := make([][]string, len(operations))
				for i, operation := range operations {
					rows[i] = []string{operation.Method, operation.Path + "  (" + operation.ID + ")"}
				}
				table(w, rows)
			}), a.tolerateLoad(c))
		},
	}
}
