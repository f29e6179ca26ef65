package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/kin"
)

var converters = map[string]func(*openapi.Document) (*openapi.Document, diag.Warnings, error){
	"v2": kin.ToV2,
	"v3": kin.ToV3,
}

func (a *app) repairCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "repair [GROUP/VERSION]",
		Short: "Print the OpenAPI document, repaired so that strict tools accept it",
		Long:  "Print the OpenAPI document of the whole API, or that of one group-version, repaired so that strict tools accept it.",
		Example: `  kubefluent repair > swagger.json
  kubefluent repair apps/v1 > apps.json
  kubefluent repair --spec broken.yaml --to v3 -o yaml`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if to != "" && converters[to] == nil {
				return fmt.Errorf("--to must be v2 or v3, not %q", to)
			}
			doc, err := a.documentToRepair(cmd.Context(), args)
			if err != nil {
				return err
			}
			var converting diag.Warnings
			if to != "" {
				if doc, converting, err = converters[to](doc); err != nil {
					return failed(err)
				}
			}
			repaired, repairing := doc.Repair()
			warnings := slices.Concat(converting, repairing)
			a.printWarnings(warnings)
			return cmp.Or(a.printJSON(repaired), a.tolerate(warnings))
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "convert to v2 (Swagger 2.0) or v3 (OpenAPI 3.0)")
	_ = cmd.RegisterFlagCompletionFunc(
		"to",
		cobra.FixedCompletions([]string{"v2", "v3"}, cobra.ShellCompDirectiveNoFileComp),
	) // the flag exists
	return cmd
}

func (a *app) documentToRepair(ctx context.Context, args []string) (*openapi.Document, error) {
	if len(args) > 0 {
		if _, err := os.Stat(args[0]); err == nil && filepath.Ext(args[0]) != "" {
			return nil, fmt.Errorf("to repair a file, pass it as --spec %s", args[0])
		}
	}
	c, err := a.connect(ctx, len(args) > 0)
	if err != nil {
		return nil, err
	}
	if len(args) > 0 {
		gv, err := schema.ParseGroupVersion(args[0])
		if err != nil {
			return nil, err
		}
		doc, err := c.Cluster().Document(ctx, gv)
		return doc, failed(err)
	}
	if source := c.Catalog().Source(); source == discovery.SourceV3 || source == discovery.SourceDiscovery {
		a.printWarnings(c.Warnings())
		return nil, failed(errors.New("no single document describes the whole API; name a GROUP/VERSION"))
	}
	return c.Catalog().Documents()[0], nil
}
