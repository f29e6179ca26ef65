package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/parallel"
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
	return ready.IsHopeless(a.reason) && ready.IsHopeless(a.earlier)
}

// awaitReady waits for every object of the input, if the run waits.
func (r *run) awaitReady(ctx context.Context) error {
	if !r.waits() {
		return nil
	}
	var pending []*awaited
	for _, it := range r.sendable() {
		judge := func(ctx context.Context, object *unstructured.Unstructured) error {
			return ready.WhyNot(object, func() (fields.Shape, error) { return r.retryShapeOf(ctx, it.kind()) })
		}
		check := func(ctx context.Context) error {
			current, err := getIfExists(ctx, r.objectsOf(it), it.Name, quiet())
			switch {
			case err != nil:
				return err
			case current == nil:
				return ready.Hopeless(errors.New("it was deleted before it was seen ready"))
			}
			return judge(ctx, current)
		}
		if reason := judge(ctx, it.live); reason != nil {
			pending = append(pending, &awaited{change: &it.Change, reason: reason, check: check})
		}
	}
	return r.await(ctx, pending, "not ready")
}

// awaitGone waits for what was pruned, if the run waits. The parent goes on recording what has not gone.
func (p *pruner) awaitGone(ctx context.Context) error {
	if !p.waits() {
		return nil
	}
	var pending []*awaited
	for _, d := range p.deleted {
		check := func(ctx context.Context) error {
			return whyNotGone(
				ctx,
				p.client.Kind(d.object.Kind()).Namespace(d.change.Namespace),
				d.change.Name,
				d.object.GetUID(),
			)
		}
		pending = append(pending, &awaited{change: d.change, reason: errors.New("it is being deleted"), check: check})
	}
	err := p.await(ctx, pending, "not gone")
	for _, d := range p.deleted {
		if d.change.Err != nil {
			p.sweep.Lingers(d.object)
		}
	}
	return err
}

func whyNotGone(ctx context.Context, in objects, name string, uid types.UID) error {
	current, err := metadataOf(in).Get(ctx, name, quiet())
	switch {
	case apierrors.IsNotFound(err), isNotServed(err), err == nil && current.UID != uid:
		return nil
	case err != nil:
		return err
	}
	return ready.WhyTerminating(current)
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
		failure.cause = cause.Reword(context.DeadlineExceeded, fmt.Sprintf("timed out after %s", r.WaitTimeout))
	}
	failure.Changes = changesOf(pending, state)
	for i, a := range pending {
		a.change.Err = failure.Changes[i].Err
	}
	return failure
}

func (r *run) check(ctx context.Context, pending []*awaited) {
	_ = parallel.AtMost(ctx, r.Parallelism, len(pending), func(i int) error { // the caller looks at its context
		if reason := pending[i].check(ctx); reason == nil || ctx.Err() == nil {
			pending[i].reason, pending[i].earlier = reason, pending[i].reason
		}
		return nil
	})
}

func changesOf(pending []*awaited, state string) []Change {
	changes := make([]Change, len(pending))
	for i, a := range pending {
		changes[i] = *a.change
		changes[i].Err = fmt.Errorf("%s: %w", state, a.reason)
	}
	return changes
}
