package apply

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// tick is the shortest time between two calls of OnWait, and between two reads of an object that is polled.
	tick = 50 * time.Millisecond
	// heartbeat is the longest such time.
	heartbeat = time.Second
	// failureGrace is how long an object must say that it has failed. A controller may
	// report a new generation a moment before it clears an old failure.
	failureGrace = 250 * time.Millisecond
)

func pauses() wait.DelayFunc {
	return wait.Backoff{Duration: tick, Factor: 1.3, Cap: heartbeat, Steps: math.MaxInt}.DelayFunc()
}

// poll calls try until it is done, and returns the reason that it last gave if time runs out.
func poll(ctx context.Context, limit time.Duration, try func(context.Context) (done bool, _ error)) error {
	ctx, cancel := transport.WithDeadline(ctx, limit)
	defer cancel()
	var reason error
	err := pauses().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		done, latest := try(ctx)
		if done || reason == nil || ctx.Err() == nil { // a request that was cut off says nothing of the object
			reason = latest
		}
		return done, nil
	})
	switch {
	case err == nil:
		return reason
	case reason == nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), reason)
}

// awaited is an object that is not ready yet, or not gone yet.
type awaited struct {
	change *Change
	// check reads the object, and returns why the wait must go on, or nil.
	check func(context.Context) error
	// watch, if set, passes that reason to tell after each change, until tell returns false.
	// If watch returns sooner, the object is polled.
	watch func(ctx context.Context, tell func(reason error) bool)

	// reason is the latest result of check or watch. hopelessSince is when the object began to report a final failure.
	reason        error
	hopelessSince time.Time
	// isHeard is set once the wait itself has looked at the object.
	isHeard bool
}

func (a *awaited) hasFailed() bool {
	return !a.hopelessSince.IsZero() && time.Since(a.hopelessSince) >= failureGrace
}

// note stores a reason, and reports whether it differs from the last one.
func (a *awaited) note(reason error) bool {
	switch {
	case !ready.IsHopeless(reason):
		a.hopelessSince = time.Time{}
	case a.hopelessSince.IsZero():
		a.hopelessSince = time.Now()
	}
	isNew := reason == nil || reason.Error() != a.reason.Error()
	a.reason = reason
	return isNew
}

// news is what one object's goroutine tells the wait.
type news struct {
	about  *awaited
	reason error
}

// follow sends each reason to the wait, until one is nil or the context ends. The slots limit concurrent reads.
func (a *awaited) follow(ctx context.Context, slots chan struct{}, to chan<- news) {
	isOver := false
	tell := func(reason error) bool {
		if ctx.Err() == nil { // a request that was cut off says nothing of the object
			select {
			case to <- news{a, reason}:
			case <-ctx.Done():
			}
		}
		isOver = reason == nil || ctx.Err() != nil
		return !isOver
	}
	if a.watch != nil {
		a.watch(ctx, tell)
	}
	for next := pauses(); !isOver && ctx.Err() == nil; {
		slots <- struct{}{}
		reason := a.check(ctx)
		<-slots
		if tell(reason) {
			_ = transport.Sleep(ctx, next()) // the loop looks at its context
		}
	}
}

// await follows the objects until none is left, one has failed, or the run's time for waiting is used up.
// It sets the error of each object that is left.
func (r *run) await(ctx context.Context, pending []*awaited, state string) error {
	if len(pending) == 0 {
		return nil
	}
	started := time.Now()
	defer func() { r.waited += time.Since(started) }()
	pending = r.followAll(ctx, slices.Clone(pending), state)
	if len(pending) == 0 {
		return nil
	}
	failure := &WaitError{cause: context.Cause(ctx)}
	if slices.ContainsFunc(pending, (*awaited).hasFailed) {
		pending, failure.cause = slices.DeleteFunc(pending, func(a *awaited) bool { return !a.hasFailed() }), nil
	} else if failure.cause == nil {
		failure.cause = cause.Reword(context.DeadlineExceeded, fmt.Sprintf("timed out after %s", r.WaitTimeout))
	}
	failure.Changes = changesOf(pending, state)
	for i, a := range pending {
		a.change.Err = failure.Changes[i].Err
	}
	return failure
}

// followAll returns the objects that are left. No goroutine outlives it.
func (r *run) followAll(ctx context.Context, pending []*awaited, state string) []*awaited {
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, stop := transport.WithDeadline(ctx, r.WaitTimeout-r.waited)
	defer stop()
	slots, incoming := make(chan struct{}, r.Parallelism), make(chan news)
	for _, a := range pending {
		a.note(a.reason)
		followers.Go(func() { a.follow(ctx, slots, incoming) })
	}
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for isNew, shownAt := true, time.Now(); ; {
		select {
		case <-ctx.Done():
			return slices.DeleteFunc(pending, (*awaited).isDone)
		case n := <-incoming:
			isNew, n.about.isHeard = n.about.note(n.reason) || isNew, true
			if n.reason != nil {
				continue
			}
		case <-ticks.C:
		}
		pending = slices.DeleteFunc(pending, (*awaited).isDone)
		areHeard := !slices.ContainsFunc(pending, func(a *awaited) bool { return !a.isHeard })
		isDue := isNew && areHeard && time.Since(shownAt) >= tick || time.Since(shownAt) >= heartbeat
		if r.OnWait != nil && (isDue || len(pending) == 0) {
			r.OnWait(changesOf(pending, state))
			isNew, shownAt = false, time.Now()
		}
		if len(pending) == 0 || slices.ContainsFunc(pending, (*awaited).hasFailed) {
			return pending
		}
	}
}

func (a *awaited) isDone() bool {
	return a.reason == nil
}

func changesOf(pending []*awaited, state string) []Change {
	changes := make([]Change, len(pending))
	for i, a := range pending {
		changes[i] = *a.change
		changes[i].Err = fmt.Errorf("%s: %w", state, a.reason)
	}
	return changes
}
