// Package track follows whether one API is usable, and decides when what depends on it must stop.
//
// A single check proves little. Replicas of a server disagree for some seconds
// after a CRD changes, backends restart, and the server itself may be away.
package track

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// absentFor is how long a resource must stay absent to count as removed.
	absentFor = 3 * time.Second
	// DefaultGrace is how long an API may fail before what depends on it stops.
	DefaultGrace = 30 * time.Second
	// recheckEach is how often a group checks one of its usable resources that may have a webhook.
	// Nothing else tells of a webhook that dies while no object changes.
	recheckEach = time.Minute
)

// Group is the trackers of one cluster.
type Group struct {
	Cluster *discovery.Cluster
	// Grace is [DefaultGrace] if it is zero.
	Grace time.Duration

	rechecking atomic.Int64
}

// Verdict is what a tracker has concluded. It never changes.
type Verdict struct {
	// Term lasts while the resource counts as usable, and its cause says why it ended. It is nil between terms.
	Term     context.Context
	Resource discovery.Resource
	// Err is why the resource is not usable or, within a term, why it may soon not be. Before the first check there is neither.
	Err error

	replaced chan struct{}
}

// Replaced is closed when there is a newer verdict.
func (v *Verdict) Replaced() <-chan struct{} {
	return v.replaced
}

// Await returns when there is a newer verdict, or when the context ends.
func (v *Verdict) Await(ctx context.Context) {
	select {
	case <-v.replaced:
	case <-ctx.Done():
	}
}

// Tracker follows one resource.
type Tracker struct {
	group  *Group
	groups []string
	find   func(*discovery.Catalog) (discovery.Resource, error)
	check  func(context.Context) (discovery.Resource, error)

	verdict atomic.Pointer[Verdict]
	wake    chan struct{}

	// These belong to Run.
	endTerm                   context.CancelCauseFunc
	failingSince, absentSince time.Time
}

// New returns a tracker for a resource in some API groups. Find looks it up with no request, and check asks the server.
func New(
	group *Group,
	groups []string,
	find func(*discovery.Catalog) (discovery.Resource, error),
	check func(context.Context) (discovery.Resource, error),
) *Tracker {
	t := &Tracker{
		group:   group,
		groups:  groups,
		find:    find,
		check:   check,
		wake:    make(chan struct{}, 1),
		endTerm: func(error) {},
	}
	t.verdict.Store(&Verdict{replaced: make(chan struct{})})
	return t
}

// Verdict returns the latest. Its term had not ended when it was returned.
func (t *Tracker) Verdict() *Verdict {
	v := t.verdict.Load()
	if v.Term != nil && v.Term.Err() != nil { // the next is on its way, or the tracker has stopped
		return &Verdict{Err: context.Cause(v.Term), replaced: v.replaced}
	}
	return v
}

// Wake asks for a check soon, because something has shown that the verdict may be wrong.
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
	changes, seen := t.group.Cluster.Changes(ctx, t.groups...), t.inCatalog()
	follower.Go(func() {
		for range changes {
			if now := t.inCatalog(); now != seen {
				seen = now
				t.Wake()
			}
		}
	})
	for retry := (Retry{}); ; {
		resource, err := t.check(ctx)
		if ctx.Err() != nil {
			return
		}
		t.conclude(ctx, resource, err)
		t.rest(ctx, &retry, err)
	}
}

// inCatalog sums up what the catalog says of the resource.
func (t *Tracker) inCatalog() string {
	resource, err := t.find(t.group.Cluster.Catalog())
	return fmt.Sprint(resource.String(), resource.Namespaced, resource.Stale, ReasonOf(err))
}

func (t *Tracker) conclude(ctx context.Context, resource discovery.Resource, err error) {
	last := t.verdict.Load()
	next := &Verdict{Term: last.Term, Resource: last.Resource, Err: err, replaced: make(chan struct{})}
	failing, absent := lasted(
		&t.failingSince,
		err != nil && !isServerAway(err),
	), lasted(
		&t.absentSince,
		meta.IsNoMatchError(err),
	)
	switch {
	case err == nil && last.Term != nil && resource.String() == last.Resource.String() && resource.Namespaced == last.Resource.Namespaced:
	case err == nil:
		t.endTerm(fmt.Errorf("%s has taken over", resource))
		next.Resource = resource
		next.Term, t.endTerm = context.WithCancelCause(ctx)
	case absent >= absentFor, failing >= t.grace():
		t.endTerm(err)
		next.Term = nil
	case last.Term == nil && last.Err != nil && isServerAway(err):
		return // the last reason is still the best
	}
	t.verdict.Store(next)
	close(last.replaced)
}

// lasted returns how long a condition has held without a break.
func lasted(since *time.Time, holds bool) time.Duration {
	switch {
	case !holds:
		*since = time.Time{}
		return 0
	case since.IsZero():
		*since = time.Now()
	}
	return time.Since(*since)
}

func (t *Tracker) grace() time.Duration {
	return cmp.Or(t.group.Grace, DefaultGrace)
}

// rest returns when the next check is due. What is usable or absent needs none until something changes.
func (t *Tracker) rest(ctx context.Context, retry *Retry, failure error) {
	var due <-chan time.Time
	switch verdict := t.Verdict(); {
	case failure == nil:
		if *retry = (Retry{}); !skew.IsBuiltIn(verdict.Resource.Group) &&
			len(OtherVersions(t.group.Cluster.Catalog(), verdict.Resource)) > 0 {
			defer t.group.rechecking.Add(-1)
			due = time.After(wait.Jitter(recheckEach*time.Duration(t.group.rechecking.Add(1)), 0.2))
		}
	case meta.IsNoMatchError(failure) && verdict.Term == nil:
		*retry = Retry{}
	case meta.IsNoMatchError(failure):
		due = time.After(absentFor / 3)
	case verdict.Term != nil && !isServerAway(failure):
		due = time.After(min(retry.next(), t.grace()-time.Since(t.failingSince)))
	default:
		due = time.After(retry.next())
	}
	select {
	case <-ctx.Done():
	case <-due:
	case <-t.wake:
		_ = transport.Sleep(ctx, firstPause) // a failure comes with others, and a new CRD takes a moment
	}
}

// OtherVersions returns the same resource at the other versions of its group.
func OtherVersions(catalog *discovery.Catalog, r discovery.Resource) []discovery.Resource {
	return slices.DeleteFunc(catalog.Resources(), func(other discovery.Resource) bool {
		return other.Group != r.Group || other.Name != r.Name || other.Version == r.Version
	})
}

// Within returns a context that ends with either of two, and has the cause of the first to end.
func Within(ctx, term context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(term, func() { cancel(context.Cause(term)) })
	if term.Err() != nil {
		cancel(context.Cause(term))
	}
	return ctx, func() { stop(); cancel(nil) }
}
