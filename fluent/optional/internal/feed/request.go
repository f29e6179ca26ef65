package feed

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"

	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// A watch lasts between this many seconds and twice that, as in client-go.
	watchSeconds = 300
	// openTimeout is how long a server may take to accept a watch.
	openTimeout = 30 * time.Second
	// listTimeout is far above the server's own limit. It only ends a request that was lost.
	listTimeout = 5 * time.Minute
	// streamSilence is how long a streamed list may be silent before it counts as an ordinary watch.
	streamSilence = 2 * time.Second
)

// each lists all objects, in pages, and returns the version from which a watch misses nothing.
func (s *Source) each(
	ctx context.Context,
	options metav1.ListOptions,
	narrow narrowing,
	visit func(runtime.Object) error,
) (resourceVersion string, _ error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := transport.WithDeadline(ctx, listTimeout)
		defer cancel()
		return s.list(ctx, options, narrow)
	})
	if options.ResourceVersion != "" && options.ResourceVersion != "0" {
		pages.PageSize = 0 // with a limit, the server would read etcd in place of its cache
	}
	list, _, err := pages.ListWithAlloc(ctx, options)
	if err != nil {
		return "", err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return "", err
	}
	return listMeta.GetResourceVersion(), meta.EachListItemWithAlloc(list, visit)
}

// connection is one open watch.
type connection struct {
	watch.Interface
	cancel   context.CancelFunc
	openedAt time.Time
	// dueAt is the earliest time at which a healthy server ends the watch.
	dueAt time.Time
}

func (s *Source) connect(ctx context.Context, options metav1.ListOptions) (*connection, error) {
	seconds := watchSeconds + rand.Int64N(watchSeconds) //nolint:gosec // jitter
	duration := time.Duration(seconds) * time.Second
	options.TimeoutSeconds, options.AllowWatchBookmarks = &seconds, true

	ctx, cancel := context.WithTimeout(ctx, duration+openTimeout) // a proxy may never pass on the server's end
	dueAt := time.Now().Add(duration - time.Second)
	opening := time.AfterFunc(openTimeout, cancel)
	events, err := s.watch(ctx, options)
	if !opening.Stop() && err != nil {
		err = &transport.TimeoutError{After: openTimeout, Silent: true}
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return &connection{Interface: events, cancel: cancel, openedAt: time.Now(), dueAt: dueAt}, nil
}

func (c *connection) close() {
	c.Stop()
	c.cancel()
	for range c.ResultChan() { //nolint:revive // a watch of metadata has a goroutine that ends only when it is read
	}
}

// errNoStream means that the server has taken the request for a streamed list as an ordinary watch.
var errNoStream = errors.New("the server does not stream lists")

// stream is like each, but asks the server to stream the list. The watch then goes on in the same connection.
func (s *Source) stream(
	ctx context.Context,
	options metav1.ListOptions,
	visit func(runtime.Object) error,
) (resourceVersion string, _ *connection, _ error) {
	options.SendInitialEvents, options.ResourceVersionMatch = new(true), metav1.ResourceVersionMatchNotOlderThan
	c, err := s.connect(ctx, options)
	if err != nil {
		return "", nil, err
	}
	resourceVersion, err = c.initialEvents(visit)
	if err != nil {
		c.close()
		return "", nil, err
	}
	return resourceVersion, c, nil
}

func (c *connection) initialEvents(visit func(runtime.Object) error) (resourceVersion string, _ error) {
	silence := time.NewTimer(streamSilence)
	defer silence.Stop()
	for ; ; silence.Reset(streamSilence) {
		var event watch.Event
		select {
		case event = <-c.ResultChan():
		case <-silence.C:
			return "", errNoStream
		}
		switch event.Type {
		case watch.Added:
			if err := visit(event.Object); err != nil {
				return "", err
			}
		case watch.Bookmark:
			bookmark, err := meta.Accessor(event.Object)
			if err == nil && bookmark.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
				return bookmark.GetResourceVersion(), nil
			}
		case watch.Modified, watch.Deleted:
			return "", errNoStream
		case watch.Error:
			return "", apierrors.FromObject(event.Object)
		default:
			return "", errors.New("the streamed list broke off")
		}
	}
}

// Probe lists one object, and opens a watch if there is that verb. It returns the object, if there is one.
func (s *Source) Probe(ctx context.Context, canWatch bool) (sample metav1.Object, _ error) {
	// Any object shows whether conversion works, and the server might read them all to find one with the labels.
	anyLabels := func(query url.Values) { query.Del("labelSelector") }
	list, err := s.list(ctx, metav1.ListOptions{Limit: 1}, anyLabels)
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) (err error) {
		sample, err = meta.Accessor(item)
		return err
	})
	if err != nil || !canWatch {
		return sample, err
	}
	listMeta, err := meta.ListAccessor(list)
	if err != nil {
		return nil, err
	}
	c, err := s.connect(ctx, metav1.ListOptions{ResourceVersion: listMeta.GetResourceVersion()})
	if err != nil {
		return nil, err
	}
	c.close()
	return sample, context.Cause(ctx) // client-go returns an empty watch, and no error, after a timeout
}
