package fluent

import (
	"context"
	"errors"
	"iter"
)

// EventType says what an [Event] is about.
type EventType string

// The types of event.
const (
	Added    EventType = "Added"
	Modified EventType = "Modified"
	Deleted  EventType = "Deleted"
	// Synced says that the events so far describe all objects that exist. The event has no object.
	Synced EventType = "Synced"
	// Relisting says that the server no longer has the watch's resource version. The differences that a new list shows
	// come next, and then Synced. The event has no object.
	Relisting EventType = "Relisting"
)

// Event is one step of a watch.
type Event[T any] struct {
	Type EventType
	// Object is nil for Synced and Relisting, and if there is an error. If a new list shows that an object was
	// deleted, Object has only its type, namespace, name and UID.
	Object *T

	_ struct{}
}

// Watch yields an Added event for each object that exists, then Synced, and then each change.
//
// The watch resumes, with backoff, after a disconnect, a silent connection or a restart of the server. It reports each
// such failure as a warning. If it cannot resume, it lists again. Several changes to an object may then arrive as one
// event, which has the object's latest state.
//
// The watch ends with an error if the context ends, if a request fails before the first Synced, if the server keeps
// refusing, or if the resource cannot be watched. If an object cannot be decoded into T, the watch yields a
// [*DecodeError] and continues. Leaving the loop stops the watch and its goroutines.
func (r Resource[T]) Watch(ctx context.Context, options ...Option) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		s, err := r.settleRead("Watch", selects|watches, options)
		if err == nil {
			err = r.watch(ctx, s, func(eventType EventType, object *document) bool {
				event := Event[T]{Type: eventType}
				if object == nil {
					return yield(event, nil)
				}
				var err error
				event.Object, err = decodeItem[T](object)
				return yield(event, err)
			})
		}
		if !errors.Is(err, errStopped) {
			yield(Event[T]{}, err)
		}
	}
}
