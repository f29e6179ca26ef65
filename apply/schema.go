package apply

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// memo computes each key's value once, for all the goroutines of a run.
type memo[K comparable, V any] struct {
	values sync.Map
}

func (m *memo[K, V]) get(key K, compute func() V) V {
	once, _ := m.values.LoadOrStore(key, sync.OnceValue(compute))
	return once.(func() V)()
}

// definitionOf returns a kind's CRD: the input's, or else the cluster's. It is nil if there is none, or if it may not be read.
func (r *run) definitionOf(ctx context.Context, kind schema.GroupKind) *crd.Definition {
	if definer := r.defined[kind]; definer != nil {
		return definer.definition
	}
	return r.definitions.get(kind, func() *crd.Definition {
		resource, err := r.client.Catalog().ResolveKind(kind.WithVersion(""))
		if err != nil || skew.IsBuiltIn(kind.Group) {
			return nil
		}
		definition, _ := fluent.As[crd.Definition](
			r.client.Kind(crd.GroupKind.WithVersion("")),
		).Get(ctx, resource.Name+"."+kind.Group, quiet())
		return definition
	})
}

// shapeOf returns a kind's schema, as far as it is available. The CRD goes first, since the published documents trail it.
func (r *run) shapeOf(ctx context.Context, kind schema.GroupVersionKind) fields.Shape {
	return r.shapes.get(kind, func() fields.Shape {
		if version := versionIn(r.definitionOf(ctx, kind.GroupKind()), kind.Version); version != nil {
			return shapeOfVersion(version)
		}
		doc, err := r.client.Cluster().Document(ctx, kind.GroupVersion())
		if err != nil {
			return fields.Shape{}
		}
		return fields.ShapeOf(doc.SchemaFor(openapi.GroupVersionKind(kind)))
	})
}

// shape does without a schema if it must: with no keys for its lists, a merge would drop the items of other managers.
func (w *write) shape(ctx context.Context) fields.Shape {
	if shape := w.shapeOf(ctx, w.object.GroupVersionKind()); shape.IsKnown() {
		return shape
	}
	owned := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name"))
	if w.it.identity().kind == serviceKind { // nobody owns the node port that a server allocates
		owned.Insert(
			fieldpath.MakePathOrDie("spec", "ports", fieldpath.KeyByFields("port", 0, "protocol", "TCP"), "port"),
		)
	}
	if w.live != nil {
		recorded := w.managersOf(w.live)
		owned = owned.Union(recorded.ours.fields).Union(recorded.theirs())
	}
	return fields.ShapeFrom(owned)
}

func versionIn(definition *crd.Definition, name string) *crd.Version {
	if definition != nil {
		for _, version := range definition.Versions() {
			if version.Name == name {
				return &version
			}
		}
	}
	return nil
}

// metadataSchema is what a CRD leaves unsaid about its objects: the lists in their metadata have several owners.
var metadataSchema = &openapi.Schema{Type: "object", Properties: map[string]*openapi.Schema{
	"labels":      {Type: "object"},
	"annotations": {Type: "object"},
	"finalizers":  {Type: "array", ListType: "set"},
	"ownerReferences": {
		Type:        "array",
		ListType:    "map",
		ListMapKeys: []string{"uid"},
		Items:       &openapi.Schema{Type: "object", MapType: "atomic"},
	},
}}

func shapeOfVersion(version *crd.Version) fields.Shape {
	root := openapi.Schema{PreserveUnknownFields: true}
	if version.Schema != nil {
		doc, err := openapi.Parse(crd.AsDocument(version.Schema.OpenAPIV3Schema))
		if err == nil && doc.Schema(crd.OnlySchema) != nil {
			root = *doc.Schema(crd.OnlySchema)
		}
	}
	properties := map[string]*openapi.Schema{}
	maps.Copy(properties, root.Properties)
	properties["metadata"], root.Properties = metadataSchema, properties
	return fields.ShapeOf(&root)
}

// ignoresStatus reports whether a kind's status is written only through its subresource.
func (r *run) ignoresStatus(kind schema.GroupVersionKind) bool {
	if definer := r.defined[kind.GroupKind()]; definer != nil {
		version := versionIn(definer.definition, kind.Version)
		return version != nil && version.Subresources != nil && version.Subresources.Status != nil
	}
	resource, _ := r.client.Catalog().ResolveKind(kind)
	return slices.ContainsFunc(
		resource.Subresources,
		func(sub discovery.Subresource) bool { return sub.Name == "status" },
	)
}
