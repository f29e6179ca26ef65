package optional

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

// kind is all that the cache has for one group, version and kind.
//
// Its store is made when it is first needed, and lasts while the kind is usable.
// Only the store of a required kind lasts for ever: nobody would add its event handlers again.
type kind struct {
	cache    *kindCache
	gvk      schema.GroupVersionKind
	byObject map[client.Object]cache.ByObject

	// optional is set if a controller or a watch has named the kind.
	optional      atomic.Bool
	requiredStore atomic.Pointer[store]

	startTracker sync.Once
	tracker      atomic.Pointer[track.Tracker]
	// scopes are for a kind that is namespaced, or not. Only the tracker uses them.
	scopes     []scope
	namespaced bool

	mutex   sync.Mutex
	store   *store
	runs    int // that have an informer of the store
	indexes map[indexKey]index
}

type index struct {
	object  client.Object
	field   string
	extract client.IndexerFunc
}

// indexKey has the Go type, because typed, unstructured and metadata informers are separate.
type indexKey struct {
	goType reflect.Type
	field  string
}

// track returns the kind's tracker, which runs from the first call.
func (k *kind) track() *track.Tracker {
	k.startTracker.Do(func() {
		find := func(catalog *discovery.Catalog) (discovery.Resource, error) { return catalog.ResolveKind(k.gvk) }
		tracker := track.New(k.cache.trackers, []string{k.gvk.Group}, find, k.check)
		k.tracker.Store(tracker)
		k.cache.spawn(tracker.Run)
	})
	return k.tracker.Load()
}

// wake tells the tracker, if there is one, that an informer has met something.
func (k *kind) wake() {
	if tracker := k.tracker.Load(); tracker != nil {
		tracker.Wake()
	}
}

// check probes wherever the informers would list. An informer that fails counts too, for its cache is stale.
func (k *kind) check(ctx context.Context) (discovery.Resource, error) {
	objects := k.cache.client.Kind(k.gvk)
	resource, err := objects.Resolve(ctx)
	if err != nil {
		return resource, err
	}
	if k.scopes == nil || k.namespaced != resource.Namespaced {
		if k.scopes, err = k.findScopes(ctx); err != nil {
			return resource, err
		}
		k.namespaced = resource.Namespaced
	}
	for _, s := range k.scopes {
		if err := s.within(objects).Usable(ctx, fluent.Fields(s.fields)); err != nil {
			return resource, err
		}
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.store != nil {
		return resource, k.store.failure()
	}
	return resource, nil
}

// term waits for the first verdict, and returns the term in which the kind is usable.
func (k *kind) term(ctx context.Context) (context.Context, error) {
	if !k.cache.isStarted() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	if s := k.requiredStore.Load(); s != nil && !k.optional.Load() {
		return s.life, nil
	}
	for {
		verdict := k.track().Verdict()
		switch {
		case verdict.Term != nil:
			return verdict.Term, nil
		case verdict.Err != nil:
			return nil, &UnusableError{Kind: k.gvk, Err: verdict.Err}
		}
		select {
		case <-verdict.Replaced():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-k.cache.ctx.Done():
			return nil, errStopped
		}
	}
}

// use calls a function that may wait for an informer to sync. That wait ends if the informer fails.
func (k *kind) use(ctx context.Context, f func(context.Context, *store) error) error {
	for {
		term, err := k.term(ctx)
		if err != nil {
			return err
		}
		s, err := k.open(ctx, term)
		if err != nil {
			return err
		}
		healthy, release := track.Within(ctx, s.health())
		err = f(healthy, s)
		interrupted, cause := healthy.Err() != nil, context.Cause(healthy)
		release()
		switch {
		case !apierrors.IsTimeout(err) || !interrupted || ctx.Err() != nil:
			return err
		case !errors.Is(cause, errUnneeded):
			return &UnusableError{Kind: k.gvk, Err: cause}
		}
	}
}

// open returns the store, and makes one for a term if there is none.
func (k *kind) open(ctx context.Context, term context.Context) (*store, error) {
	if s := k.requiredStore.Load(); s != nil {
		return s, nil
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.store != nil && k.store.term.Err() != nil {
		k.closeLocked(context.Cause(k.store.term))
	}
	if k.store != nil {
		return k.store, nil
	}
	s, err := k.newStoreLocked(ctx, term)
	if err != nil {
		return nil, err
	}
	s.forgetTerm = context.AfterFunc(term, func() {
		k.mutex.Lock()
		defer k.mutex.Unlock()
		if k.store == s {
			k.closeLocked(context.Cause(term))
		}
	})
	return s, nil
}

// require returns a store that lasts for ever.
func (k *kind) require(ctx context.Context) (_ *store, err error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	s := k.store
	if s == nil {
		if s, err = k.newStoreLocked(ctx, context.Background()); err != nil {
			return nil, err
		}
	}
	k.requiredStore.Store(s)
	return s, nil
}

func (k *kind) newStoreLocked(ctx, term context.Context) (*store, error) {
	s, err := newStore(ctx, term, k)
	if err != nil {
		return nil, err
	}
	for _, i := range k.indexes {
		if err := s.IndexField(ctx, i.object, i.field, i.extract); err != nil {
			s.end(err)
			return nil, err
		}
	}
	k.store = s
	return s, nil
}

var (
	errUnneeded = errors.New("no controller needs the kind any more")
	errStopped  = errors.New("the manager has stopped")
)

func (k *kind) closeLocked(cause error) {
	if k.store != nil && k.requiredStore.Load() == nil {
		k.store.forgetTerm()
		k.store.end(cause)
		k.store = nil
	}
}

// hold keeps the informers running for a run. They stop when the last run releases them.
func (k *kind) hold() (release func()) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.runs++
	return func() {
		k.mutex.Lock()
		defer k.mutex.Unlock()
		if k.runs--; k.runs == 0 {
			k.closeLocked(errUnneeded)
		}
	}
}

// addIndex lets a run repeat an index, since its set-up function is called anew for each.
func (k *kind) addIndex(ctx context.Context, i index, mayRepeat bool) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	key := indexKey{reflect.TypeOf(i.object), i.field}
	_, exists := k.indexes[key]
	if exists && !mayRepeat {
		return fmt.Errorf("%s has an index on %q already", nameOf(k.gvk), i.field)
	}
	if k.indexes[key] = i; exists || k.store == nil {
		return nil
	}
	return k.store.IndexField(ctx, i.object, i.field, i.extract)
}

func (k *kind) removeInformer(ctx context.Context, object client.Object) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	maps.DeleteFunc(k.indexes, func(key indexKey, _ index) bool { return key.goType == reflect.TypeOf(object) })
	if k.store == nil {
		return nil
	}
	k.store.forget(object)
	return k.store.RemoveInformer(ctx, object)
}
