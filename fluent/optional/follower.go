package optional

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/internal/guard"
)

// provenAfter is how long a run that follows a failure must last to count as running.
const provenAfter = 3 * time.Second

// follower runs one optional controller or watch, again and again.
type follower struct {
	name     string
	noun     string // for the log
	parent   manager.Manager
	cache    *kindCache
	log      logr.Logger
	versions []*version
	status   atomic.Pointer[Status]
}

type version struct {
	setup func(manager.Manager) error
	named []*kind
	// learned are the other kinds that its runs have failed for.
	learned []*kind
}

func newFollower(m manager.Manager, noun, name string, versions []Version) (*follower, error) {
	c, err := cacheOf(m)
	if err != nil {
		return nil, err
	}
	incomplete := func(v Version) bool { return v.Setup == nil || len(v.Objects) == 0 || slices.Contains(v.Objects, nil) }
	if name == "" || len(versions) == 0 || slices.ContainsFunc(versions, incomplete) {
		return nil, errors.New("it needs a name, a set-up function, and an object of each kind that it waits for")
	}
	f := &follower{name: name, noun: noun, parent: m, cache: c, log: c.log.WithValues(noun, name)}
	for _, v := range versions {
		ours := &version{setup: v.Setup}
		for _, object := range v.Objects {
			k, err := c.kindOf(object)
			if err != nil {
				return nil, err
			}
			k.optional.Store(true)
			k.track()
			ours.named = append(ours.named, k)
		}
		f.versions = append(f.versions, ours)
	}
	f.status.Store(&Status{Name: name, State: Waiting, Since: time.Now()})
	return f, nil
}

// NeedLeaderElection is false, so that a replica that does not lead has its indexes and its status. The run's controllers wait.
func (f *follower) NeedLeaderElection() bool {
	return false
}

// outlook is what the trackers say about a follower, at one moment.
type outlook struct {
	version *version
	// terms has one for each kind, if all are usable.
	terms map[*kind]context.Context
	// err is why they are not or, if they are, why they may soon not be.
	err      error
	verdicts []*track.Verdict
}

func (f *follower) look() (o outlook) {
	var firstAbsence error
	for _, v := range f.versions {
		o.version, o.terms, o.err = v, map[*kind]context.Context{}, nil
		absent, usable := false, true
		for _, k := range slices.Concat(v.named, v.learned) {
			verdict := k.track().Verdict()
			o.verdicts, o.terms[k] = append(o.verdicts, verdict), verdict.Term
			if verdict.Err != nil && (o.err == nil || usable && verdict.Term == nil) {
				o.err = &UnusableError{Kind: k.gvk, Err: verdict.Err}
			}
			usable = usable && verdict.Term != nil
			absent = absent || verdict.Term == nil && meta.IsNoMatchError(verdict.Err) && slices.Contains(v.named, k)
		}
		if !usable {
			o.terms = nil
		}
		if !absent {
			return o
		}
		firstAbsence = cmp.Or(firstAbsence, o.err)
	}
	o.version, o.err = nil, firstAbsence
	return o
}

// await returns when a verdict is replaced, or when any of the others fires.
func (o outlook) await(others ...<-chan struct{}) {
	for _, verdict := range o.verdicts {
		others = append(others, verdict.Replaced())
	}
	cases := make([]reflect.SelectCase, len(others))
	for i, channel := range others {
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
	}
	reflect.Select(cases)
}

// Start blocks until the context ends. It never fails, so the manager never notices.
func (f *follower) Start(ctx context.Context) error {
	defer f.report(Stopped, nil, nil)
	for retry := (track.Retry{}); ctx.Err() == nil; {
		o := f.look()
		if o.terms == nil {
			f.report(Waiting, o.version, o.err)
			o.await(ctx.Done())
			continue
		}
		began, err := time.Now(), f.runOnce(ctx, o)
		if ctx.Err() != nil || errors.Is(err, errTakenOver) {
			continue
		}
		if unusable, ok := errors.AsType[*UnusableError](err); ok {
			f.learn(o.version, unusable.Kind)
		}
		if now := f.look(); now.terms != nil &&
			maps.Equal(now.terms, o.terms) { // so it is no news about an API that ended it
			f.report(Failed, o.version, err)
			retry.Pause(ctx, time.Since(began))
		}
	}
	return nil
}

func (f *follower) learn(v *version, gvk schema.GroupVersionKind) {
	f.cache.mutex.RLock()
	defer f.cache.mutex.RUnlock()
	if k := f.cache.kinds[gvk]; k != nil && !slices.Contains(slices.Concat(v.named, v.learned), k) {
		v.learned = append(v.learned, k)
	}
}

var errTakenOver = errors.New("another version has taken over")

// runOnce sets the controller up, and keeps the status current until the run ends.
func (f *follower) runOnce(ctx context.Context, start outlook) error {
	r := newRun(ctx, f.parent, f.cache)
	for k, term := range start.terms {
		r.dependOn(term, k)
	}
	if _, err := guard.Call(func() (struct{}, error) { return struct{}{}, start.version.setup(r) }); err != nil {
		r.end(fmt.Errorf("the set-up function failed: %w", err))
		return r.finish()
	}
	close(r.ready)

	r.mutex.Lock()
	needsLeader := r.needsLeader
	r.mutex.Unlock()
	proving, stop := context.WithTimeout(r.ctx, provenAfter)
	defer stop()
	for r.ctx.Err() == nil {
		o, wakers := f.look(), []<-chan struct{}{r.ctx.Done()}
		switch {
		case o.terms == nil && o.version == start.version: // a term has ended, and the run is about to
		case o.version != start.version && o.version != nil:
			r.end(errTakenOver)
		case needsLeader && !isClosed(f.parent.Elected()):
			f.report(Standby, start.version, o.err)
			wakers = append(wakers, f.parent.Elected())
		case f.status.Load().State == Failed && proving.Err() == nil:
			wakers = append(wakers, proving.Done())
		case o.terms == nil:
		case o.err != nil:
			f.report(Degraded, start.version, o.err)
		default:
			f.report(Running, start.version, nil)
		}
		o.await(wakers...)
	}
	return r.finish()
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
