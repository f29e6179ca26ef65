package fluent

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
)

// Resource is a handle on one kind of object, which it reads and writes as T.
//
// A namespaced resource needs [Resource.Namespace], or [Resource.AllNamespaces],
// or an object that names its namespace. A cluster-scoped one ignores them.
//
// An object is always sent at the version that it says it is. If the handle
// names no version, the object's decides; if it names another, that is an error.
type Resource[T any] struct {
	handle
}

// handle is all of a Resource that does not depend on its Go type.
type handle struct {
	client *Client
	names  []string
	kinds  []schema.GroupVersionKind
	goType goType

	namespace     *string
	allNamespaces bool
	subresource   *string
}

// Resource returns a handle by any name that kubectl takes: "deploy", "Pod",
// "ingresses.networking.k8s.io", "cronjobs.v1beta1.batch". Given several, it is
// the first that is served. [discovery.Catalog.Resolve] has the rules.
func (c *Client) Resource(names ...string) Resource[unstructured.Unstructured] {
	return Resource[unstructured.Unstructured]{handle{client: c, names: slices.Clone(names)}}
}

// Kind returns a handle by group, version and kind. An empty version is the
// preferred one. Given several, it is the first that is served.
func (c *Client) Kind(kinds ...schema.GroupVersionKind) Resource[unstructured.Unstructured] {
	return Resource[unstructured.Unstructured]{handle{client: c, kinds: slices.Clone(kinds)}}
}

// As returns the handle with another Go type: any that JSON can be decoded
// into, with no scheme to register it in.
//
// A type that is named after a kind, in a package that is named after a
// version, is taken to be that kind at that version. So autoscaling/v1's
// HorizontalPodAutoscaler is read at v1 even where v2 is preferred, and a call
// is an error if the handle leads to another kind or version: fields would be lost.
//
// To overrule the version, give the handle one name, with its version. That is
// refused only for built-in kinds whose fields differ between the two.
//
// With metav1.PartialObjectMetadata, Get, List and Watch ask the server for the
// metadata alone. So the content of a Secret never reaches the program.
func As[T, From any](r Resource[From]) Resource[T] {
	r.goType = goTypeOf(reflect.TypeFor[T]())
	return Resource[T](r)
}

// Namespace returns the handle within one namespace.
func (r Resource[T]) Namespace(namespace string) Resource[T] {
	r.namespace, r.allNamespaces = &namespace, false
	return r
}

// AllNamespaces returns the handle for listing and watching across namespaces.
func (r Resource[T]) AllNamespaces() Resource[T] {
	r.namespace, r.allNamespaces = nil, true
	return r
}

// Subresource returns the handle on a part of each object, such as "status" or "scale".
//
// Some subresources have a kind of their own: "scale" is an autoscaling/v1 Scale. Use [As] with that type. With the
// parent's type, Get is an error, and the result of a write has only the fields that both kinds share.
func (r Resource[T]) Subresource(name string) Resource[T] {
	r.subresource = &name
	return r
}

// Resolve returns what the handle stands for now.
func (r Resource[T]) Resolve(ctx context.Context) (discovery.Resource, error) {
	t, err := r.locate(ctx, nil)
	return t.Resource, err
}

// servedMaxAge is how old the result of [Resource.Served] may be.
const servedMaxAge = 2 * time.Second

// Served reports whether the cluster has the resource, so that a program can
// do without an optional API. The result is at most two seconds old. If the
// cluster could not be asked, that is an error, never false.
func (r Resource[T]) Served(ctx context.Context) (bool, error) {
	_, err := r.confirm(ctx, servedMaxAge)
	if errors.As(err, new(*discovery.NotServedError)) {
		return false, nil
	}
	return err == nil, err
}

// confirm resolves the handle by what the server said at most maxAge ago.
func (h handle) confirm(ctx context.Context, maxAge time.Duration) (target, error) {
	var failure error
	t, err := h.locate(ctx, nil)
	for confirmed := ""; err == nil && t.String() != confirmed; t, err = h.locate(ctx, nil) { // it may have moved to another version
		if confirmed = t.String(); t.Stale {
			maxAge = 0 // it may be back
		}
		if failure = h.client.confirm(ctx, t.GroupVersionKind().GroupVersion(), maxAge); ctx.Err() != nil {
			return t, context.Cause(ctx)
		}
	}
	if err == nil && t.Stale {
		err = cmp.Or(failure, staleError(t.Resource))
	}
	return t, err
}
