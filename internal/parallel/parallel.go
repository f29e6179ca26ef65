// Package parallel runs requests of which any may hang.
package parallel

import (
	"sync"
	"time"
)

const (
	slots = 16
	// lease is how long one task may keep others waiting.
	lease = time.Second
)

// Each runs count tasks, a bounded number at a time, and waits for them. A slow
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
