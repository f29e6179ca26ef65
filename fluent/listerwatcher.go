package fluent

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// ListerWatcher is a cache.ListerWatcher for one of client-go's informers. Do not share it between informers.
//
// If an object cannot be decoded into the Go type, the other objects are not affected. The failure is reported as a
// warning, and the object does not appear to be deleted. The informer keeps the last version that could be decoded, if
// there is one, and [ListerWatcher.DecodeError] reports that this version is out of date.
//
// To do that, the ListerWatcher keeps a pointer to each object that it has delivered. So an informer's transform saves
// memory only if it changes the object in place, and the transform must be safe to apply twice.
type ListerWatcher struct {
	handle  handle
	goType  reflect.Type
	options []Option

	mutex sync.Mutex
	// delivered holds the objects that the informer has, to stand in for a version that does not decode.
	delivered   map[objectKey]runtime.Object
	undecodable map[objectKey]error
}

// ListerWatcher returns the source for an informer, whose objects have the type of example:
//
//	informer := cache.NewSharedIndexInformer(pods.ListerWatcher(&corev1.Pod{}), &corev1.Pod{}, 0, nil)
//
// The options are those of [Resource.Watch].
func (r Resource[T]) ListerWatcher(example runtime.Object, options ...Option) *ListerWatcher {
	lw := &ListerWatcher{
		handle:      r.handle,
		options:     slices.Clone(options),
		delivered:   map[objectKey]runtime.Object{},
		undecodable: map[objectKey]error{},
	}
	if t := reflect.TypeOf(example); t != nil && t.Kind() == reflect.Pointer {
		lw.goType, lw.handle.goType = t.Elem(), goTypeOf(t.Elem())
	}
	return lw
}

// DecodeError returns a [*DecodeError] if an object exists and cannot be decoded into the Go type, and otherwise nil.
func (lw *ListerWatcher) DecodeError(namespace, name string) error {
	lw.mutex.Lock()
	defer lw.mutex.Unlock()
	return lw.undecodable[objectKey{namespace, name}]
}

// IsWatchListSemanticsUnSupported makes the informer list, and then watch. A server
// from before 1.19 ignores the request to stream the list, and the informer would never sync.
func (lw *ListerWatcher) IsWatchListSemanticsUnSupported() bool {
	return true
}

// List is [ListerWatcher.ListWithContext] with no context.
func (lw *ListerWatcher) List(options metav1.ListOptions) (runtime.Object, error) {
	return lw.ListWithContext(context.Background(), options)
}

// Watch is [ListerWatcher.WatchWithContext] with no context.
func (lw *ListerWatcher) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return lw.WatchWithContext(context.Background(), options)
}

func (lw *ListerWatcher) settle(options metav1.ListOptions) (settings, error) {
	if lw.goType == nil {
		return settings{}, errors.New("a ListerWatcher needs an example object, such as &corev1.Pod{}")
	}
	s, err := lw.handle.settleRead(
		"a ListerWatcher",
		selects|watches,
		slices.Concat(lw.options, []Option{Labels(options.LabelSelector), Fields(options.FieldSelector)}),
	)
	if options.ResourceVersion != "" {
		s.query.Set("resourceVersion", options.ResourceVersion)
	}
	return s, err
}

// ListWithContext returns all objects in one list. The limit in the options sets only the size of the pages that it
// fetches.
func (lw *ListerWatcher) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	s, err := lw.settle(options)
	if err != nil {
		return nil, err
	}
	if options.Limit > 0 || options.ResourceVersion != "" { // with no limit, a server may respond from its cache
		s.query.Set("limit", strconv.FormatInt(options.Limit, 10))
	}
	list, listed := &metav1.List{}, map[objectKey]bool{}
	list.ResourceVersion, err = lw.handle.list(ctx, s, func() { list.Items, listed = nil, map[objectKey]bool{} },
		func(item document) error {
			listed[item.key()] = true
			object := lw.receive(ctx, s, &item)
			if object == nil {
				object = lw.standIn(&item)
			}
			if object != nil {
				list.Items = append(list.Items, runtime.RawExtension{Object: object})
			}
			return nil
		})
	if err != nil {
		return nil, err
	}
	lw.mutex.Lock()
	defer lw.mutex.Unlock()
	maps.DeleteFunc(lw.delivered, func(key objectKey, _ runtime.Object) bool { return !listed[key] })
	maps.DeleteFunc(lw.undecodable, func(key objectKey, _ error) bool { return !listed[key] })
	return list, nil
}

// receive decodes an object. If that does not fit, it is reported once, and the result is nil.
func (lw *ListerWatcher) receive(ctx context.Context, s settings, item *document) runtime.Object {
	object, key := lw.newObject(), item.key()
	err := decodeInto(item.bytes(), object)

	lw.mutex.Lock()
	if err == nil {
		defer lw.mutex.Unlock()
		lw.delivered[key] = object
		delete(lw.undecodable, key)
		return object
	}
	failure, reported := &DecodeError{Namespace: key.namespace, Name: key.name, Err: err}, lw.undecodable[key] != nil
	lw.undecodable[key] = failure
	lw.mutex.Unlock()
	if !reported {
		lw.handle.client.warn(ctx, call{settings: s, method: "WATCH", path: item.Get("kind").Text()},
			diag.UndecodableObject, failure.Error())
	}
	return nil
}

// standIn returns a copy of the version of an object that the informer has, or nil.
func (lw *ListerWatcher) standIn(item *document) runtime.Object {
	lw.mutex.Lock()
	defer lw.mutex.Unlock()
	last := lw.delivered[item.key()]
	if known, ok := last.(metav1.Object); !ok || string(known.GetUID()) != item.meta("uid") {
		return nil
	}
	return last.DeepCopyObject()
}

func (lw *ListerWatcher) newObject() runtime.Object {
	object, _ := reflect.New(lw.goType).Interface().(runtime.Object) // as the example was
	return object
}

// WatchWithContext opens one watch connection. When that connection ends, the informer opens the next.
func (lw *ListerWatcher) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s, err := lw.settle(options)
	if err != nil {
		return nil, err
	}
	if options.SendInitialEvents != nil &&
		*options.SendInitialEvents { // a wrapper has hidden IsWatchListSemanticsUnSupported
		return nil, errors.New("a ListerWatcher does not stream a list; list, and then watch")
	}
	s.query.Set("allowWatchBookmarks", "true") // a watch that is silent for long is ended
	if options.TimeoutSeconds != nil {
		s.query.Set("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10))
	}
	t, err := lw.handle.resolve(ctx, nil)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	events, err := lw.handle.openStream(ctx, s, t)
	if err != nil {
		stop()
		return nil, err
	}
	results := make(chan watch.Event)
	go func() {
		defer close(results)
		defer events.close()
		for {
			event, more := lw.nextEvent(ctx, s, events)
			if !more {
				return
			}
			select {
			case results <- event:
			case <-ctx.Done():
				return
			}
		}
	}()
	return &relay{results, stop}, nil
}

func (lw *ListerWatcher) nextEvent(ctx context.Context, s settings, events *stream) (_ watch.Event, more bool) {
	eventType, item, err := events.next(ctx)
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		return watch.Event{Type: watch.Error, Object: new(status.Status())}, true
	}
	if item == nil { // after a broken connection the informer resumes where it was
		return watch.Event{}, false
	}
	if eventType == watch.Deleted {
		return lw.deletion(item), true
	}
	if eventType != watch.Bookmark {
		if object := lw.receive(ctx, s, item); object != nil {
			return watch.Event{Type: eventType, Object: object}, true
		}
	}
	return watch.Event{Type: watch.Bookmark, Object: lw.metadataOf(item)}, true // it only moves the position
}

func (lw *ListerWatcher) deletion(item *document) watch.Event {
	lw.mutex.Lock()
	defer lw.mutex.Unlock()
	event := watch.Event{Type: watch.Deleted, Object: lw.newObject()}
	if decodeInto(item.bytes(), event.Object) != nil {
		if event.Object = lw.metadataOf(item); lw.delivered[item.key()] == nil {
			event.Type = watch.Bookmark
		}
	}
	delete(lw.delivered, item.key())
	delete(lw.undecodable, item.key())
	return event
}

// metadataOf returns an object with only the type and the metadata, which the server has checked.
func (lw *ListerWatcher) metadataOf(item *document) runtime.Object {
	object, bare := lw.newObject(), document{jsontree.NewObject()}
	for _, field := range []string{"apiVersion", "kind", "metadata"} {
		if value := item.Get(field); value != nil {
			bare.Set(field, *value)
		}
	}
	_ = decodeInto(bare.bytes(), object)
	return object
}

// relay is a [watch.Interface].
type relay struct {
	results chan watch.Event
	stop    context.CancelFunc
}

func (r *relay) Stop()                          { r.stop() }
func (r *relay) ResultChan() <-chan watch.Event { return r.results }
