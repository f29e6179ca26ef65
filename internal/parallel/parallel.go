// Package parallel runs a bounded number of tasks at a time.
package parallel

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	slots = 16
	// lease is how long one task may keep others waiting.
	lease = time.Second
)

// Each runs count requests, of which any may hang, and waits for them. A slow
// one gives up its place, so that no number of hanging ones holds up the rest for long.
func Each(count int, task func(i int)) {
	taken := make(chan struct{}, slots)
	var running sync.WaitGroup
	for i := range count {
		taken <- struct{}{}
		running.Go(func() {
			release := sync.OnceFunc(func() { <-taken })
			defer release()
			defer time.AfterFunc(lease, release).Stop()
			task(i)
		})
	}
	running.Wait()
}

// AtMost runs count tasks in order, never more than limit at once, and waits for them.
// It starts none after the context has ended. It returns the first error of a task, or else the context's.
func AtMost(ctx context.Context, limit, count int, task func(i int) error) error {
	var running errgroup.Group
	running.SetLimit(limit)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		running.Go(func() error { return task(i) })
	}
	return cmp.Or(running.Wait(), context.Cause(ctx))
}
