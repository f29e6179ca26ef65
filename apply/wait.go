package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// poll calls try until it is done, and returns the reason that it last gave if time runs out.
// Waiting polls, so that it needs no right beyond those of the apply.
func poll(ctx context.Context, limit time.Duration, try func(context.Context) (done bool, _ error)) error {
	ctx, cancel := transport.WithDeadline(ctx, limit)
	defer cancel()
	var reason error
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.3, Cap: time.Second, Steps: math.MaxInt}
	err := pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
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

// awaited is an object that is not yet as it should be.
type awaited struct {
	change *Change
	check  func(context.Context) error
	// reason is what check last said, and earlier what it said before that.
	reason, earlier error
}

// hasFailed needs two checks that agree, since a controller may report a new generation a moment before it clears an old failure.
func (a *awaited) hasFailed() bool {
	return isHopeless(a.reason) && isHopeless(a.earlier)
}

// awaitReady waits for every object of the input.
func (r *run) awaitReady(ctx context.Context) error {
	var pending []*awaited
	for _, it := range r.items {
		if it.applied == nil { // it is in the input twice
			continue
		}
		if reason := r.whyNotReady(ctx, it.applied); reason != nil {
			pending = append(
				pending,
				&awaited{change: &it.Change, reason: reason, check: func(ctx context.Context) error {
					current, err := r.objectsOf(it).Get(ctx, it.Name, quiet())
					switch {
					case apierrors.IsNotFound(err):
						return hopelessError{errors.New("it was deleted before it was seen ready")}
					case err != nil:
						return err
					}
					return r.whyNotReady(ctx, current)
				}},
			)
		}
	}
	return r.await(ctx, pending, "not ready")
}

// awaitGone waits for what was pruned.
func (p *pruner) awaitGone(ctx context.Context) error {
	uids := map[identity]types.UID{}
	for _, l := range p.deleted {
		uids[l.identity()] = l.seen.UID
	}
	var pending []*awaited
	for i, change := range p.pruned {
		if uid, isDeleted := uids[change.identity()]; isDeleted {
			pending = append(
				pending,
				&awaited{
					change: &p.pruned[i],
					reason: errors.New("it is being deleted"),
					check: func(ctx context.Context) error {
						return whyNotGone(
							ctx,
							p.client.Kind(change.kind()).Namespace(change.Namespace),
							change.Name,
							uid,
						)
					},
				},
			)
		}
	}
	return p.await(ctx, pending, "not gone")
}

func whyNotGone(ctx context.Context, in objects, name string, uid types.UID) error {
	current, err := fluent.As[metav1.PartialObjectMetadata](in).Get(ctx, name, quiet())
	switch {
	case apierrors.IsNotFound(err), errors.As(err, new(*discovery.NotServedError)), err == nil && current.UID != uid:
		return nil
	case err != nil:
		return err
	}
	return errors.New(whyTerminating(current))
}

// await checks the objects until none is left, one has failed, or the run's time for waiting is used up.
func (r *run) await(ctx context.Context, pending []*awaited, state string) error {
	if len(pending) == 0 {
		return nil
	}
	started := time.Now()
	defer func() { r.waited += time.Since(started) }()
	timedOut := poll(ctx, r.WaitTimeout-r.waited, func(ctx context.Context) (bool, error) {
		r.check(ctx, pending)
		if pending = slices.DeleteFunc(pending, func(a *awaited) bool { return a.reason == nil }); r.OnWait != nil {
			r.OnWait(changesOf(pending, state))
		}
		return len(pending) == 0 || slices.ContainsFunc(pending, (*awaited).hasFailed), nil
	})
	if len(pending) == 0 {
		return nil
	}
	failure := &WaitError{}
	if timedOut == nil {
		pending = slices.DeleteFunc(pending, func(a *awaited) bool { return !a.hasFailed() })
	} else if failure.cause = context.Cause(ctx); failure.cause == nil {
		failure.cause = &rewordedError{context.DeadlineExceeded, fmt.Sprintf("timed out after %s", r.WaitTimeout)}
	}
	failure.Changes = changesOf(pending, state)
	for i, a := range pending {
		a.change.Err = failure.Changes[i].Err
	}
	return failure
}

func (r *run) check(ctx context.Context, pending []*awaited) {
	var workers errgroup.Group
	workers.SetLimit(r.Parallelism)
	for _, a := range pending {
		workers.Go(func() error {
			if reason := a.check(ctx); reason == nil || ctx.Err() == nil {
				a.reason, a.earlier = reason, a.reason
			}
			return nil
		})
	}
	_ = workers.Wait() // they return no errors
}

func changesOf(pending []*awaited, state string) []Change {
	changes := make([]Change, len(pending))
	for i, a := range pending {
		changes[i] = *a.change
		changes[i].Err = fmt.Errorf("%s: %w", state, a.reason)
	}
	return changes
}
