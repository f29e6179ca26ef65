package fluent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	defaultIdle = 90 * time.Second
	// A connection lasts between this many seconds and twice that, so that watchers do not reconnect together.
	connectionSeconds = 300
	// maxRefusals is how many refusals in a row, some ten seconds of them, end a
	// watch that has worked. A restarting server briefly answers 403 and 404.
	maxRefusals = 7
	// steadyAfter is how long a connection must last to count as having worked.
	steadyAfter = time.Second
)

// watcher is the state of one watch. It alternates between two phases: list, and stream.
type watcher struct {
	handle
	settings
	emit func(EventType, *document) bool

	known    map[objectKey]revision
	position string // the resource version to resume from
	target   target
	path     string
	mustList bool
	synced   bool // once
	streamed bool // the server has once accepted the watch, so a refusal may pass
}

type revision struct {
	uid, resourceVersion string
}

// watch runs until it has an error to return, which is errStopped if emit returned false.
func (h handle) watch(ctx context.Context, s settings, emit func(EventType, *document) bool) error {
	w := watcher{handle: h, settings: s, emit: emit, known: map[objectKey]revision{}, mustList: true}
	w.idle = cmp.Or(max(s.idle, 0), defaultIdle)
	fresh := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 5 * time.Second}
	backoff, refusals := fresh, 0
	for {
		position, start := w.position, time.Now()
		err := w.step(ctx)
		if refusals++; !isLasting(err) {
			refusals = 0
		}
		switch {
		case errors.Is(err, errStopped):
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !w.synced, refusals >= maxRefusals, refusals > 0 && !w.streamed:
			return err
		case isExpired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			if !w.mustList && !w.emit(Relisting, nil) {
				return errStopped
			}
			w.mustList, w.streamed, position = true, true, w.position
		case err != nil:
			w.client.warn(ctx, call{settings: s, method: "WATCH", path: w.path}, diag.WatchInterrupted, err.Error())
		}
		if w.position != position || err == nil && time.Since(start) > steadyAfter {
			backoff = fresh
		}
		if err := transport.Sleep(ctx, backoff.Step()); err != nil {
			return err
		}
	}
}

// isLasting tells the failures that trying again is unlikely to mend.
func isLasting(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, new(*discovery.NotServedError)) || errors.As(err, new(*diag.LimitError)) {
		return true
	}
	if !errors.As(err, &status) || isExpired(err) {
		return false
	}
	code := status.Status().Code
	return code < http.StatusInternalServerError && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout
}

func (w *watcher) step(ctx context.Context) error {
	now, err := w.resolve(ctx, nil)
	if err != nil {
		return err
	}
	if w.synced && !w.mustList && (now.Group != w.target.Group || now.Name != w.target.Name) { // the position is another resource's
		if err := w.tell(Relisting, nil); err != nil {
			return err
		}
		w.mustList = true
	}
	w.target = now
	if w.path, err = w.collectionPath(w.target, "", true); err != nil {
		return err
	}
	if w.mustList {
		if err := w.sync(ctx); err != nil {
			return err
		}
	}
	return w.stream(ctx)
}

// sync lists, and emits how that differs from what the caller has seen.
func (w *watcher) sync(ctx context.Context) error {
	gone := maps.Clone(w.known)
	position, err := w.list(ctx, w.settings, func(object document) error {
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
	w.position, w.mustList, w.synced = position, false, true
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
		metadata := jsontree.NewObject(jsontree.NewString(key.name).Named("name"), jsontree.NewString(w.known[key].uid).Named("uid"))
		if key.namespace != "" {
			metadata.Set("namespace", jsontree.NewString(key.namespace))
		}
		last = &document{jsontree.NewObject(metadata.Named("metadata"))}
		last.completeType(w.target.kind)
	}
	delete(w.known, key)
	return w.tell(Deleted, last)
}

// stream follows one connection to its end. An end that is no fault is nil.
func (w *watcher) stream(ctx context.Context) error {
	r := call{settings: w.settings, method: http.MethodGet, path: w.path}
	r.query = maps.Clone(w.query)
	r.query.Del("limit")
	r.query.Set("watch", "true")
	r.query.Set("allowWatchBookmarks", "true")
	r.query.Set("resourceVersion", w.position)
	seconds, _ := strconv.Atoi(r.query.Get("timeoutSeconds"))
	if seconds <= 0 {
		seconds = connectionSeconds + rand.IntN(connectionSeconds) //nolint:gosec // jitter
		r.query.Set("timeoutSeconds", strconv.Itoa(seconds))
	}
	// The server ends it then. A proxy that trickles would never.
	ctx, cancel := transport.WithDeadline(ctx, time.Duration(seconds)*time.Second+w.idle)
	defer cancel()
	response, err := w.client.open(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	w.streamed = true

	allowance := &io.LimitedReader{R: response.Body}
	for decoder := json.NewDecoder(allowance); ; {
		var frame struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		allowance.N = int64(w.client.conn.MaxBytes)
		switch err := decoder.Decode(&frame); {
		case err != nil && allowance.N <= 0:
			return fmt.Errorf("an event is %w", &diag.LimitError{Limit: "Bytes", Value: w.client.conn.MaxBytes})
		case errors.Is(err, io.EOF), errors.As(err, new(*transport.TimeoutError)):
			return nil
		case err != nil:
			return fmt.Errorf("reading the watch: %w", err)
		}
		if err := w.receive(ctx, r, frame.Type, frame.Object); err != nil {
			return err
		}
	}
}

func (w *watcher) receive(ctx context.Context, r call, frameType string, raw []byte) error {
	object, err := openDocument(raw)
	if err != nil {
		return errors.New("the answer is not a stream of watch events")
	}
	object.completeType(w.target.kind)
	switch frameType {
	case "ADDED", "MODIFIED":
		err = w.observe(&object)
	case "DELETED":
		err = w.forget(object.key(), &object)
	case "BOOKMARK":
	case "ERROR":
		var status metav1.Status
		if err := json.Unmarshal(raw, &status); err != nil {
			return fmt.Errorf("the watch ended with an unreadable error: %w", err)
		}
		return w.client.explainStatus(ctx, r, transport.FromStatus(status))
	default:
		return fmt.Errorf("the watch sent an event of the unknown type %q", frameType)
	}
	w.position = cmp.Or(object.meta("resourceVersion"), w.position)
	return err
}
