package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

func (a *app) generateCommand() *cobra.Command {
	var (
		input   files
		options generate.Options
		out     string
		check   bool
	)
	cmd := &cobra.Command{
		Use:   "generate [-f PATH...] --out DIR --package IMPORT [GROUP[/VERSION[/Kind]]...]",
		Short: "Write Go types and a typed tree for an API",
		Long: `Write Go types and a typed client for the API groups of a cluster.
With -f, write them for CRD files, which needs no cluster.

Each argument is a GROUP, a GROUP/VERSION or one GROUP/VERSION/Kind. The core group is "core".
Without arguments, everything is generated.
Only files that an earlier run wrote are replaced or removed.`,
		Example: `  kubefluent generate --out kube --package example.com/shop/kube cert-manager.io apps/v1
  kubefluent generate --out kube --package example.com/shop/kube gateway.networking.k8s.io/v1/HTTPRoute
  kubefluent generate -f crds/ --out kube --package example.com/shop/kube
  kubefluent generate -f crds/ --out kube --package example.com/shop/kube --check`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if out == "" {
				return errors.New("name the output folder with --out DIR")
			}
			if err := options.Validate(); err != nil {
				return fmt.Errorf("--package: %w", err)
			}
			output, err := a.generateFrom(cmd.Context(), input, args, options)
			if err != nil {
				return err
			}
			return a.writeOutput(output, out, check)
		},
	}
	input.addFlags(cmd)
	cmd.Flags().StringVar(&out, "out", "", "the `folder` to write to")
	cmd.Flags().StringVar(&options.Package, "package", "", "the import `path` of that folder")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and exit 1 if the folder is out of date")
	_ = cmd.MarkFlagDirname("out") // the flag exists
	return cmd
}

func (a *app) generateFrom(
	ctx context.Context,
	input files,
	args []string,
	options generate.Options,
) (*generate.Output, error) {
	if len(input.paths) == 0 {
		options.Groups = args
		c, err := a.connect(ctx, len(args) > 0) // some groups need only their own documents
		if err != nil {
			return nil, err
		}
		defer a.showProgress("generating")()
		output, err := generate.FromCluster(ctx, c.Cluster(), options)
		return output, failed(err)
	}
	if a.snapshot != "" || a.spec != "" || a.demo {
		return nil, errors.New("choose one source: -f, --snapshot, --spec or --demo")
	}
	var paths []string
	for _, arg := range args {
		if namesManifests(arg) {
			paths = append(paths, arg)
		} else {
			options.Groups = append(options.Groups, arg)
		}
	}
	documents, err := a.readManifests(input, paths)
	if err != nil {
		return nil, err
	}
	defer a.showProgress("generating")()
	output, err := generate.FromCRDs(ctx, documents, options)
	if errors.As(err, new(*discovery.NotServedError)) {
		return nil, failed(err)
	}
	return output, err
}

// namesManifests tells a further path after -f from a group. A generated folder has a group's name too, but holds no manifest.
func namesManifests(arg string) bool {
	info, err := os.Stat(arg)
	if err != nil || !info.IsDir() {
		return err == nil || arg == "-" || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(arg))
	}
	holdsGo, _ := filepath.Glob(filepath.Join(arg, "*.go"))
	versionsHoldGo, _ := filepath.Glob(filepath.Join(arg, "*", "*.go"))
	if len(holdsGo)+len(versionsHoldGo) == 0 {
		return true
	}
	documents, _ := manifest.Read(arg)
	return len(documents) > 0
}

type generated struct {
	Files    []string      `json:"files"`
	Written  []string      `json:"written"`
	Removed  []string      `json:"removed"`
	Warnings diag.Warnings `json:"warnings"`
}

func (a *app) writeOutput(output *generate.Output, dir string, check bool) error {
	refusal, act := a.tolerate(output.Warnings), output.Write
	if check = check || refusal != nil; check {
		act = output.Compare
	}
	changes, err := act(dir)
	if a.output == "text" || err != nil {
		a.printWarnings(output.Warnings)
	}
	if err != nil {
		return failed(err)
	}
	result := generated{
		slices.Sorted(maps.Keys(output.Files)),
		orNone(changes.Written),
		orNone(changes.Removed),
		orNone(output.Warnings),
	}
	err = a.print(result, func(w io.Writer) { result.summarize(w, dir, check) })
	if check && !changes.Empty() {
		refusal = cmp.Or(refusal, failed(fmt.Errorf("%s is out of date; generate again without --check", dir)))
	}
	return cmp.Or(err, refusal)
}

func (g generated) summarize(w io.Writer, dir string, check bool) {
	switch {
	case len(g.Written)+len(g.Removed) == 0:
		fmt.Fprintf(w, "%s is up to date: %s.\n", text.Line(dir), text.Count(len(g.Files), "file"))
	case check:
		var rows [][]string
		for _, name := range g.Written {
			rows = append(rows, []string{"to write", filepath.Join(dir, name)})
		}
		for _, name := range g.Removed {
			rows = append(rows, []string{"to remove", filepath.Join(dir, name)})
		}
		table(w, rows)
	default:
		fmt.Fprintf(w, "%s: %s, %d written, %d removed.\n", text.Line(dir), text.Count(len(g.Files), "file"),
			len(g.Written), len(g.Removed))
	}
}
