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
// A namespaced resource needs [Resource.Namespace], or [Resource.AllNamespaces], or an object that names its
// namespace. A cluster-scoped resource ignores the namespace.
//
// An object is always sent at its own apiVersion. If the handle names no version, the object's version is used. If the
// handle names another version, the call fails.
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

// Resource returns a handle for any name that kubectl accepts: "deploy", "Pod", "ingresses.networking.k8s.io",
// "cronjobs.v1beta1.batch". Given several names, the handle uses the first that is served. [discovery.Catalog.Resolve]
// has the rules.
func (c *Client) Resource(names ...string) Resource[unstructured.Unstructured] {
	return Resource[unstructured.Unstructured]{handle{client: c, names: slices.Clone(names)}}
}

// Kind returns a handle for a group, a version and a kind. An empty version means the preferred version. Given several
// kinds, the handle uses the first that is served.
func (c *Client) Kind(kinds ...schema.GroupVersionKind) Resource[unstructured.Unstructured] {
	return Resource[unstructured.Unstructured]{handle{client: c, kinds: slices.Clone(kinds)}}
}

// As returns the handle with another Go type. T can be any type that JSON can be decoded into, and you do not register
// it in a scheme.
//
// If T is named after a kind, and its package is named after a version, T represents that kind at that version. So the
// HorizontalPodAutoscaler of autoscaling/v1 is read at v1, even if the server prefers v2. A call fails if the handle
// resolves to another kind or version, because fields would be lost.
//
// To use T with another version, give the handle a single name that includes the version. That is refused only for a
// built-in kind whose fields differ between the two versions.
//
// If T is metav1.PartialObjectMetadata, then Get, List and Watch ask the server only for the metadata. So the program
// does not receive a Secret's data field. The annotations are metadata, and kubectl's last-applied annotation can hold
// a copy of that data.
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

// Resolve returns the resource that the handle refers to now.
func (r Resource[T]) Resolve(ctx context.Context) (discovery.Resource, error) {
	t, err := r.locate(ctx, nil)
	return t.Resource, err
}

// servedMaxAge is how old the result of [Resource.Served] may be.
const servedMaxAge = 2 * time.Second

// Served reports whether the cluster has the resource, so that a program can work without an optional API. The result
// is at most two seconds old. If the cluster could not be asked, Served returns an error, so false with a nil error
// means that the resource is absent.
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
