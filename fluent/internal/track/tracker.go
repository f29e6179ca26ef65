package track

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// recheckEach is how often a group checks one of its usable resources that may have a conversion webhook.
	// Nothing else tells of a webhook that dies while no object changes.
	recheckEach = time.Minute
	// unwatchedEach is how often a usable resource is checked if no watch would tell of its failure.
	unwatchedEach = 30 * time.Second
	// lookEach is how often a tracker looks at the catalog although no change was announced. That sends no request.
	lookEach = 2 * time.Second
)

// Group is the trackers of one cluster.
type Group struct {
	Cluster *discovery.Cluster
	// Grace is how long an API may fail before it stops being usable.
	Grace time.Duration

	rechecking atomic.Int64
}

// Subject is what a tracker follows.
type Subject struct {
	// Groups are the API groups that the resource can be in. If there are none, it can be in any.
	Groups []string
	// Find looks the resource up, with no request.
	Find func(*discovery.Catalog) (discovery.Resource, error)
	// Check asks the server. Two calls never overlap.
	Check func(context.Context) Check
	// Checked is called with the state after each check.
	Checked func(State)
	// IsUnwatched reports whether the state matters although nothing watches the resource. It may be nil.
	IsUnwatched func() bool
}

// Tracker follows one resource: it runs the checks that [Next] asks for.
type Tracker struct {
	group   *Group
	subject Subject
	state   atomic.Pointer[State]
	wake    chan struct{}
	// turn is held during a check. It is a channel so that a caller can stop waiting.
	turn chan struct{}
}

// New returns a tracker that has not checked yet.
func New(group *Group, subject Subject) *Tracker {
	t := &Tracker{group: group, subject: subject, wake: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	t.state.Store(&State{})
	return t
}

// State returns the state after the latest check.
func (t *Tracker) State() State {
	return *t.state.Load()
}

// CheckOnce makes sure that there has been a check, also if the tracker does not run. Its only error is the context's.
func (t *Tracker) CheckOnce(ctx context.Context) error {
	if t.State().Checked() {
		return nil
	}
	return t.inTurn(ctx, func() {
		if !t.State().Checked() {
			t.check(ctx)
		}
	})
}

// Wake asks for a check soon, because something has shown that the state may be wrong.
func (t *Tracker) Wake() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Run checks whenever there is cause to, until the context ends.
func (t *Tracker) Run(ctx context.Context) {
	var follower sync.WaitGroup
	defer follower.Wait()
	var announced Signal
	changes := t.group.Cluster.Changes(ctx, t.subject.Groups...)
	follower.Go(func() {
		for range changes {
			announced.Fire()
		}
	})
	for {
		var check Check
		var checkAfter time.Duration
		seen := t.inCatalog()
		if t.inTurn(ctx, func() { check, checkAfter = t.check(ctx) }) != nil {
			return
		}
		if meta.IsNoMatchError(check.Err) { // the catalog may have changed twice during the check
			seen = summary(discovery.Resource{}, check.Err)
		}
		t.rest(ctx, &announced, seen, checkAfter)
	}
}

func (t *Tracker) inTurn(ctx context.Context, task func()) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
		task()
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (t *Tracker) check(ctx context.Context) (_ Check, checkAfter time.Duration) {
	check := t.subject.Check(ctx)
	if ctx.Err() != nil { // then the result says nothing about the resource
		return check, 0
	}
	next, checkAfter := Next(t.State(), check, time.Now(), t.group.Grace)
	t.state.Store(&next)
	t.subject.Checked(next)
	return check, checkAfter
}

// rest returns when the next check is due: after a time, on a call of Wake, or when the catalog differs from seen.
func (t *Tracker) rest(ctx context.Context, announced *Signal, seen string, checkAfter time.Duration) {
	if state := t.State(); checkAfter == 0 && state.Usable && t.mayConvert(state.Resource) {
		defer t.group.rechecking.Add(-1)
		checkAfter = recheckEach * time.Duration(t.group.rechecking.Add(1))
	}
	var due <-chan time.Time
	if checkAfter > 0 {
		due = time.After(Jitter(checkAfter))
	}
	looks := time.NewTicker(lookEach)
	defer looks.Stop()
	for began, woken := time.Now(), false; !woken; {
		changed := announced.Next()
		if t.inCatalog() != seen || time.Since(began) >= unwatchedEach && t.isUnwatched() {
			break
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
			return
		case <-t.wake:
			woken = true
		case <-changed.Done():
		case <-looks.C:
		}
	}
	_ = transport.Sleep(ctx, FirstPause) // a failure comes with others, and a new CRD takes a moment
}

func (t *Tracker) isUnwatched() bool {
	return t.subject.IsUnwatched != nil && t.State().Usable && t.subject.IsUnwatched()
}

func (t *Tracker) inCatalog() string {
	return summary(t.subject.Find(t.group.Cluster.Catalog()))
}

// summary holds all that a catalog says of a resource and that a check depends on.
func summary(resource discovery.Resource, err error) string {
	if err != nil {
		return ReasonOf(err)
	}
	return fmt.Sprint(resource.String(), resource.Namespaced, resource.Stale)
}

func (t *Tracker) mayConvert(r discovery.Resource) bool {
	return !skew.IsBuiltIn(r.Group) && len(OtherVersions(t.group.Cluster.Catalog(), r)) > 0
}

// OtherVersions returns the same resource at the other versions of its group.
func OtherVersions(catalog *discovery.Catalog, r discovery.Resource) []discovery.Resource {
	return slices.DeleteFunc(catalog.Resources(), func(other discovery.Resource) bool {
		return other.Group != r.Group || other.Name != r.Name || other.Version == r.Version
	})
}
