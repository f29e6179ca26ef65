package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/openapi"
)

// schemas is what a run has asked about kinds.
type schemas struct {
	definitions memo[schema.GroupKind, *crd.Definition]
	shapes      memo[schema.GroupVersionKind, fields.Shape]
}

// memo computes each key's result once, for all the goroutines of a run.
type memo[K comparable, V any] struct {
	sync.Map
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	once, _ := m.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}

// describe returns what is known of a kind. A CRD in the input counts over discovery, because it is about to be served.
func (r *run) describe(ctx context.Context, kind schema.GroupVersionKind) (prepare.Kind, error) {
	described := prepare.Kind{Shape: func() fields.Shape {
		shape, _ := r.shapeOf(ctx, kind) // a write also works without a schema
		return shape
	}}
	definer := r.defined[kind.GroupKind()]
	if definer == nil {
		resource, err := r.client.Catalog().ResolveKind(kind)
		isStatus := func(sub discovery.Subresource) bool { return sub.Name == "status" }
		described.Namespaced = resource.Namespaced
		described.IgnoresStatus = slices.ContainsFunc(resource.Subresources, isStatus)
		return described, err
	}
	version, _ := definer.definition.Version(kind.Version)
	if !version.Served {
		served := strings.Join(definer.definition.Served(), ", ")
		return described, fmt.Errorf("%s is not served: the CRD at %s:%d serves %s", kind.Version, definer.File,
			definer.Line, served)
	}
	described.Namespaced = definer.definition.Namespaced()
	described.IgnoresStatus = version.Subresources != nil && version.Subresources.Status != nil
	return described, nil
}

// errNoCRD means that a kind is built in, or that an aggregated API serves it.
var errNoCRD = errors.New("the kind has no CRD")

// definitionOf returns a kind's CRD: the input's, or else the cluster's.
func (r *run) definitionOf(ctx context.Context, kind schema.GroupKind) (*crd.Definition, error) {
	if definer := r.defined[kind]; definer != nil {
		return definer.definition, nil
	}
	if !kinds.IsCustom(kind) {
		return nil, errNoCRD
	}
	return r.schemas.definitions.get(kind, func() (*crd.Definition, error) {
		resource, err := r.client.Catalog().ResolveKind(kind.WithVersion(""))
		if err != nil {
			return nil, err
		}
		definition, err := r.definitions().Get(ctx, resource.Name+"."+kind.Group, quiet())
		if apierrors.IsNotFound(err) {
			return nil, errNoCRD
		}
		return definition, err
	})
}

func (r *run) definitions() fluent.Resource[crd.Definition] {
	return fluent.As[crd.Definition](r.client.Kind(kinds.CRD.WithVersion("")))
}

// shapeOf returns a kind's schema. It tries the CRD first, because the OpenAPI documents lag behind it.
// The shape is zero, with no error, only if the kind certainly has no schema.
func (r *run) shapeOf(ctx context.Context, kind schema.GroupVersionKind) (fields.Shape, error) {
	return r.schemas.shapes.get(kind, func() (fields.Shape, error) {
		definition, unread := r.definitionOf(ctx, kind.GroupKind())
		if unread == nil {
			if version, isDeclared := definition.Version(kind.Version); isDeclared {
				return fields.ShapeOfCustomResource(version.ParsedSchema()), nil
			}
		}
		doc, err := r.client.Cluster().Document(ctx, kind.GroupVersion())
		var shape fields.Shape
		if err == nil {
			shape = fields.ShapeOf(doc.SchemaFor(openapi.GroupVersionKind(kind)))
		}
		switch {
		case shape.IsKnown():
			return shape, nil
		case couldNotAsk(err) || ctx.Err() != nil:
			return shape, err
		case !errors.Is(unread, errNoCRD): // the documents may not have caught up with the CRD
			return shape, unread
		}
		return shape, nil
	})
}

// couldNotAsk reports whether a document could not be fetched, as opposed to one that the cluster does not have.
func couldNotAsk(err error) bool {
	attempt, wasTried := errors.AsType[*discovery.Attempt](err)
	return wasTried && !attempt.Fetched && !apierrors.IsNotFound(attempt.Err) ||
		errors.As(err, new(*discovery.UnavailableError))
}

// retryShapeOf is like shapeOf, but the next call asks again after a failure.
func (r *run) retryShapeOf(ctx context.Context, kind schema.GroupVersionKind) (fields.Shape, error) {
	shape, err := r.shapeOf(ctx, kind)
	if err != nil {
		r.schemas.shapes.Delete(kind)
		r.schemas.definitions.Delete(kind.GroupKind())
	}
	return shape, err
}
