package optional_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// replica is one pod of the simulated operator. Its manager is started again when it exits.
type replica struct {
	*simulation
	name     string
	isCutOff atomic.Bool

	replicaMutex sync.Mutex
	manager      manager.Manager
	stopped      context.Context
	stop         context.CancelFunc
	seen         map[string]string
	runs         map[string]int
}

// current returns the manager, or nil, and a context that ends when that manager stops.
func (r *replica) current() (manager.Manager, context.Context) {
	r.replicaMutex.Lock()
	defer r.replicaMutex.Unlock()
	return r.manager, r.stopped
}

func (r *replica) restart() {
	r.replicaMutex.Lock()
	defer r.replicaMutex.Unlock()
	r.stop()
}

func (r *replica) keepRunning() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			r.runOnce(ctx)
			_ = transport.Sleep(ctx, time.Second)
		}
	})
	return func() {
		cancel()
		running.Wait()
		pass(time.Minute) // a manager that has lost its lease does not wait for its goroutines
	}
}

func (r *replica) runOnce(ctx context.Context) {
	options := managerOptions()
	options.Controller.CacheSyncTimeout = time.Hour // the ordinary controller would end the manager, as on stock
	if r.twoNamespaces {
		inTwoNamespaces(&options)
	}
	if r.routesByObject {
		options.Cache.ByObject = map[client.Object]cache.ByObject{
			&route{}: {Transform: cache.TransformStripManagedFields()},
		}
	}
	if r.lease != nil {
		options.LeaderElection, options.LeaderElectionResourceLockInterface = true, leaseOf{r}
		options.LeaderElectionReleaseOnCancel = true
	}
	m, err := optional.NewManager(r.config(), options)
	if err != nil {
		r.note("%s cannot start: %v", r.name, err)
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	assert.NoError(r, r.setUp(m))
	r.replicaMutex.Lock()
	r.manager, r.stopped, r.stop, r.seen, r.runs = nil, ctx, stop, map[string]string{}, map[string]int{}
	r.replicaMutex.Unlock()
	go func() {
		if m.GetCache().WaitForCacheSync(ctx) {
			r.replicaMutex.Lock()
			r.manager = m
			r.replicaMutex.Unlock()
			// A webhook would ask like this, also while no controller watches these kinds.
			_, _ = optional.Usable(ctx, m, &route{}), optional.Usable(ctx, m, &monitor{})
		}
	}()
	r.note("%s starts", r.name)
	if err := m.Start(ctx); err != nil {
		r.note("%s exits: %v", r.name, err)
		assert.EqualError(r, err, "leader election lost")
	}
}

// setUp has the shapes that operators have: an ordinary controller, an optional one,
// and one with an index, a boolean for one optional kind, and an optional watch of another.
func (r *replica) setUp(m manager.Manager) error {
	widgets := func(run manager.Manager) error {
		b := r.builder(run, "widgets", "Widget")
		b = b.WatchesRawSource(optional.Watches(run, &monitor{}, r.noting("Monitor")))
		if optional.Usable(r.Context(), run, &route{}) == nil {
			b = b.Watches(&route{}, r.noting("Route"))
		}
		return errors.Join(run.GetFieldIndexer().IndexField(r.Context(), &widget{}, "name", byName), b.Complete(r))
	}
	gadgets := func(run manager.Manager) error { return r.builder(run, "gadgets", "Gadget").Complete(r) }
	return errors.Join(
		r.builder(m, "configmaps", "ConfigMap").Complete(r),
		optional.Add(m, "widgets", widgets, &widget{}),
		optional.Add(m, "gadgets", gadgets, &gadget{}),
	)
}

func (r *replica) builder(m manager.Manager, name, kind string) *ctrl.Builder {
	r.note("%s sets up %s", r.name, name)
	r.replicaMutex.Lock()
	if r.runs != nil {
		r.runs[name]++
	}
	r.replicaMutex.Unlock()
	count := func(change int) int {
		r.diaryMutex.Lock()
		defer r.diaryMutex.Unlock()
		r.activeRuns[name] += change
		return r.activeRuns[name]
	}
	assert.NoError(r, m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if ctx.Err() == nil {
			assert.Equal(r, 1, count(1), "two runs of %s", name)
			<-ctx.Done()
			count(-1)
		}
		return nil
	})))
	return ctrl.NewControllerManagedBy(m).Named(name).Watches(newObject(kind), r.noting(kind))
}

// noting records the version of each object that has an event, and queues a reconcile.
func (r *replica) noting(kind string) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	note := func(object client.Object, requests queue) {
		r.replicaMutex.Lock()
		defer r.replicaMutex.Unlock()
		r.seen[kind+" "+storeKey(object.GetNamespace(), object.GetName())] = object.GetResourceVersion()
		requests.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, requests queue) { note(e.Object, requests) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, requests queue) { note(e.ObjectNew, requests) },
	}
}

// Reconcile is slow, so that a run can end with work in its queue.
func (r *replica) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	if r.lease != nil && ctx.Err() == nil {
		assert.Equal(r, r.name, r.lease.holder(), "a replica reconciles without the lease")
	}
	_ = transport.Sleep(ctx, 500*time.Millisecond)
	return ctrl.Result{}, nil
}

func (r *replica) lastSeen(kind, key string) string {
	r.replicaMutex.Lock()
	defer r.replicaMutex.Unlock()
	return r.seen[kind+" "+key]
}

func (r *replica) setUps(name string) int {
	r.replicaMutex.Lock()
	defer r.replicaMutex.Unlock()
	return r.runs[name]
}

func (s *simulation) leader() *replica {
	at := slices.IndexFunc(s.replicas, func(r *replica) bool { return s.lease == nil || s.lease.holder() == r.name })
	require.GreaterOrEqual(s, at, 0, "no replica leads")
	m, _ := s.replicas[at].current()
	require.NotNil(s, m, "the leader has not started")
	return s.replicas[at]
}

// lease is the record of the election.
type lease struct {
	record atomic.Pointer[resourcelock.LeaderElectionRecord]
}

func (l *lease) holder() string {
	if record := l.record.Load(); record != nil {
		return record.HolderIdentity
	}
	return ""
}

// leaseOf is the lock of one replica.
type leaseOf struct {
	*replica
}

var errCutOff = errors.New("the replica cannot reach the lease")

func (l leaseOf) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record := l.lease.record.Load()
	switch {
	case l.isCutOff.Load():
		return nil, nil, errCutOff
	case record == nil:
		return nil, nil, apierrors.NewNotFound(schema.GroupResource{Resource: "leases"}, "lease")
	}
	raw, err := json.Marshal(record)
	return new(*record), raw, err
}

func (l leaseOf) Create(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.isCutOff.Load() || !l.lease.record.CompareAndSwap(nil, &record) {
		return errCutOff
	}
	return nil
}

// Update refuses to take a lease that another replica has renewed, as a conflict of versions would.
func (l leaseOf) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	last := l.lease.record.Load()
	isHeld := last.HolderIdentity != "" && last.HolderIdentity != l.name &&
		time.Since(last.RenewTime.Time) < time.Duration(last.LeaseDurationSeconds)*time.Second
	if l.isCutOff.Load() || isHeld || !l.lease.record.CompareAndSwap(last, &record) {
		return errCutOff
	}
	return nil
}

func (leaseOf) RecordEvent(string) {}
func (l leaseOf) Identity() string { return l.name }
func (l leaseOf) Describe() string { return "the lease" }
