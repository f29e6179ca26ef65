package discovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	missesPerSecond = 1
	missBurst       = 3
)

// Refresh reads the cluster's description again. What has not changed is
// neither downloaded nor parsed. A group that does not answer keeps its last
// entries, marked stale; Refresh fails only if discovery as a whole does not.
//
// Callers at the same time share one refresh, which goes on while any of them waits.
func (c *Cluster) Refresh(ctx context.Context) error {
	if c.fetcher == nil {
		return nil
	}
	return c.flights.join(ctx, scope{everything: true}, c.load)
}

// Rediscover is the cheap refresh that a missed name causes: of discovery
// alone, for the sake of the given groups or, if none is given, of any. After a
// burst of three it runs at most once a second, and otherwise leaves the groups to the next.
// Call it when an answer shows that the catalog is out of date.
func (c *Cluster) Rediscover(ctx context.Context, groups ...string) error {
	if c.fetcher == nil {
		return nil
	}
	want := scope{groups: groups, anyGroup: len(groups) == 0}
	if !c.misses.Allow() {
		return c.flights.await(ctx, want)
	}
	return c.flights.join(ctx, want, c.load)
}

// Run refreshes about once in each interval, and logs the failures. It blocks until the context ends, and returns why.
func (c *Cluster) Run(ctx context.Context, interval time.Duration) error {
	if interval <= 0 {
		return fmt.Errorf("the refresh interval must be positive, not %s", interval)
	}
	for {
		if err := transport.Sleep(ctx, wait.Jitter(interval, 0.1)); err != nil {
			return err
		}
		if err := c.Refresh(ctx); err != nil && ctx.Err() == nil {
			c.options.Logger.WarnContext(ctx, "could not refresh the cluster's API", "error", err)
		}
	}
}

// Resolve is [Catalog.Resolve], with a [Cluster.Rediscover] and a second try if that misses.
func (c *Cluster) Resolve(ctx context.Context, names ...string) (Resource, error) {
	return retryOnMiss(ctx, c, func(catalog *Catalog) (Resource, error) { return catalog.Resolve(names...) }, func() []string {
		groups := make([]string, len(names))
		for i, name := range names {
			q := c.Catalog().parseName(name)
			if !q.hasGroup {
				return nil
			}
			groups[i] = q.group
		}
		return groups
	})
}

// ResolveKind is [Catalog.ResolveKind], with a [Cluster.Rediscover] and a second try if that misses.
func (c *Cluster) ResolveKind(ctx context.Context, kinds ...schema.GroupVersionKind) (Resource, error) {
	return retryOnMiss(ctx, c, func(catalog *Catalog) (Resource, error) { return catalog.ResolveKind(kinds...) }, func() (groups []string) {
		for _, kind := range kinds {
			groups = append(groups, kind.Group)
		}
		return groups
	})
}

func retryOnMiss[T any](ctx context.Context, c *Cluster, find func(*Catalog) (T, error), groups func() []string) (T, error) {
	found, err := find(c.Catalog())
	if err == nil || errors.As(err, new(*AmbiguousError)) {
		return found, err
	}
	// Any other failure is in the catalog, where the second try meets it.
	if err := c.Rediscover(ctx, groups()...); err != nil && ctx.Err() != nil {
		return found, err
	}
	return find(c.Catalog())
}

// flights runs one refresh at a time. A caller never joins one that is under
// way, which may have read the server too early, but the one that comes next.
type flights struct {
	mutex         sync.Mutex
	running, next *flight
	wanted        scope // by those who have asked since the last one began
}

type flight struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

func (f *flights) join(ctx context.Context, want scope, load func(context.Context, scope) error) error {
	f.mutex.Lock()
	if f.next == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		f.next = &flight{cancel: cancel, done: make(chan struct{})}
		go f.fly(shared, f.next, f.running, load)
	}
	f.wanted.add(want)
	return f.waitAndUnlock(ctx, f.next)
}

// await waits for the latest refresh that others have asked for, if there is one.
func (f *flights) await(ctx context.Context, want scope) error {
	f.mutex.Lock()
	f.wanted.add(want)
	for _, latest := range []*flight{f.next, f.running} {
		if latest != nil && latest.waiters > 0 {
			return f.waitAndUnlock(ctx, latest)
		}
	}
	f.mutex.Unlock()
	return nil
}

func (f *flights) waitAndUnlock(ctx context.Context, mine *flight) error {
	mine.waiters++
	f.mutex.Unlock()
	select {
	case <-mine.done:
		return mine.err
	case <-ctx.Done():
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if mine.waiters--; mine.waiters == 0 {
		mine.cancel()
		if f.next == mine {
			f.next = nil
		}
	}
	return context.Cause(ctx)
}

func (f *flights) fly(ctx context.Context, mine, ahead *flight, load func(context.Context, scope) error) {
	defer close(mine.done)
	defer mine.cancel()
	if ahead != nil {
		select {
		case <-ahead.done:
		case <-ctx.Done():
		}
	}
	f.mutex.Lock()
	if f.next != mine { // everyone left before it began
		f.mutex.Unlock()
		return
	}
	want := f.wanted
	f.running, f.next, f.wanted = mine, nil, scope{}
	f.mutex.Unlock()

	mine.err = load(ctx, want)

	f.mutex.Lock()
	f.running = nil
	f.mutex.Unlock()
}
