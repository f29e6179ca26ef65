package kindcache

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
)

// Kind is all that the cache has for one group, version and kind.
//
// A kind is optional once a controller under Add, an optional watch or a question has named it. Its informers
// then stop when it is no longer usable. Those of any other kind run for ever, as in controller-runtime.
type Kind struct {
	GVK schema.GroupVersionKind

	cache       *Cache
	hasByObject bool
	isOptional  atomic.Bool
	isAsked     atomic.Bool

	// The tracker runs from when the kind becomes optional, or an informer first meets trouble.
	tracker      *track.Tracker
	startTracker func()
	faults       atomic.Pointer[faults]
	// probed is only used by the tracker's checks.
	probed probeSources

	// resource is the one that the informers are made for. It is nil until the first is needed.
	resource atomic.Pointer[discovery.Resource]
	// replacements counts how often a different resource has taken its place.
	replacements atomic.Int64
	informers    informerSet
	// showing is held while a live read shows its listings. The requests come before that.
	showing sync.Mutex

	// mutex is never held during a request.
	mutex   sync.Mutex
	backend backend
	entries map[form]*entry
	indexes []*index
	holds   int
}

func newKind(c *Cache, gvk schema.GroupVersionKind) *Kind {
	k := &Kind{GVK: gvk, cache: c, entries: map[form]*entry{}}
	k.faults.Store(&faults{})
	k.tracker = track.New(c.trackers, track.Subject{
		Groups:      []string{gvk.Group},
		Find:        func(catalog *discovery.Catalog) (discovery.Resource, error) { return catalog.ResolveKind(gvk) },
		Check:       k.check,
		Checked:     k.afterCheck,
		IsUnwatched: func() bool { return k.isAsked.Load() && len(k.informers.all()) == 0 },
	})
	k.startTracker = sync.OnceFunc(func() { c.Go(k.tracker.Run) })
	return k
}

func (k *Kind) String() string {
	return k.GVK.GroupVersion().String() + " " + k.GVK.Kind
}

// MakeOptional has the cache follow whether the kind is usable.
func (k *Kind) MakeOptional() {
	if !k.isOptional.Swap(true) {
		if k.tracker.State().Checked() { // that check probed only where there were informers
			k.tracker.Wake()
		}
		k.startTracker()
	}
}

// CheckOnce makes the kind optional, and waits for its first check. Its only error is the context's.
func (k *Kind) CheckOnce(ctx context.Context) error {
	k.MakeOptional()
	return k.tracker.CheckOnce(ctx)
}

// Ask is like CheckOnce, for a caller that may never watch the kind. The state is kept current all the same.
func (k *Kind) Ask(ctx context.Context) error {
	k.isAsked.Store(true)
	return k.CheckOnce(ctx)
}

// State returns what the checks so far show. Its epoch also changes when the informers are replaced.
func (k *Kind) State() track.State {
	state := k.tracker.State()
	state.Epoch += int(k.replacements.Load())
	return state
}

// IsFollowed reports whether the kind is optional or has an informer.
func (k *Kind) IsFollowed() bool {
	return k.isOptional.Load() || len(k.informers.all()) > 0
}

// HasSynced reports whether the kind has an informer that has synced.
func (k *Kind) HasSynced() bool {
	return slices.ContainsFunc(k.informers.all(), (*feed.Informer).HasSynced)
}

// Misfits returns the number of objects that do not fit the kind's Go type.
func (k *Kind) Misfits() (count int) {
	for _, informer := range k.informers.all() {
		count += len(informer.Misfits())
	}
	return count
}

// doubt has the kind checked soon.
func (k *Kind) doubt() {
	k.startTracker()
	k.tracker.Wake()
}

func (k *Kind) afterCheck(state track.State) {
	// A kind that may be listed and not watched is forbidden, but its reads work. So its informers stay.
	if k.isOptional.Load() && !state.Usable && !apierrors.IsForbidden(state.Err) {
		k.mutex.Lock()
		k.closeUnneeded(func(*entry) bool { return true })
		k.mutex.Unlock()
	}
	k.cache.changed.Fire()
}

func (k *Kind) unusable(err error, namespaces ...string) error {
	return k.cache.options.Unusable(k.GVK, namespaces, err)
}

func (k *Kind) logWatchError(ctx context.Context, reflector *toolscache.Reflector, err error) {
	if !k.isOptional.Load() { // the controllers of an optional kind say why, once
		toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
	}
}

func (k *Kind) logMisfit(misfit *feed.Misfit) {
	warning := diag.Warning{
		Code:    diag.UndecodableObject,
		Action:  diag.Skipped,
		Subject: k.GVK.Kind,
		Message: decodeError(misfit).Error(),
		Remedy:  diag.UndecodableObject.Remedy(),
	}
	k.cache.options.Log.Info(warning.String(), "kind", k.String())
}

func decodeError(misfit *feed.Misfit) error {
	return &fluent.DecodeError{Namespace: misfit.Namespace, Name: misfit.Name, Err: misfit.Err}
}

func canWatch(resource discovery.Resource) bool {
	return len(resource.Verbs) == 0 || slices.Contains(resource.Verbs, "watch")
}

// informerSet is the informers of a kind. controller-runtime adds to it under its own locks, so it has its own.
type informerSet struct {
	writing sync.Mutex
	current atomic.Pointer[[]*feed.Informer]
}

// all returns a slice that the caller must not change.
func (s *informerSet) all() []*feed.Informer {
	if current := s.current.Load(); current != nil {
		return *current
	}
	return nil
}

// of returns the informers of a form that a read in a namespace, or in all for "", may need.
func (s *informerSet) of(f form, namespace string) (found []*feed.Informer) {
	for _, informer := range s.all() {
		if formOf(informer.Example()) == f && informer.Source.Scope().Covers(namespace) {
			found = append(found, informer)
		}
	}
	return found
}

func (s *informerSet) add(informer *feed.Informer) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.current.Store(new(append(slices.Clone(s.all()), informer)))
}

func (s *informerSet) remove(informer *feed.Informer) {
	s.writing.Lock()
	defer s.writing.Unlock()
	isIt := func(other *feed.Informer) bool { return other == informer }
	s.current.Store(new(slices.DeleteFunc(slices.Clone(s.all()), isIt)))
}
