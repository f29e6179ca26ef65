package optional

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// ownerInformerDelay is longer than the first check of a kind, which comes before its informer.
const ownerInformerDelay = 6 * time.Second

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
// Each time that the owned kind becomes usable or stops being so, the owners are reconciled,
// so that they can make their objects or do without.
//
// That is EVERY object of the owner's kind in the cache: the predicates of the builder's For do not apply.
// If For has predicates, use [OwnsFiltered], or put the controller under [Add] and ask [Usable].
func Owns(m manager.Manager, owner, owned client.Object, predicates ...predicate.Predicate) source.Source {
	return OwnsFiltered(m, owner, predicate.Funcs{}, owned, predicates...)
}

// OwnsFiltered is [Owns] for a controller whose For has a predicate. When the owned kind becomes usable or
// stops being so, it reconciles only the owners for which the Create method of ownerFilter returns true.
func OwnsFiltered(
	m manager.Manager,
	owner client.Object,
	ownerFilter predicate.Predicate,
	owned client.Object,
	predicates ...predicate.Predicate,
) source.Source {
	if _, err := apiutil.GVKForObject(owner, m.GetScheme()); err != nil {
		return source.Func(func(context.Context, queue) error { return err })
	}
	events := handler.EnqueueRequestForOwner(m.GetScheme(), m.GetRESTMapper(), owner, handler.OnlyControllerOwner())
	return newWatch(m, owned, events, predicates, func(ctx context.Context, requests queue) error {
		owners, err := cachedOwners(ctx, m, owner)
		if err != nil {
			return fmt.Errorf("listing the owners: %w", err)
		}
		for _, object := range owners {
			if ownerFilter.Create(event.CreateEvent{Object: object}) {
				requests.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
			}
		}
		return nil
	})
}

// cachedOwners takes the owners from the informer that the controller has, which may hold only their metadata.
// It leaves out a namespace that has not synced: those owners get their events when it does.
func cachedOwners(ctx context.Context, m manager.Manager, owner client.Object) (owners []client.Object, _ error) {
	c, err := cacheOf(m)
	if err != nil {
		return nil, err
	}
	k, err := c.Kind(owner)
	if err != nil {
		return nil, err
	}
	// The controller starts its sources together, so the informer of its For may be a moment away.
	hasInformer := func(context.Context) (ok bool, _ error) {
		owners, ok = k.Objects(owner)
		return ok, nil
	}
	if wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, ownerInformerDelay, true, hasInformer) == nil {
		return owners, nil
	}
	list, err := listFor(owner, k.GVK, m.GetScheme())
	if err != nil {
		return nil, err
	}
	if err := c.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if object, ok := item.(client.Object); ok {
			owners = append(owners, object)
		}
		return nil
	})
	return owners, err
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

// optionalWatch is an optional controller whose runs feed the queue of another controller, which goes on.
type optionalWatch struct {
	name       string
	controller *controller
	err        error
	requests   queue
	life       context.Context // of the controller that it feeds
}

// newWatch calls onChange when the kind becomes usable, and when it stops being so.
func newWatch(
	m manager.Manager,
	object client.Object,
	events handler.EventHandler,
	predicates []predicate.Predicate,
	onChange func(context.Context, queue) error,
) source.Source {
	gvk, _ := apiutil.GVKForObject(object, m.GetScheme()) // newController meets the error
	w := &optionalWatch{name: nameOf(gvk)}
	setup := func(run manager.Manager) error {
		return run.Add(anyReplica(func(ctx context.Context) error {
			kind := source.Kind(run.GetCache(), object, events, predicates...)
			if err := kind.Start(ctx, w.requests); err != nil {
				return err
			}
			if err := kind.WaitForSync(ctx); err != nil || ctx.Err() != nil {
				return err
			}
			if err := onChange(ctx, w.requests); err != nil {
				return err
			}
			if <-ctx.Done(); w.life.Err() != nil {
				return nil //nolint:nilerr // the controller is stopping, so nobody needs to hear of the change
			}
			return onChange(w.life, w.requests)
		}))
	}
	w.controller, w.err = newController(m, "watch", w.name, []Version{{Objects: []client.Object{object}, Setup: setup}})
	return w
}

func (w *optionalWatch) Start(ctx context.Context, requests queue) error {
	if w.err != nil {
		return fmt.Errorf("the optional watch of %s: %w", w.name, w.err)
	}
	w.requests, w.life = requests, ctx
	go func() { _ = w.controller.Start(ctx) }() // it never fails
	return nil
}

func (w *optionalWatch) String() string {
	return "optional watch of " + w.name
}

// anyReplica needs no leadership: the controller that started the source has seen to that.
type anyReplica func(context.Context) error

func (f anyReplica) Start(ctx context.Context) error { return f(ctx) }
func (anyReplica) NeedLeaderElection() bool          { return false }
