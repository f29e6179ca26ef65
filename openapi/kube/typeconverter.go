package kube

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
)

// Source finds the document that describes a group-version. A *discovery.Cluster is one.
type Source interface {
	Document(ctx context.Context, gv schema.GroupVersion) (*openapi.Document, error)
}

// NewTypeConverter returns a converter that reads the schemas of a group-version when it first converts an object of
// that group-version, and again when the schemas change. So a broken add-on affects only its own kinds.
//
// A TypeConverter's methods take no context, so they use ctx. After ctx ends, nothing more is fetched.
func NewTypeConverter(ctx context.Context, source Source) managedfields.TypeConverter {
	return &typeConverter{
		TypeConverter: managedfields.NewDeducedTypeConverter(),
		find:          func(gv schema.GroupVersion) (*openapi.Document, error) { return source.Document(ctx, gv) },
		built:         map[schema.GroupVersion]*built{},
	}
}

type typeConverter struct {
	managedfields.TypeConverter // for TypedToObject, which needs no schema

	find  func(schema.GroupVersion) (*openapi.Document, error)
	mutex sync.Mutex
	built map[schema.GroupVersion]*built
}

type built struct {
	from      *openapi.Document
	converter func() (managedfields.TypeConverter, error)
}

func (c *typeConverter) ObjectToTyped(
	object runtime.Object,
	options ...typed.ValidationOptions,
) (*typed.TypedValue, error) {
	gv := object.GetObjectKind().GroupVersionKind().GroupVersion()
	doc, err := c.find(gv)
	if err != nil {
		return nil, err
	}
	converter, err := c.builtFor(gv, doc).converter()
	if err != nil {
		return nil, fmt.Errorf("the schemas of %s are unusable: %w", gv, err)
	}
	return converter.ObjectToTyped(object, options...)
}

func (c *typeConverter) builtFor(gv schema.GroupVersion, doc *openapi.Document) *built {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, other := range c.built { // on a server without v3, one document describes them all
		if other.from == doc {
			c.built[gv] = other
			return other
		}
	}
	c.built[gv] = &built{from: doc, converter: sync.OnceValues(func() (managedfields.TypeConverter, error) {
		return guard.Call(func() (managedfields.TypeConverter, error) { return build(doc) })
	})}
	return c.built[gv]
}

func build(doc *openapi.Document) (managedfields.TypeConverter, error) {
	v3, _, err := LoadV3(doc)
	if err != nil {
		return nil, err
	}
	if v3.Components == nil {
		return managedfields.NewTypeConverter(nil, false)
	}
	return managedfields.NewTypeConverter(v3.Components.Schemas, false)
}
