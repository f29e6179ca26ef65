package optional

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/fluent/optional/internal/kindcache"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/lifecycle"
	"github.com/kubefluent/kubefluent/internal/guard"
)

// run is the manager that a set-up function gets. What is added to it lasts until the run ends.
type run struct {
	manager.Manager
	controller *controller
	cache      *runCache
	ctx        context.Context
	end        context.CancelCauseFunc

	isSetUp chan struct{} // closed when the set-up function has succeeded
	ended   chan struct{} // closed when all of the run has stopped
	tasks   sync.WaitGroup

	mutex    sync.Mutex
	facts    lifecycle.RunFacts
	isEnding bool
	cleanUps []func()
	// holds has the release function of each kind whose informers the run keeps. It is nil once they are released.
	holds map[*kindcache.Kind]func()
}

// startRun sets a version of the controller up, and runs it in the background.
func (c *controller) startRun(ctx context.Context, version int, facts lifecycle.Facts) *run {
	r := &run{
		Manager:    c.parent,
		controller: c,
		isSetUp:    make(chan struct{}),
		ended:      make(chan struct{}),
		holds:      map[*kindcache.Kind]func(){},
	}
	r.facts.Watched, r.facts.Asked = map[lifecycle.Kind]int{}, map[lifecycle.Kind]lifecycle.Answer{}
	r.cache = &runCache{managerCache: c.cache, run: r}
	r.ctx, r.end = context.WithCancelCause(ctx)
	for _, kind := range c.kinds[version] {
		r.noteWatch(c.cache.KindFor(kind), facts.Kinds[kind].Epoch)
	}
	go func() {
		if _, err := guard.Call(func() (struct{}, error) { return struct{}{}, c.setups[version](r) }); err != nil {
			r.end(fmt.Errorf("the set-up function failed: %w", err))
		} else {
			close(r.isSetUp)
			r.update(func() { r.facts.IsSetUp = true })
		}
		r.finish()
	}()
	return r
}

// finish waits for the end of the run, and cleans up after it.
func (r *run) finish() {
	<-r.ctx.Done()
	r.mutex.Lock()
	r.isEnding = true
	cleanUps := r.cleanUps
	r.mutex.Unlock()
	r.tasks.Wait()
	for _, cleanUp := range slices.Backward(cleanUps) {
		cleanUp()
	}
	r.update(func() { r.facts.Ended, r.facts.Err = true, context.Cause(r.ctx) })
	close(r.ended)
}

func (r *run) atEnd(cleanUp func()) {
	r.mutex.Lock()
	isEnding := r.isEnding
	r.cleanUps = append(r.cleanUps, cleanUp)
	r.mutex.Unlock()
	if isEnding { // a source can be late
		cleanUp()
	}
}

// update changes the facts of the run, and tells its controller.
func (r *run) update(change func()) {
	r.mutex.Lock()
	change()
	r.mutex.Unlock()
	select {
	case r.controller.runChanged <- struct{}{}:
	default:
	}
}

func (r *run) snapshot() lifecycle.RunFacts {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	facts := r.facts
	facts.Watched, facts.Asked = maps.Clone(facts.Watched), maps.Clone(facts.Asked)
	return facts
}

// noteWatch makes the run end when a kind leaves an epoch.
func (r *run) noteWatch(k *kindcache.Kind, epoch int) {
	r.hold(k)
	r.update(func() {
		if _, isKnown := r.facts.Watched[k.GVK]; !isKnown {
			r.facts.Watched[k.GVK] = epoch
		}
	})
}

// noteAnswer makes the run end when the answer about a kind changes.
func (r *run) noteAnswer(kind lifecycle.Kind, answer lifecycle.Answer) {
	r.mutex.Lock()
	_, isKnown := r.facts.Asked[kind]
	if !isKnown {
		r.facts.Asked[kind] = answer
	}
	r.mutex.Unlock()
	if !isKnown { // a reconciler may ask each time
		r.update(func() {})
	}
}

func (r *run) hold(k *kindcache.Kind) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.holds != nil && r.holds[k] == nil {
		r.holds[k] = k.Hold()
	}
}

// releaseKinds lets the informers of the run stop. It can be called again.
func (r *run) releaseKinds() {
	r.mutex.Lock()
	holds := r.holds
	r.holds = nil
	r.mutex.Unlock()
	for _, release := range holds {
		release()
	}
}

func (r *run) GetCache() cache.Cache                { return r.cache }
func (r *run) GetFieldIndexer() client.FieldIndexer { return r.cache }

// GetControllerOptions lets each run use the same names, which controller-runtime never releases.
func (r *run) GetControllerOptions() ctrlconfig.Controller {
	options := r.Manager.GetControllerOptions()
	options.SkipNameValidation = new(true)
	return options
}

func (r *run) Start(context.Context) error {
	return errors.New("a set-up function must not start its manager")
}

// Add starts a runnable once the set-up is complete, and this replica leads if it must. Its failure ends the run.
func (r *run) Add(runnable manager.Runnable) (err error) {
	r.update(func() {
		if r.isEnding {
			err = fmt.Errorf("this run of the optional controller has ended: %w", context.Cause(r.ctx))
			return
		}
		gates := []<-chan struct{}{r.isSetUp}
		if warm, ok := runnable.(interface{ Warmup(context.Context) error }); ok {
			r.startAfter(gates, warm.Warmup)
		}
		if elective, ok := runnable.(manager.LeaderElectionRunnable); !ok || elective.NeedLeaderElection() {
			r.facts.NeedsLeader, gates = true, append(gates, r.Elected())
		}
		r.startAfter(gates, func(ctx context.Context) error { return startStoppable(ctx, runnable) })
	})
	return err
}

func (r *run) startAfter(gates []<-chan struct{}, start func(context.Context) error) {
	r.tasks.Go(func() {
		for _, gate := range gates {
			select {
			case <-gate:
			case <-r.ctx.Done():
				return
			}
		}
		if err := start(r.ctx); err != nil {
			r.end(err)
		}
	})
}
