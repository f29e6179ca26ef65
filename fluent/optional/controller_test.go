package optional_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/fluent/optional"
)

// names collects text from several goroutines. As a reconciler, it collects the names of its requests.
type names struct {
	mutex sync.Mutex
	all   []string
}

func (n *names) add(format string, args ...any) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.all = append(n.all, fmt.Sprintf(format, args...))
}

// take returns what was added since the last call, sorted and without repeats.
func (n *names) take() (taken []string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	taken, n.all = n.all, nil
	slices.Sort(taken)
	return slices.Compact(taken)
}

func (n *names) Reconcile(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
	n.add("%s", request.Name)
	return ctrl.Result{}, nil
}

// addController adds an optional controller for one kind, and returns what it reconciles.
func (w *world) addController(name string, object client.Object, more ...func(ctrl.Manager, *ctrl.Builder)) *names {
	seen := &names{}
	require.NoError(w, optional.Add(w, name, func(run ctrl.Manager) error {
		b := ctrl.NewControllerManagedBy(run).Named(name).For(object)
		for _, adjust := range more {
			adjust(run, b)
		}
		return b.Complete(seen)
	}, object))
	return seen
}

func (w *world) assertState(name string, state optional.State, reason optional.Reason) optional.Status {
	w.Helper()
	status := statusOfController(w, name)
	assert.Equal(w, fmt.Sprint(state, " ", reason), fmt.Sprint(status.State, " ", status.Reason), status)
	return status
}

func TestAControllerRunsSoonAfterItsCRDReturnsWheneverThatIs(t *testing.T) {
	for away := time.Duration(0); away < 8*time.Second; away += 200 * time.Millisecond {
		inWorld(t, func(w *world) {
			w.newManager()
			seen := w.addController("routes", &route{})
			w.start()
			w.uninstall("Route")
			pass(away)
			w.install("Route", true)
			w.put("Route", "t1", "a", "1")
			pass(10 * time.Second)
			w.assertState("routes", optional.Running, "")
			assert.Equal(w, []string{"a"}, seen.take(), away)
		})
	}
}

func TestAControllerRunsWhileAnyOfItsNamespacesWorks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put("Widget", "t1", "one", "1")
		w.put("Widget", "t2", "two", "1")
		w.deny("Widget", "t2", allVerbs...)
		w.newManager(inTwoNamespaces)
		seen := w.addController("widgets", &widget{})
		w.start()
		pass(5 * time.Minute)
		require.ErrorContains(w, w.assertState("widgets", optional.Degraded, "forbidden").Err, "not usable in t2")
		require.NoError(w, optional.Usable(w.Context(), w, &widget{}))
		assert.Equal(w, []string{"one"}, seen.take())

		w.deny("Widget", "t2")
		pass(repairBound)
		w.assertState("widgets", optional.Running, "")
		assert.Equal(w, []string{"two"}, seen.take(), "the same run goes on")
	})
}

func TestAnOutageOfTheServerDegradesUntilTheWatchesAreBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.newManager()
		seen := w.addController("widgets", &widget{})
		w.start()
		for round := range 5 { // client-go's pauses would grow to a minute
			w.setDown(true)
			pass(26 * time.Second)
			w.assertState("widgets", optional.Degraded, optional.ReasonServerUnavailable)
			require.NoError(w, optional.Usable(w.Context(), w, &widget{}))
			w.setDown(false)
			name := strconv.Itoa(round)
			w.put("Widget", "t1", name, "1")
			require.NoError(w, w.get("Widget", "t1", name))
			pass(10 * time.Second)
			w.assertState("widgets", optional.Running, "")
			assert.Len(w, seen.take(), round+1, "every object is reconciled after an outage")
		}
	})
}

func TestTheSetUpIsCalledAgainWhenAnAnswerChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		w.uninstall("Route")
		w.put("Widget", "t1", "a", "1")
		w.newManager()
		assert.True(w, meta.IsNoMatchError(optional.Usable(w.Context(), w, &route{})), "before the start")
		answers := &names{}
		seen := w.addController("widgets", &widget{}, func(run ctrl.Manager, b *ctrl.Builder) {
			err := optional.Usable(w.Context(), run, &route{})
			if answers.add("usable: %t, absent: %t", err == nil, meta.IsNoMatchError(err)); err == nil {
				b.Owns(&route{})
			}
		})
		w.start()
		w.takeRequests()
		for _, step := range []struct {
			change  func()
			answer  string
			watches []string
		}{
			{func() {}, "usable: false, absent: true", []string{"Widget"}},
			{func() { w.install("Route", true) }, "usable: true, absent: false", []string{"Route", "Widget"}},
			{
				func() { w.alter("Route", func(k *servedKind) { k.webhook = webhookBroken }) },
				"usable: false, absent: false", []string{"Widget"},
			},
			{func() { w.uninstall("Route") }, "usable: false, absent: true", []string{"Widget"}},
		} {
			step.change()
			pass(time.Minute)
			assert.Equal(w, []string{step.answer}, answers.take())
			assert.Equal(w, []string{"a"}, seen.take())
			assert.Equal(w, step.watches, w.openWatches())
			w.assertState("widgets", optional.Running, "")
		}
		isAboutWidgets := func(request string) bool {
			return strings.Contains(request, "widgets") && strings.Contains(request, "sendInitialEvents")
		}
		assert.False(w, slices.ContainsFunc(w.takeRequests(), isAboutWidgets),
			"the informer that each run needs goes on")

		for range 100 {
			require.Error(w, optional.Usable(w.Context(), w, &route{}))
		}
		assert.Empty(w, w.takeRequests())
	})
}

func TestASetUpWhoseQuestionWasCutShortIsCalledAgainWithTheAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.newManager()
		ended, cancel := context.WithCancel(w.Context())
		cancel()
		w.addController("widgets", &widget{}, func(run ctrl.Manager, b *ctrl.Builder) {
			if optional.Usable(ended, run, &route{}) == nil {
				b.Owns(&route{})
			}
		})
		w.start()
		pass(time.Minute)
		assert.Equal(w, []string{"Route", "Widget"}, w.openWatches())
	})
}

func TestAKindThatTheSetUpNoLongerWatchesIsForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		w.newManager()
		var isServed atomic.Bool // the program's own boolean, which learns of the removal late
		isServed.Store(true)
		w.addController("widgets", &widget{}, func(_ ctrl.Manager, b *ctrl.Builder) {
			if isServed.Load() {
				b.Owns(&route{})
			}
		})
		w.start()
		w.uninstall("Route")
		pass(10 * time.Second)
		since := w.assertState("widgets", optional.Waiting, optional.ReasonNotServed).Since
		pass(10 * time.Second)
		assert.Equal(w, since, statusOfController(w, "widgets").Since, "the tries do not show in the status")
		isServed.Store(false)
		pass(30 * time.Second)
		w.assertState("widgets", optional.Running, "")
	})
}

func TestTwoControllersCannotGiveOneIndexTwoFunctions(t *testing.T) {
	inWorld(t, func(w *world) {
		w.newManager()
		w.start()
		indexing := func(extract client.IndexerFunc) func(ctrl.Manager) error {
			return func(run ctrl.Manager) error {
				return run.GetFieldIndexer().IndexField(w.Context(), &widget{}, "key", extract)
			}
		}
		constant := func(key string) client.IndexerFunc { return func(client.Object) []string { return []string{key} } }
		shared := constant("first")
		for _, added := range []struct {
			name    string
			extract client.IndexerFunc
		}{{"first", shared}, {"same", shared}, {"other", constant("other")}} {
			require.NoError(w, optional.Add(w, added.name, indexing(added.extract), &widget{}))
			pass(time.Second)
		}
		w.assertState("first", optional.Running, "")
		w.assertState("same", optional.Running, "")
		require.ErrorContains(w, w.assertState("other", optional.Failed, "controller-failed").Err, "indexer conflict")
	})
}

func TestAStandbyWarmsItsCache(t *testing.T) {
	inWorld(t, func(w *world) {
		cutOff := &replica{simulation: &simulation{lease: &lease{}}, name: "a"}
		cutOff.isCutOff.Store(true)
		w.put("Widget", "t1", "a", "1")
		w.newManager(func(o *ctrl.Options) {
			o.LeaderElection, o.LeaderElectionResourceLockInterface = true, leaseOf{cutOff}
			o.Controller.EnableWarmup = new(true)
		})
		seen := w.addController("widgets", &widget{}, func(run ctrl.Manager, _ *ctrl.Builder) {
			assert.NoError(w, run.GetFieldIndexer().IndexField(w.Context(), &gadget{}, "name", byName))
		})
		w.start()
		w.assertState("widgets", optional.Standby, "")
		assert.Equal(w, []string{"Gadget", "Widget"}, w.openWatches())
		assert.Empty(w, seen.take())

		cutOff.isCutOff.Store(false)
		pass(10 * time.Second)
		assert.Equal(w, []string{"a"}, seen.take())
	})
}

func TestOwnsReconcilesTheOwnersThatPassItsFilterAndThatItCanRead(t *testing.T) {
	inWorld(t, func(w *world) {
		w.uninstall("Monitor")
		w.put("Widget", "t1", "mine", "1", "mine")
		w.put("Widget", "t1", "foreign", "1")
		w.put("Widget", "t2", "hidden", "1", "mine")
		w.deny("Widget", "t2", allVerbs...)
		w.newManager(inTwoNamespaces)
		isMine := predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetLabels()["mine"] != "" })
		seen := &names{}
		require.NoError(w, optional.Add(w, "widgets", func(run ctrl.Manager) error {
			return ctrl.NewControllerManagedBy(run).For(&widget{}, builder.WithPredicates(isMine)).
				WatchesRawSource(optional.OwnsFiltered(run, &widget{}, isMine, &monitor{})).Complete(seen)
		}, &widget{}))
		w.start()
		for _, change := range []func(){func() {}, func() { w.install("Monitor", true) }, func() { w.uninstall("Monitor") }} {
			change()
			pass(15 * time.Second)
			assert.Equal(w, []string{"mine"}, seen.take())
		}
	})
}

func TestEachFollowedKindHasAStatusThatFailsNoPod(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deny("Monitor", "t1", allVerbs...)
		w.uninstall("Route")
		w.newManager()
		require.NoError(w, ctrl.NewControllerManagedBy(w).For(&widget{}).
			WatchesRawSource(optional.Owns(w, &widget{}, &monitor{})).Complete(&names{}))
		w.start()
		require.Error(w, optional.Usable(w.Context(), w, &route{}))

		var got []string
		for _, status := range optional.KindStatuses(w) {
			got = append(got, fmt.Sprint(status.Kind.Kind, " ", status.Usable, " ", status.Reason))
		}
		assert.Equal(w, []string{"Monitor false forbidden", "Route false not-served", "Widget true "}, got)
		assert.True(w, apierrors.IsForbidden(optional.KindStatuses(w)[0].Err))
		assert.InDelta(w, 1, gauge(t, "kubefluent_optional_kind_usable", "kind", "Widget"), 0)
		assert.Zero(w, gauge(t, "kubefluent_optional_kind_usable", "kind", "Monitor"))
		assert.Empty(w, optional.Statuses(w))
		require.NoError(w, optional.Ready(w)(nil))
	})
}

func TestARunThatEndsWithAFullQueueLeavesItsGaugeAtZero(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 31 {
			w.put("Route", "t1", strconv.Itoa(i), "1")
		}
		w.newManager(func(o *ctrl.Options) { o.Controller.UsePriorityQueue = new(true) })
		require.NoError(w, optional.Add(w, "routes", func(run ctrl.Manager) error {
			return ctrl.NewControllerManagedBy(run).Named("full").For(&route{}).
				Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
					<-ctx.Done()
					time.Sleep(time.Second) // until the queue has shut down
					return ctrl.Result{}, nil
				}))
		}, &route{}))
		w.start()
		assert.InDelta(w, 30, gauge(t, "workqueue_depth", "name", "full"), 0)
		w.uninstall("Route")
		pass(10 * time.Second)
		assert.Zero(w, gauge(t, "workqueue_depth", "name", "full"))
		assert.Zero(w, gauge(t, "workqueue_unfinished_work_seconds", "name", "full"))
	})
}

// stuckQueue never lets a worker finish an item, as a priority queue that has deadlocked.
type stuckQueue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	until context.Context
}

func (q stuckQueue) Done(request reconcile.Request) {
	<-q.until.Done()
	q.TypedRateLimitingInterface.Done(request)
}

func TestTheNextRunWaitsForAReconcileButNotForAStuckQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put("Route", "t1", "a", "1")
		w.newManager()
		var runs atomic.Int64
		var options controller.Options
		options.NewQueue = func(
			_ string, limiter workqueue.TypedRateLimiter[reconcile.Request],
		) workqueue.TypedRateLimitingInterface[reconcile.Request] {
			return stuckQueue{workqueue.NewTypedRateLimitingQueue(limiter), w.Context()}
		}
		require.NoError(w, optional.Add(w, "routes", func(run manager.Manager) error {
			runs.Add(1)
			return ctrl.NewControllerManagedBy(run).Named("stuck").For(&route{}).WithOptions(options).
				Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
					time.Sleep(time.Minute)
					return ctrl.Result{}, reconcile.TerminalError(errors.ErrUnsupported)
				}))
		}, &route{}))
		w.start()
		w.uninstall("Route")
		pass(10 * time.Second)
		w.install("Route", true)
		pass(40 * time.Second)
		assert.EqualValues(w, 1, runs.Load())
		pass(15 * time.Second)
		assert.EqualValues(w, 2, runs.Load())
		pass(time.Minute) // the first run's queue had the deletion in it
	})
}
