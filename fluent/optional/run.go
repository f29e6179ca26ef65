package optional

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// run is the manager that a set-up function gets. What is added to it lasts until the run ends.
type run struct {
	manager.Manager
	cache *runCache
	ctx   context.Context
	end   context.CancelCauseFunc

	ready chan struct{} // closed when the set-up has succeeded
	tasks sync.WaitGroup

	mutex       sync.Mutex
	needsLeader bool
	finished    bool
	kinds       map[*kind]bool
	cleanUps    []func()
}

func newRun(ctx context.Context, parent manager.Manager, c *kindCache) *run {
	r := &run{Manager: parent, ready: make(chan struct{}), kinds: map[*kind]bool{}}
	r.cache = &runCache{c, r}
	r.ctx, r.end = context.WithCancelCause(ctx)
	return r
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
func (r *run) Add(runnable manager.Runnable) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.finished {
		return fmt.Errorf("this run of the optional controller has ended: %w", context.Cause(r.ctx))
	}
	gates := []<-chan struct{}{r.ready}
	if elective, ok := runnable.(manager.LeaderElectionRunnable); !ok || elective.NeedLeaderElection() {
		r.needsLeader, gates = true, append(gates, r.Elected())
	}
	r.tasks.Go(func() {
		for _, gate := range gates {
			select {
			case <-gate:
			case <-r.ctx.Done():
				return
			}
		}
		if err := runnable.Start(r.ctx); err != nil {
			r.end(err)
		}
	})
	return nil
}

// dependOn makes the run end when a kind is no longer usable.
func (r *run) dependOn(term context.Context, k *kind) {
	r.mutex.Lock()
	known := r.kinds[k]
	r.kinds[k] = true
	r.mutex.Unlock()
	if !known {
		r.atEnd(k.hold())
		stop := context.AfterFunc(term, func() { r.end(&UnusableError{Kind: k.gvk, Err: context.Cause(term)}) })
		r.atEnd(func() { stop() })
	}
}

func (r *run) atEnd(cleanUp func()) {
	r.mutex.Lock()
	finished := r.finished
	r.cleanUps = append(r.cleanUps, cleanUp)
	r.mutex.Unlock()
	if finished { // a source can be late
		cleanUp()
	}
}

// finish waits for the run to end, cleans up after it, and returns why it ended.
func (r *run) finish() error {
	<-r.ctx.Done()
	r.mutex.Lock()
	r.finished = true
	cleanUps := r.cleanUps
	r.mutex.Unlock()
	r.tasks.Wait()
	for _, cleanUp := range slices.Backward(cleanUps) {
		cleanUp()
	}
	return context.Cause(r.ctx)
}

// runCache is the manager's cache as a run sees it. The informers are shared, and the event handlers are the run's.
type runCache struct {
	*kindCache
	run *run
}

func (c *runCache) GetInformer(
	ctx context.Context,
	object client.Object,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	k, err := c.kindOf(object)
	if err != nil {
		c.run.end(err) // a source would try again for two minutes
		return nil, err
	}
	var informer cache.Informer
	term, err := k.term(ctx)
	if err == nil {
		c.run.dependOn(term, k)
		err = k.use(ctx, func(ctx context.Context, s *store) (err error) {
			informer, err = s.GetInformer(ctx, object, options...)
			return err
		})
	}
	if err != nil {
		if ctx.Err() == nil {
			c.run.end(err)
		}
		return nil, err
	}
	return &runInformer{informer, c.run}, nil
}

func (c *runCache) GetInformerForKind(
	ctx context.Context,
	gvk schema.GroupVersionKind,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	object, err := c.newObject(gvk)
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, object, options...)
}

func (c *runCache) IndexField(
	ctx context.Context,
	object client.Object,
	field string,
	extract client.IndexerFunc,
) error {
	k, err := c.kindOf(object)
	if err != nil {
		return err
	}
	return k.addIndex(ctx, index{object, field, extract}, true)
}

// WaitForCacheSync has nothing to wait for: GetInformer has waited, and other controllers' kinds are their own concern.
func (c *runCache) WaitForCacheSync(ctx context.Context) bool {
	return ctx.Err() == nil
}

// runInformer removes its event handlers when the run ends. controller-runtime's sources never do.
type runInformer struct {
	cache.Informer
	run *run
}

type registration = toolscache.ResourceEventHandlerRegistration

func (i *runInformer) keep(added registration, err error) (registration, error) {
	if err == nil {
		i.run.atEnd(func() { _ = i.RemoveEventHandler(added) }) // it fails only for another informer's
	}
	return added, err
}

func (i *runInformer) AddEventHandler(handler toolscache.ResourceEventHandler) (registration, error) {
	return i.keep(i.Informer.AddEventHandler(handler))
}

func (i *runInformer) AddEventHandlerWithResyncPeriod(
	handler toolscache.ResourceEventHandler,
	period time.Duration,
) (registration, error) {
	return i.keep(i.Informer.AddEventHandlerWithResyncPeriod(handler, period))
}

func (i *runInformer) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler,
	options toolscache.HandlerOptions,
) (registration, error) {
	return i.keep(i.Informer.AddEventHandlerWithOptions(handler, options))
}
