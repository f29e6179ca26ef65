package optional

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/fluent/optional/internal/kindcache"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/lifecycle"
	"github.com/kubefluent/kubefluent/internal/text"
)

// controller is an optional controller or watch. It gathers the facts for [lifecycle.Next], and does what that says.
type controller struct {
	name   string
	noun   string // for the log
	parent manager.Manager
	cache  *managerCache
	log    logr.Logger
	// setups and kinds have one element for each version.
	setups []func(manager.Manager) error
	kinds  [][]lifecycle.Kind
	status atomic.Pointer[Status]
	// runChanged has an element when the facts of the run have changed.
	runChanged chan struct{}
}

func newController(m manager.Manager, noun, name string, versions []Version) (*controller, error) {
	cache, err := cacheOf(m)
	if err != nil {
		return nil, err
	}
	incomplete := func(v Version) bool { return v.Setup == nil || len(v.Objects) == 0 || slices.Contains(v.Objects, nil) }
	if name == "" || len(versions) == 0 || slices.ContainsFunc(versions, incomplete) {
		return nil, errors.New("it needs a name, a set-up function, and an object of each kind that it waits for")
	}
	c := &controller{name: name, noun: noun, parent: m, cache: cache, runChanged: make(chan struct{}, 1)}
	c.log = cache.log.WithValues(noun, name)
	for _, v := range versions {
		var kinds []lifecycle.Kind
		for _, object := range v.Objects {
			k, err := cache.Kind(object)
			if err != nil {
				return nil, err
			}
			k.MakeOptional()
			kinds = append(kinds, k.GVK)
		}
		c.setups, c.kinds = append(c.setups, v.Setup), append(c.kinds, kinds)
	}
	c.status.Store(&Status{Name: name, State: Waiting, Since: time.Now()})
	return c, nil
}

// NeedLeaderElection is false, so that a replica that does not lead has its indexes and its status.
// What a run adds to its manager still waits for the election.
func (c *controller) NeedLeaderElection() bool {
	return false
}

// Start blocks until the context ends. It never fails, so the manager never notices a failure.
func (c *controller) Start(ctx context.Context) error {
	var current *run
	var earlier []*run // these have ended, and still hold their informers
	release := func() {
		for _, r := range earlier {
			r.releaseKinds()
		}
		earlier = nil
	}
	for state := lifecycle.New(c.kinds); ctx.Err() == nil; {
		changed, facts := c.cache.Changed(), c.facts(current)
		if facts.Run.Ended && !slices.Contains(earlier, current) {
			earlier = append(earlier, current)
		}
		var actions lifecycle.Actions
		state, actions = lifecycle.Next(state, facts)
		c.report(state.Status)
		if actions.Release {
			release()
		}
		if actions.Stop != nil {
			c.log.V(1).Info("the run of the optional "+c.noun+" ends", "detail", text.Line(actions.Stop.Error()))
			current.end(actions.Stop)
		}
		if actions.Start {
			current = c.startRun(ctx, actions.Version, facts)
			continue
		}
		c.await(ctx, changed, facts, actions.WakeAt)
	}
	if current != nil {
		<-current.ended
		earlier = append(earlier, current)
	}
	release()
	c.report(lifecycle.Status{Phase: lifecycle.Phase(Stopped)})
	return nil
}

func (c *controller) facts(current *run) lifecycle.Facts {
	facts := lifecycle.Facts{Now: time.Now(), Kinds: map[lifecycle.Kind]lifecycle.KindFacts{}}
	select {
	case <-c.parent.Elected():
		facts.Elected = true
	default:
	}
	if current != nil {
		facts.Run = current.snapshot()
	}
	kinds := slices.Concat(c.kinds...)
	kinds = slices.AppendSeq(kinds, maps.Keys(facts.Run.Watched))
	kinds = slices.AppendSeq(kinds, maps.Keys(facts.Run.Asked))
	for _, kind := range kinds {
		facts.Kinds[kind] = factsOf(c.cache.KindFor(kind))
	}
	return facts
}

func factsOf(k *kindcache.Kind) lifecycle.KindFacts {
	state := k.State()
	return lifecycle.KindFacts{Usable: state.Usable, Epoch: state.Epoch, Err: state.Err}
}

// await returns when a fact may have changed.
func (c *controller) await(ctx, changed context.Context, facts lifecycle.Facts, wakeAt time.Time) {
	var due <-chan time.Time
	if !wakeAt.IsZero() {
		due = time.After(time.Until(wakeAt))
	}
	var elected <-chan struct{}
	if !facts.Elected {
		elected = c.parent.Elected()
	}
	select {
	case <-ctx.Done():
	case <-changed.Done():
	case <-c.runChanged:
	case <-elected:
	case <-due:
	}
}
