package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/openapi"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain RESOURCE[.FIELD...]",
		Short: "Print the schema of a resource or of a field",
		Example: `  kubefluent explain deploy.spec.strategy
  kubefluent explain certificates.cert-manager.io.spec -o json`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeResource,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			resource, s, err := manifest.Explain(cmd.Context(), c.Cluster(), args[0])
			if err != nil {
				return failed(err)
			}
			return cmp.Or(a.print(s, func(w io.Writer) {
				table(w, [][]string{
					{"KIND", resource.Kind},
					{"VERSION", resource.GroupVersionKind().GroupVersion().String()},
					{"TYPE", typeOf(s, 0)},
				})
				if s.Description != "" {
					fmt.Fprintf(w, "\n%s\n", text.Lines(s.Description))
				}
				printFields(w, cmp.Or(s.Items, s).Target())
			}), a.tolerateLoad(c))
		},
	}
}

func printFields(w io.Writer, s *openapi.Schema) {
	if len(s.Properties) == 0 {
		return
	}
	rows := [][]string{{}, {"FIELD", "TYPE", "DESCRIPTION"}}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field, kind := s.Properties[name], typeOf(s.Properties[name], 0)
		if slices.Contains(s.Required, name) {
			kind += ", required"
		}
		firstSentence, _, _ := strings.Cut(strings.Join(strings.Fields(field.Description), " "), ". ")
		rows = append(rows, []string{name, text.Clip(kind, 50), text.Clip(firstSentence, 90)})
	}
	table(w, rows)
}

// maxTypeDepth ends the name of a type that is a list of itself.
const maxTypeDepth = 4

func typeOf(s *openapi.Schema, depth int) string {
	switch s = s.Target(); {
	case depth > maxTypeDepth:
		return "…"
	case s.Items != nil:
		return "[]" + typeOf(s.Items, depth+1)
	case s.Name != "":
		return s.Name[strings.LastIndexByte(s.Name, '.')+1:]
	case s.AdditionalProperties != nil && s.Properties == nil:
		return "map[string]" + typeOf(s.AdditionalProperties, depth+1)
	case s.IntOrString:
		return "integer or string"
	case len(s.Enum) > 0:
		return fmt.Sprintf("one of %s", s.Enum)
	}
	return cmp.Or(s.Type, "any")
}
