package track

import (
	"context"
	"sync"
)

// Signal tells any number of goroutines that something has changed. Its zero value is ready.
type Signal struct {
	mutex sync.Mutex
	next  context.Context
	fire  context.CancelFunc
}

// Next returns a context that ends at the next change. Call it before you look at the state, so that you miss none.
func (s *Signal) Next() context.Context {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.next == nil {
		s.next, s.fire = context.WithCancel(context.Background())
	}
	return s.next
}

// Fire announces a change.
func (s *Signal) Fire() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.next != nil {
		s.fire()
		s.next = nil
	}
}

// Within returns a context that ends with either of two, and has the cause of the first to end.
func Within(ctx, other context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	if other.Err() != nil {
		cancel(context.Cause(other))
	}
	return ctx, func() { stop(); cancel(nil) }
}

// Await returns when either of two contexts has ended.
func Await(ctx, other context.Context) {
	select {
	case <-ctx.Done():
	case <-other.Done():
	}
}
