package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

type getFlags struct {
	allNamespaces bool
	selector      string
}

func (a *app) getCommand() *cobra.Command {
	var flags getFlags
	cmd := &cobra.Command{
		Use:   "get RESOURCE [NAME]",
		Short: "Print an object, or a list of objects",
		Example: `  kubefluent get deploy -A
  kubefluent get ingress web -o yaml
  kubefluent get --demo widgets.noid.example.com one`,
		Args:              takes(1, 2),
		ValidArgsFunction: a.completeResource,
		RunE: func(cmd *cobra.Command, args []string) error {
			if strings.HasPrefix(args[0], "/") || strings.Count(args[0], "/") > 1 {
				const advice = "get takes a resource, such as pods; `kubectl get --raw` reads a path"
				return failed(fmt.Errorf("%q is a path: %s", args[0], advice))
			}
			if len(args) == 1 {
				args = strings.SplitN(args[0], "/", 2)
			}
			if len(args) == 2 && (flags.allNamespaces || flags.selector != "") {
				return errors.New("a NAME cannot be combined with --all-namespaces or --selector")
			}
			c, err := a.connect(cmd.Context(), needsDiscovery)
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return cmp.Or(a.list(cmd.Context(), c, args[0], flags), a.tolerateLoad(c))
			}
			object, err := c.Resource(args[0]).
				Namespace(a.namespace).
				Get(cmd.Context(), args[1], a.showServerWarnings())
			if err != nil {
				return failed(err)
			}
			return cmp.Or(a.print(object.Object, func(w io.Writer) { objectTable(w, object) }), a.tolerateLoad(c))
		},
	}
	cmd.Flags().BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "list across all namespaces")
	cmd.Flags().StringVarP(&flags.selector, "selector", "l", "", "label selector, such as app=web")
	return cmd
}

func (a *app) showServerWarnings() fluent.Option {
	return fluent.OnWarning(func(w diag.Warning) { fmt.Fprintln(a.stderr, "warning:", w) })
}

func (a *app) list(ctx context.Context, c *fluent.Client, name string, flags getFlags) error {
	names := []string{name}
	if _, err := c.Catalog().Resolve(name); err != nil && len(c.Catalog().Category(name)) > 0 {
		names = nil
		for _, resource := range c.Catalog().Category(name) {
			names = append(names, resource.String())
		}
	}
	var objects []*unstructured.Unstructured
	items := []map[string]any{}
	for _, name := range names {
		resource := c.Resource(name).Namespace(a.namespace)
		if flags.allNamespaces {
			resource = resource.AllNamespaces()
		}
		for object, err := range resource.List(ctx, fluent.Labels(flags.selector), a.showServerWarnings()) {
			if err != nil {
				return failed(err)
			}
			objects, items = append(objects, object), append(items, object.Object)
		}
	}
	return a.print(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, func(w io.Writer) {
		if len(objects) == 0 {
			fmt.Fprintln(a.stderr, "None found.")
			return
		}
		objectTable(w, objects...)
	})
}

func objectTable(w io.Writer, objects ...*unstructured.Unstructured) {
	rows := [][]string{{"NAMESPACE", "NAME", "KIND", "AGE"}}
	for _, object := range objects {
		age := "-"
		if created := object.GetCreationTimestamp(); !created.IsZero() {
			age = duration.HumanDuration(time.Since(created.Time))
		}
		rows = append(rows, []string{cmp.Or(object.GetNamespace(), "-"), object.GetName(), object.GetKind(), age})
	}
	table(w, rows)
}
