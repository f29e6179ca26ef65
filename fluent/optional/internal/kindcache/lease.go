package kindcache

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
)

// Lessee is one run of an optional controller. It has a hold on each kind whose informer it leases.
type Lessee struct {
	// Owner is the same for every run of the controller.
	Owner string
	// AtEnd has a function called when the run ends.
	AtEnd func(func())
}

// Lease returns an informer whose event handlers are removed when a run ends. It works while any of its
// namespaces does: it waits until each has synced or failed, and fails only if none has synced.
func (k *Kind) Lease(
	ctx context.Context,
	lessee Lessee,
	object client.Object,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	l := &leasedInformer{kind: k, form: formOf(object), lessee: lessee}
	var err error
	if !k.cache.mustWait(options) {
		_, l.Informer, err = k.informerOf(ctx, l.form, false)
		l.parts = k.informers.of(l.form, "")
	} else {
		l.Informer, l.parts, err = k.settled(ctx, l.form)
		if err == nil && !slices.ContainsFunc(l.parts, (*feed.Informer).HasSynced) {
			err = k.firstObstacle(ctx, l.parts)
		}
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

type registration = toolscache.ResourceEventHandlerRegistration

// leasedInformer adds each event handler to the informer of each namespace itself.
// Through controller-runtime's informer, the handler would not count as synced until all namespaces have.
type leasedInformer struct {
	cache.Informer
	// parts is empty if NewCache has dropped the NewInformer option.
	parts  []*feed.Informer
	kind   *Kind
	form   form
	lessee Lessee
}

// leasedRegistration embeds the registration of one namespace, for the methods that only a newer client-go has.
type leasedRegistration struct {
	registration
	informer *leasedInformer
	byPart   map[*feed.Informer]registration
}

func (l *leasedInformer) HasSynced() bool {
	if len(l.parts) == 0 {
		return l.Informer.HasSynced()
	}
	return l.isSynced((*feed.Informer).HasSynced)
}

func (r *leasedRegistration) HasSynced() bool {
	return r.informer.isSynced(func(part *feed.Informer) bool { return r.byPart[part].HasSynced() })
}

// isSynced reports whether one namespace has synced, and each other one has synced or failed.
func (l *leasedInformer) isSynced(hasSynced func(*feed.Informer) bool) bool {
	isPending := func(part *feed.Informer) bool { return !hasSynced(part) && l.kind.obstacle(part) == nil }
	return slices.ContainsFunc(l.parts, hasSynced) && !slices.ContainsFunc(l.parts, isPending)
}

func (l *leasedInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (registration, error) {
	return l.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

func (l *leasedInformer) AddEventHandlerWithResyncPeriod(
	handler toolscache.ResourceEventHandler,
	period time.Duration,
) (registration, error) {
	return l.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (l *leasedInformer) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler,
	options toolscache.HandlerOptions,
) (added registration, err error) {
	if len(l.parts) == 0 {
		added, err = l.Informer.AddEventHandlerWithOptions(handler, options)
	} else {
		added, err = l.addToParts(handler, options)
	}
	if err != nil {
		return nil, err
	}
	// controller-runtime's sources never remove their handlers.
	l.lessee.AtEnd(func() { _ = l.RemoveEventHandler(added) }) // it fails only for another informer's handler
	return added, nil
}

func (l *leasedInformer) addToParts(
	handler toolscache.ResourceEventHandler,
	options toolscache.HandlerOptions,
) (registration, error) {
	all := &leasedRegistration{informer: l, byPart: map[*feed.Informer]registration{}}
	for _, part := range l.parts {
		added, err := part.SharedIndexInformer.AddEventHandlerWithOptions(handler, options)
		if err != nil {
			return nil, errors.Join(err, l.RemoveEventHandler(all))
		}
		if all.byPart[part] = added; all.registration == nil || part.HasSynced() {
			all.registration = added
		}
	}
	return all, nil
}

func (l *leasedInformer) RemoveEventHandler(added registration) (err error) {
	all, ok := added.(*leasedRegistration)
	if !ok {
		return l.Informer.RemoveEventHandler(added)
	}
	for part, added := range all.byPart {
		err = errors.Join(err, part.SharedIndexInformer.RemoveEventHandler(added))
	}
	return err
}

// AddIndexers lets each run add the same indexes, as IndexField does.
func (l *leasedInformer) AddIndexers(indexers toolscache.Indexers) error {
	for name, indexer := range indexers {
		added := &index{l.form, name, indexer, reflect.ValueOf(indexer), l.lessee.Owner}
		if err := l.kind.addIndex(context.Background(), added); err != nil { // it sends no request
			return err
		}
	}
	return nil
}
