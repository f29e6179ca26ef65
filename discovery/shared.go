package discovery

import (
	"context"
	"sync"
	"time"
)

// shared is a fetch that callers share, and its latest result. Its zero value is ready.
//
// Each caller says how old a result may be. It never gets one of a fetch that
// began earlier, which may have read the server too soon. A fetch goes on while
// any of its callers waits.
type shared[T any] struct {
	mutex   sync.Mutex
	last    result[T]
	running *flight[T]
}

// clock never gives the same time twice, so that it orders events where the system's clock is coarse.
type clock struct {
	mutex sync.Mutex
	last  time.Time
}

func (c *clock) now() time.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.last = c.last.Add(time.Nanosecond)
	if now := time.Now(); now.After(c.last) {
		c.last = now
	}
	return c.last
}

// result is the outcome of one fetch.
type result[T any] struct {
	// value is that of the last fetch that worked.
	value        T
	failed       *Attempt
	began, ended time.Time
}

// covers reports whether the result covers a question from that time. A failure
// concludes nothing, so it is enough that it ended later: nobody waits twice for a server that hangs.
func (r result[T]) covers(since time.Time) bool {
	return r.began.After(since) || r.failed != nil && r.ended.After(since)
}

type flight[T any] struct {
	result[T]
	callers int
	cancel  context.CancelFunc
	done    chan struct{}
}

// fetchFunc gets a new value. It is given the last one, to revalidate.
type fetchFunc[T any] func(ctx context.Context, last T) (T, *Attempt)

func (s *shared[T]) latest() result[T] {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.last
}

// get returns a result that covers since. If the context ends first, that is the result's failure, and is not kept.
func (s *shared[T]) get(ctx context.Context, clock *clock, since time.Time, fetch fetchFunc[T]) result[T] {
	for ctx.Err() == nil {
		s.mutex.Lock()
		if last := s.last; last.covers(since) {
			s.mutex.Unlock()
			return last
		}
		joins := s.running == nil || s.running.began.After(since)
		if s.running == nil {
			s.start(ctx, clock, fetch)
		}
		f := s.running
		if joins {
			f.callers++
		}
		s.mutex.Unlock()

		select {
		case <-f.done:
			if joins {
				return f.result
			}
		case <-ctx.Done():
			if joins {
				s.leave(f)
			}
		}
	}
	return result[T]{failed: &Attempt{Err: context.Cause(ctx)}}
}

func (s *shared[T]) start(ctx context.Context, clock *clock, fetch fetchFunc[T]) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight[T]{
		result: result[T]{value: s.last.value, began: clock.now()},
		cancel: cancel,
		done:   make(chan struct{}),
	}
	s.running = f
	go func() {
		defer close(f.done)
		defer cancel()
		value, failed := fetch(ctx, f.value)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if f.failed, f.ended = failed, clock.now(); failed == nil {
			f.value = value
		}
		if s.running == f { // or else it was abandoned
			s.last, s.running = f.result, nil
		}
	}()
}

func (s *shared[T]) leave(f *flight[T]) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if f.callers--; f.callers == 0 && s.running == f {
		s.running = nil
		f.cancel()
	}
}

// sharedByKey is a [shared] for each key. Its zero value is ready.
type sharedByKey[K comparable, T any] struct {
	all sync.Map
}

func (m *sharedByKey[K, T]) at(key K) *shared[T] {
	held, ok := m.all.Load(key)
	if !ok {
		held, _ = m.all.LoadOrStore(key, &shared[T]{})
	}
	s, _ := held.(*shared[T])
	return s
}

func (m *sharedByKey[K, T]) deleteFunc(unwanted func(K) bool) {
	for key := range m.all.Range {
		if k, _ := key.(K); unwanted(k) {
			m.all.Delete(key)
		}
	}
}
