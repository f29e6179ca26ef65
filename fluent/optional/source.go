package optional

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Watches returns a source for a builder's WatchesRawSource. It watches a kind
// while that is usable, and never keeps its controller from running.
func Watches(
	m manager.Manager,
	object client.Object,
	events handler.EventHandler,
	predicates ...predicate.Predicate,
) source.Source {
	return newWatch(m, object, events, predicates, func(context.Context, queue) error { return nil })
}

// Owns is [Watches] in place of a builder's Owns: an event on an owned object reconciles its owner.
// Each time that the owned kind becomes usable or stops being so, every owner is reconciled, so that it can make its objects or do without.
func Owns(m manager.Manager, owner, owned client.Object, predicates ...predicate.Predicate) source.Source {
	gvk, err := apiutil.GVKForObject(owner, m.GetScheme())
	if err != nil {
		return source.Func(func(context.Context, queue) error { return err })
	}
	events := handler.EnqueueRequestForOwner(m.GetScheme(), m.GetRESTMapper(), owner, handler.OnlyControllerOwner())
	return newWatch(m, owned, events, predicates, func(ctx context.Context, requests queue) error {
		owners, err := listFor(owner, gvk, m.GetScheme())
		if err == nil {
			err = m.GetCache().List(ctx, owners, client.UnsafeDisableDeepCopy)
		}
		if err != nil {
			return fmt.Errorf("listing the owners: %w", err)
		}
		return meta.EachListItem(owners, func(item runtime.Object) error {
			if object, ok := item.(client.Object); ok {
				requests.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
			}
			return nil
		})
	})
}

// listFor returns a list that is read from the same informer as an object.
func listFor(
	object client.Object,
	gvk schema.GroupVersionKind,
	types *runtime.Scheme,
) (list client.ObjectList, _ error) {
	gvk.Kind += "List"
	switch object.(type) {
	case *unstructured.Unstructured:
		list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		list = &metav1.PartialObjectMetadataList{}
	default:
		made, err := types.New(gvk)
		if list, _ = made.(client.ObjectList); list == nil {
			return nil, cmp.Or(err, fmt.Errorf("%s is no list", nameOf(gvk)))
		}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list, nil
}

// optionalWatch is a follower whose runs feed the queue of a controller that goes on.
type optionalWatch struct {
	name     string
	follower *follower
	err      error
	requests queue
	life     context.Context // the controller's
}

// newWatch calls onTurn when the kind becomes usable, and when it stops being so.
func newWatch(
	m manager.Manager,
	object client.Object,
	events handler.EventHandler,
	predicates []predicate.Predicate,
	onTurn func(context.Context, queue) error,
) source.Source {
	w := &optionalWatch{}
	gvk, _ := apiutil.GVKForObject(object, m.GetScheme()) // newFollower meets the error
	w.name = nameOf(gvk)
	w.follower, w.err = newFollower(
		m,
		"watch",
		w.name,
		[]Version{{Objects: []client.Object{object}, Setup: func(r manager.Manager) error {
			return r.Add(anyReplica(func(ctx context.Context) error {
				kind := source.Kind(r.GetCache(), object, events, predicates...)
				if err := kind.Start(ctx, w.requests); err != nil {
					return err
				}
				if err := kind.WaitForSync(ctx); err != nil || ctx.Err() != nil {
					return err
				}
				if err := onTurn(ctx, w.requests); err != nil {
					return err
				}
				if <-ctx.Done(); isClosed(w.life.Done()) {
					return nil
				}
				return onTurn(w.life, w.requests)
			}))
		}}},
	)
	return w
}

func (w *optionalWatch) Start(ctx context.Context, requests queue) error {
	if w.err != nil {
		return fmt.Errorf("the optional watch of %s: %w", w.name, w.err)
	}
	w.requests, w.life = requests, ctx
	go func() { _ = w.follower.Start(ctx) }() // it never fails
	return nil
}

func (w *optionalWatch) String() string {
	return "optional watch of " + w.name
}

// anyReplica needs no leadership: the controller that started the source has seen to that.
type anyReplica func(context.Context) error

func (f anyReplica) Start(ctx context.Context) error { return f(ctx) }
func (anyReplica) NeedLeaderElection() bool          { return false }
