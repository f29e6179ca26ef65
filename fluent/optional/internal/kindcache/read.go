package kindcache

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// liveTimeout bounds all the requests of a read that cannot be answered from the cache.
const liveTimeout = 15 * time.Second

var (
	// errAgain means that a read was interrupted by a change, and must start anew.
	errAgain   = errors.New("the read must start again")
	errStopped = errors.New("the manager has stopped")
)

// read is one Get or List.
type read struct {
	form form
	// namespace is "" for all, and name is "" for a list.
	namespace, name string
	// from asks controller-runtime's cache.
	from func(context.Context, cache.Cache) error
	// refuses reports whether an object that does not fit its Go type must fail the read. It is nil if none does.
	refuses func(*feed.Misfit) bool
	// liveDeadline is when its requests must have ended.
	liveDeadline time.Time
}

// Get reads one object. A miss in an informer that is stale is read live.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	k, err := c.Kind(object)
	if err != nil {
		return err
	}
	return k.read(ctx, read{
		form:      formOf(object),
		namespace: key.Namespace,
		name:      key.Name,
		from:      func(ctx context.Context, from cache.Cache) error { return from.Get(ctx, key, object, opts...) },
		refuses: func(misfit *feed.Misfit) bool {
			return misfit.Name == key.Name && (misfit.Namespace == key.Namespace || misfit.Namespace == "")
		},
	})
}

// Complete is a list option that makes an object that does not fit its Go type an error.
type Complete struct{}

// ApplyToList does nothing: [Cache.List] looks for the option itself.
func (Complete) ApplyToList(*client.ListOptions) {}

// List reads objects. Those of an informer that is stale are read live.
func (c *Cache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	k, err := c.Kind(list)
	if err != nil {
		return err
	}
	chosen := new(client.ListOptions).ApplyOptions(opts)
	r := read{
		form:      formOf(list),
		namespace: chosen.Namespace,
		from:      func(ctx context.Context, from cache.Cache) error { return from.List(ctx, list, opts...) },
	}
	if slices.ContainsFunc(opts, func(option client.ListOption) bool { _, ok := option.(Complete); return ok }) {
		r.refuses = func(misfit *feed.Misfit) bool {
			return (chosen.Namespace == "" || misfit.Namespace == "" || misfit.Namespace == chosen.Namespace) &&
				(chosen.LabelSelector == nil || chosen.LabelSelector.Matches(labels.Set(misfit.Labels)))
		}
	}
	return k.read(ctx, r)
}

// read starts again when a change interrupts it, or when its entry is closed meanwhile.
func (k *Kind) read(ctx context.Context, r read) error {
	if !isClosed(k.cache.started) {
		return &cache.ErrCacheNotStarted{}
	}
	for {
		r.liveDeadline = time.Now().Add(liveTimeout)
		e, err := k.enter(ctx, r.form)
		if err != nil {
			return err
		}
		err = k.readEntry(ctx, e, r)
		if !errors.Is(err, errAgain) && (err == nil || e.life.Err() == nil) {
			return err
		}
		if ctx.Err() != nil {
			return k.syncTimeout()
		}
	}
}

// readEntry must not take the kind's mutex, because to close the entry waits for it.
func (k *Kind) readEntry(ctx context.Context, e *entry, r read) error {
	defer e.users.Done()
	ctx, release := track.Within(ctx, e.life)
	defer release()
	if !e.namespaced {
		r.namespace = ""
	}
	changed := k.cache.Changed()
	before := k.informers.of(e.form, r.namespace)
	if err := k.firstObstacle(ctx, before); err != nil {
		return err
	}
	stale := slices.DeleteFunc(before, k.isFresh)

	err := k.readCache(ctx, changed, e, r)
	if err != nil && (r.name == "" || !apierrors.IsNotFound(err)) {
		return err
	}
	// An informer that was stale at any time during the read may have lacked an object.
	informers := k.informers.of(e.form, r.namespace)
	for _, informer := range informers {
		if !k.isFresh(informer) && !slices.Contains(stale, informer) {
			stale = append(stale, informer)
		}
	}
	// The scope of a new informer is known only once it has sent a request.
	stale = slices.DeleteFunc(stale, func(informer *feed.Informer) bool {
		return !slices.Contains(informers, informer)
	})
	isHit := r.name != "" && err == nil
	if len(stale) > 0 && !isHit {
		if time.Until(r.liveDeadline) < liveTimeout/3 { // the informer took that long to sync
			return errAgain
		}
		return k.readLive(ctx, e, r, stale)
	}
	return r.withMisfits(err, informers, nil)
}

// readCache lets controller-runtime's cache start an informer and wait for it, but only until anything changes.
func (k *Kind) readCache(ctx, changed context.Context, e *entry, r read) error {
	waiting, release := track.Within(ctx, changed)
	defer release()
	isStopped := isClosed(k.cache.stopped)
	if isStopped { // no informer will sync any more
		release()
	}
	err := r.from(waiting, e.backend)
	wasInterrupted := waiting.Err() != nil && (apierrors.IsTimeout(err) || errors.Is(err, context.Canceled))
	isStarting := errors.As(err, new(*cache.ErrCacheNotStarted))
	switch {
	case ctx.Err() != nil || !wasInterrupted && !isStarting:
		return err
	case isStopped:
		return k.unusable(errStopped)
	case isStarting:
		_ = transport.Sleep(ctx, time.Millisecond) // the caller looks at the context
	}
	return errAgain
}

// isFresh reports whether nothing says that an informer lacks objects. One that is still syncing makes its readers wait.
func (k *Kind) isFresh(informer *feed.Informer) bool {
	if !informer.HasSynced() {
		return true
	}
	_, err := k.cache.options.Cluster.Catalog().ResolveKind(k.GVK)
	return err == nil && !informer.Health().Stale && k.faults.Load().at(informer.Source.Scope()) == nil
}

func (k *Kind) readLive(ctx context.Context, e *entry, r read, stale []*feed.Informer) error {
	listing, cancel := context.WithDeadlineCause(ctx, r.liveDeadline, &transport.TimeoutError{After: liveTimeout})
	defer cancel()
	listings, failures := make([]*feed.Listing, len(stale)), make([]error, len(stale))
	parallel.Each(len(stale), func(i int) {
		listings[i], failures[i] = stale[i].ListLive(listing, r.namespace, r.name)
	})
	for i, err := range failures {
		if err != nil {
			return k.unusable(k.explain(listing, err), namespacesOf(stale[i].Source.Scope())...)
		}
	}

	k.showing.Lock()
	defer k.showing.Unlock()
	var misfits []*feed.Misfit
	for _, l := range listings {
		defer l.Show()()
		misfits = append(misfits, l.Misfits...)
	}
	fresh := slices.DeleteFunc(k.informers.of(e.form, r.namespace), func(informer *feed.Informer) bool {
		return slices.Contains(stale, informer)
	})
	return r.withMisfits(r.from(ctx, e.backend), fresh, misfits) // all its informers have synced, so this does not wait
}

// withMisfits returns the error of the first misfit that the read refuses, or else err.
func (r read) withMisfits(err error, informers []*feed.Informer, misfits []*feed.Misfit) error {
	if r.refuses == nil || err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	for _, informer := range informers {
		if r.name == "" {
			misfits = append(misfits, informer.Misfits()...)
		} else if misfit := informer.Misfit(r.namespace, r.name); misfit != nil {
			misfits = append(misfits, misfit)
		}
	}
	if at := slices.IndexFunc(misfits, r.refuses); at >= 0 {
		return decodeError(misfits[at])
	}
	return err
}
