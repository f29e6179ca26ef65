package fluent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	defaultIdle = 90 * time.Second
	// A restarting server briefly returns 403 and 404, so a watch that has worked outlasts refusals for this long.
	refusalPatience = 10 * time.Second
	// credentialPatience is that for a 401, if the credentials can change. client-go rereads a token file once a minute.
	credentialPatience = 90 * time.Second
	// steadyAfter is how long a connection must last to count as having worked.
	steadyAfter = time.Second
	// maxEmptyStreams is how many connections in a row may end at once before that is reported.
	maxEmptyStreams = 3
)

// watchState is where a watch is.
type watchState int

const (
	// listing is the first list. Any failure ends the watch.
	listing watchState = iota
	// connecting is the wait for the first stream. A refusal ends the watch.
	connecting
	// streaming follows the changes, and reconnects.
	streaming
	// relisting is a later list, after the server has forgotten the position.
	relisting
)

// watcher is one watch.
type watcher struct {
	handle
	settings
	emit func(EventType, *document) bool

	state    watchState
	known    map[objectKey]revision
	position string // the resource version to resume from
	target   target
	path     string

	refusedSince time.Time // zero if the last try was not refused
	emptyStreams int
}

type revision struct {
	uid, resourceVersion string
}

// watch runs until it has an error to return, which is errStopped if emit returned false.
func (h handle) watch(ctx context.Context, s settings, emit func(EventType, *document) bool) error {
	w := watcher{handle: h, settings: s, emit: emit, known: map[objectKey]revision{}}
	fresh := wait.Backoff{
		Duration: 100 * time.Millisecond,
		Factor:   2,
		Jitter:   0.5,
		Steps:    math.MaxInt,
		Cap:      5 * time.Second,
	}
	for backoff := fresh; ; {
		position, start := w.position, time.Now()
		err := w.step(ctx)
		worked := w.position != position && !isForgotten(err) || err == nil && time.Since(start) > steadyAfter
		if worked {
			backoff, w.emptyStreams = fresh, 0
		} else if w.emptyStreams++; err == nil && w.emptyStreams%maxEmptyStreams == 0 {
			err = errors.New("the server keeps ending the watch at once; a proxy may not allow streams")
		}
		if err := w.survive(ctx, err); err != nil {
			return err
		}
		asked, _ := apierrors.SuggestsClientDelay(err)
		if err := transport.Sleep(ctx, max(backoff.Step(), time.Duration(asked)*time.Second)); err != nil {
			return err
		}
	}
}

// survive deals with the outcome of a step. It returns an error if the watch must end.
func (w *watcher) survive(ctx context.Context, err error) error {
	if !isLasting(err) {
		w.refusedSince = time.Time{}
	} else if w.refusedSince.IsZero() {
		w.refusedSince = time.Now()
	}
	switch {
	case errors.Is(err, errStopped):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case w.state == listing, isLasting(err) && time.Since(w.refusedSince) >= w.patienceWith(err):
		return err
	case isForgotten(err):
		return w.relist()
	case err != nil:
		w.client.warn(ctx, call{settings: w.settings, method: "WATCH", path: w.path}, diag.WatchInterrupted,
			err.Error())
	}
	return nil
}

func (w *watcher) patienceWith(refusal error) time.Duration {
	config := w.client.conn.Config
	switch hasFixedToken := config.BearerToken != "" && config.BearerTokenFile == ""; {
	case apierrors.IsUnauthorized(refusal) && !hasFixedToken:
		return credentialPatience
	case w.state == connecting:
		return 0
	}
	return refusalPatience
}

func (w *watcher) relist() error {
	if w.state == relisting {
		return nil
	}
	w.state = relisting
	return w.tell(Relisting, nil)
}

// isForgotten reports whether the server cannot resume from the position.
func isForgotten(err error) bool {
	return isExpired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// isLasting tells the failures that trying again is unlikely to cure.
func isLasting(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, new(*discovery.NotServedError)) || errors.As(err, new(*diag.LimitError)) {
		return true
	}
	if !errors.As(err, &status) || isExpired(err) {
		return false
	}
	code := status.Status().Code
	return code < http.StatusInternalServerError && code != http.StatusTooManyRequests &&
		code != http.StatusRequestTimeout
}

func (w *watcher) step(ctx context.Context) error {
	now, err := w.resolve(ctx, nil)
	if err != nil {
		return err
	}
	if w.state != listing &&
		(now.Group != w.target.Group || now.Name != w.target.Name) { // the position is another resource's
		if err := w.relist(); err != nil {
			return err
		}
	}
	w.target = now
	if w.path, err = w.collectionPath(w.target, "", true); err != nil {
		return err
	}
	if w.state == listing || w.state == relisting {
		if err := w.sync(ctx); err != nil {
			return err
		}
	}
	return w.follow(ctx)
}

// sync lists, and emits how that differs from what the caller has seen.
func (w *watcher) sync(ctx context.Context) error {
	gone := maps.Clone(w.known)
	position, err := w.list(ctx, w.settings, func() { gone = maps.Clone(w.known) }, func(object document) error {
		delete(gone, object.key())
		return w.observe(&object)
	})
	if err != nil {
		return err
	}
	byName := func(a, b objectKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	}
	for _, key := range slices.SortedFunc(maps.Keys(gone), byName) {
		if err := w.forget(key, nil); err != nil {
			return err
		}
	}
	if w.position = position; w.state == listing {
		w.state = connecting
	} else {
		w.state = streaming
	}
	w.query.Del("resourceVersion") // the caller's was for the first list only
	w.query.Del("resourceVersionMatch")
	return w.tell(Synced, nil)
}

func (w *watcher) tell(eventType EventType, object *document) error {
	if !w.emit(eventType, object) {
		return errStopped
	}
	return nil
}

// observe emits whatever is new about an object that exists.
func (w *watcher) observe(object *document) error {
	key, now := object.key(), revision{object.meta("uid"), object.meta("resourceVersion")}
	was, known := w.known[key]
	if known && was.uid != now.uid { // deleted and made again meanwhile
		if err := w.forget(key, nil); err != nil {
			return err
		}
		known = false
	}
	w.known[key] = now
	switch {
	case !known:
		return w.tell(Added, object)
	case was != now || now.resourceVersion == "":
		return w.tell(Modified, object)
	}
	return nil
}

func (w *watcher) forget(key objectKey, last *document) error {
	if last == nil {
		metadata := jsontree.NewObject(
			jsontree.NewString(key.name).Named("name"),
			jsontree.NewString(w.known[key].uid).Named("uid"),
		)
		if key.namespace != "" {
			metadata.Set("namespace", jsontree.NewString(key.namespace))
		}
		last = &document{jsontree.NewObject(metadata.Named("metadata"))}
		last.completeType(w.target.kind)
	}
	delete(w.known, key)
	return w.tell(Deleted, last)
}

// follow reads one connection to its end. An end that is no fault is nil.
func (w *watcher) follow(ctx context.Context) error {
	s := w.settings
	s.query = maps.Clone(w.query)
	s.query.Set("allowWatchBookmarks", "true")
	s.query.Set("resourceVersion", w.position)
	events, err := w.openStream(ctx, s, w.target)
	if err != nil {
		return err
	}
	defer events.close()
	for w.state = streaming; ; {
		eventType, object, err := events.next(ctx)
		if object == nil {
			return err
		}
		switch eventType {
		case watch.Added, watch.Modified:
			err = w.observe(object)
		case watch.Deleted:
			err = w.forget(object.key(), object)
		default: // a bookmark only moves the position
		}
		if w.position = cmp.Or(object.meta("resourceVersion"), w.position); err != nil {
			return err
		}
	}
}
