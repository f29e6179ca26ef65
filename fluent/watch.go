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
	// Synced says that the events so far add up to all that exists. It has no object.
	Synced EventType = "Synced"
	// Relisting says that the server has forgotten where the watch was. The
	// differences from a fresh list follow, and then Synced. It has no object.
	Relisting EventType = "Relisting"
)

// Event is one step of a watch.
type Event[T any] struct {
	Type EventType
	// Object is nil for Synced and Relisting, and beside an error. If a deletion is found by
	// relisting, it has only its type, namespace, name and UID.
	Object *T

	_ struct{}
}

// Watch yields an Added for each object that exists, then Synced, and then each change.
//
// It resumes by itself after a disconnect, a silence or a restart of the
// server, with backoff, and reports each failure as a warning. If it cannot
// resume it relists, so several changes to an object may come as one, but
// none is lost.
//
// An error ends it: the context's, any before the first Synced, a refusal
// that persists, or that the resource cannot be watched. The exception is an object that does not fit T, which is
// yielded as a [*DecodeError] and passed over. Leaving the loop leaves nothing running.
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
