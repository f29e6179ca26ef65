package feed

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// longestPause is how often an informer lists if it may not or cannot watch.
	longestPause = 20 * time.Second
	// slowAfter is how long a request may take before the kind is checked.
	slowAfter = 2 * time.Second
	// A watch that lasts this long has worked, so the pauses start short again.
	provenAfter = 10 * time.Second
)

// errRelist means that a watch cannot go on, although nothing has failed.
var errRelist = errors.New("the watch cannot go on")

// syncer is the loop that lists and watches for one informer. Only one goroutine at a time runs it.
type syncer struct {
	*Informer
	// selectors come from client-go's request. They are empty, unless a NewInformer function has added some.
	selectors       metav1.ListOptions
	contents        contents
	resourceVersion string
	pauses          wait.Backoff
	// streamed is the watch that a streamed list has left open.
	streamed *connection
	// send passes an event to the informer. It is nil during the first list.
	send func(watch.Event)
}

// firstList tries until a list works or the context ends. The objects that it returns are transformed.
func (s *syncer) firstList(ctx context.Context) (*metav1.List, error) {
	for {
		l, err := s.list(ctx)
		if err != nil {
			if !s.pause(ctx, err) {
				return nil, context.Cause(ctx)
			}
			continue
		}
		list := &metav1.List{Items: make([]runtime.RawExtension, len(l.changes))}
		list.ResourceVersion = s.resourceVersion
		for i, c := range l.changes {
			list.Items[i].Object = c.object
		}
		s.contents = l.now
		s.setMisfits(l.misfits)
		s.setHealth(Health{Stale: !s.config.CanWatch})
		return list, nil
	}
}

// follow keeps the informer up to date until the context ends.
func (s *syncer) follow(ctx context.Context) {
	for ctx.Err() == nil {
		err := s.watch(ctx)
		for err != nil && s.pause(ctx, err) {
			err = s.relist(ctx)
		}
	}
	if s.streamed != nil {
		s.streamed.close()
	}
}

// list reads all objects: as a stream if it can, and at a version that is not older than the last one seen.
func (s *syncer) list(ctx context.Context) (l *listing, err error) {
	defer s.doubtWhileSlow()()
	options := s.selectors
	options.ResourceVersion = s.resourceVersion
	if s.streams {
		var resourceVersion string
		l = newListing(s.contents)
		resourceVersion, s.streamed, err = s.Source.stream(ctx, options, s.collector(l))
		if err == nil {
			s.resourceVersion = resourceVersion
			return l, nil
		}
		s.streams = !errors.Is(err, errNoStream) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err)
	}
	if s.contents == nil {
		options.ResourceVersion = "0" // as in client-go, so that the server may respond from its cache
	}
	for {
		l = newListing(s.contents)
		resourceVersion, err := s.Source.each(ctx, options, nil, s.collector(l))
		if err == nil {
			s.resourceVersion = resourceVersion
		}
		if !isVersionGone(err) || options.ResourceVersion == "" {
			return l, err
		}
		options.ResourceVersion = ""
	}
}

// collector adds objects to a listing. In the first list it transforms each at once, because that often frees memory.
func (s *syncer) collector(l *listing) func(runtime.Object) error {
	return func(object runtime.Object) (err error) {
		count := len(l.changes)
		if err := l.add(object); err != nil || s.send != nil || len(l.changes) == count {
			return err
		}
		l.changes[count].object, err = s.transformed(object)
		return err
	}
}

func isVersionGone(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// relist sends an event for each object of a new list and for each that is gone, and waits until the store has the new objects.
func (s *syncer) relist(ctx context.Context) error {
	l, err := s.list(ctx)
	if err != nil {
		return err
	}
	var lastAdded *key
	for _, c := range slices.Concat(l.deletions(), l.changes) {
		if s.deliver(c); c.eventType == watch.Added {
			lastAdded = &c.key
		}
	}
	s.send(watch.Event{Type: watch.Bookmark, Object: s.bare(key{}, s.resourceVersion)})
	s.contents = l.now
	s.setMisfits(l.misfits)
	if lastAdded == nil {
		return nil
	}
	// The wait is bounded, because a NewInformer function or a transform may drop the object.
	_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		_, isStored, err := s.store.GetByKey(lastAdded.String())
		return isStored, err
	})
	return nil
}

func (s *syncer) deliver(c change) {
	if c.object == nil {
		c.object = s.bare(c.key, s.resourceVersion)
		s.missedDeletions.Store(c.object, c.key)
	}
	s.send(watch.Event{Type: c.eventType, Object: c.object})
}

// watch passes on the events of one connection. It returns nil if the next connection can go on from there.
func (s *syncer) watch(ctx context.Context) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.cancel)()
	if s.Health().Stale && !s.config.HasSameScope(ctx) {
		return errRelist
	}
	s.setHealth(Health{})
	for event := range c.ResultChan() {
		if err = s.receive(event); err != nil {
			break
		}
	}
	lasted := time.Since(c.openedAt)
	if lasted >= provenAfter {
		s.pauses = track.Backoff(longestPause)
	}
	switch {
	case isVersionGone(err):
		return errRelist
	case err != nil && !apierrors.HasStatusCause(err, brokenStream):
		return err
	case ctx.Err() != nil, err == nil && time.Now().After(c.dueAt):
		return nil
	}
	// The watch was cut short. Some servers leave the next one silent, whatever is wrong, so the kind needs a check.
	s.setHealth(Health{Stale: true})
	s.config.Doubt()
	if err != nil || lasted < time.Second {
		return errRelist
	}
	return nil
}

func (s *syncer) connect(ctx context.Context) (c *connection, err error) {
	if c, s.streamed = s.streamed, nil; c != nil {
		return c, nil
	}
	if !s.config.CanWatch {
		return nil, errRelist
	}
	defer s.doubtWhileSlow()()
	options := s.selectors
	options.ResourceVersion = s.resourceVersion
	c, err = s.Source.connect(ctx, options)
	if isVersionGone(err) {
		err = errRelist
	}
	return c, err
}

func (s *syncer) receive(event watch.Event) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	object, err := meta.Accessor(event.Object)
	if err != nil {
		return err
	}
	k := toolscache.MetaObjectToName(object)
	s.resourceVersion = object.GetResourceVersion()
	misfit, _ := event.Object.(*Misfit)
	if event.Type == watch.Bookmark {
		s.send(watch.Event{Type: watch.Bookmark, Object: s.bare(key{}, s.resourceVersion)})
		return nil
	}
	if event.Type == watch.Deleted {
		misfit = nil
	}
	s.setMisfit(k, misfit)
	if c, ok := s.contents.record(event.Type, k, object.GetUID(), event.Object); ok {
		s.deliver(c)
	}
	return nil
}

// pause records a failure, and waits until the next try. It returns false if the context has ended.
func (s *syncer) pause(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	pause := s.pauses.Step()
	if errors.Is(err, errRelist) {
		s.setHealth(Health{Stale: true})
	} else {
		s.setHealth(Health{Stale: true, Err: err})
		s.reportError(ctx, err)
	}
	if errors.As(err, new(*net.OpError)) { // such a try costs the server nothing
		pause = min(pause, track.LongestPauseWhileAway)
	}
	due := time.After(track.Jitter(pause))
	if transport.Sleep(ctx, min(pause, time.Second)) != nil { // however often Retry is called
		return false
	}
	select {
	case <-ctx.Done():
	case <-due:
	case <-s.retry:
	}
	return ctx.Err() == nil
}

// doubtWhileSlow marks the informer as stale, and has its kind checked, for as long as a request takes too long.
func (s *syncer) doubtWhileSlow() (stop func()) {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(slowAfter):
				s.setHealth(Health{Stale: true, Err: s.Health().Err})
				s.config.Doubt()
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}
