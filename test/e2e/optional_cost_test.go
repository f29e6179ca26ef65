package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/test/lab"
)

func TestIdleControllersShareOneRequest(t *testing.T) {
	t.Parallel()
	const idle = 30 * time.Second
	s := newSite(t, private(t, newest()))
	kinds := make([]client.Object, 100)
	var crds []string
	for i := range kinds {
		group := fmt.Sprintf("idle%d.example.com", i)
		if kinds[i] = ofKind(group+"/v1", "Thing"); i%2 == 0 { // the others wait
			crds = append(crds, thingCRD(group))
		}
	}
	s.apply(t, apply.Options{}, crds...)

	var counts sync.WaitGroup
	defer counts.Wait()
	for _, count := range []int{1, 100} {
		var mutex sync.Mutex
		requests, config := map[string]int{}, s.cluster.Config(lab.Admin)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				response, err := next.RoundTrip(r)
				mutex.Lock()
				defer mutex.Unlock()
				if err == nil {
					requests[fmt.Sprint(r.URL.Path, " ", response.StatusCode)]++
				}
				return response, err
			})
		})
		take := func() map[string]int {
			mutex.Lock()
			defer mutex.Unlock()
			defer clear(requests)
			return maps.Clone(requests)
		}
		o := s.newOperator(t, config, nil)
		for i, kind := range kinds[:count] {
			require.NoError(t, optional.Add(o, strconv.Itoa(i), o.noting("", kind), kind))
		}
		o.run(t)
		counts.Go(func() {
			assert.Eventually(t, func() bool { // until a whole pause passes with polls alone
				take()
				time.Sleep(6 * time.Second)
				settled := !slices.ContainsFunc(optional.Statuses(o), func(s optional.Status) bool {
					return s.State != optional.Running && s.Reason != "not-served"
				})
				return settled && len(take()) == 1
			}, 2*patience, tick)
			start := time.Now()
			time.Sleep(idle)
			seen := take()
			t.Logf("%d controllers, in %s: %v", count, idle, seen)
			assert.Equal(t, []string{"/apis 304"}, slices.Collect(maps.Keys(seen)))
			assert.LessOrEqual(t, seen["/apis 304"], 1+int(time.Since(start)/(4500*time.Millisecond)))
		})
	}
}

// TestFiftyInstallsAndRemovalsLeaveNothing runs in a process of its own, because it counts all that is in one.
// Five CRDs come and go ten times; with -exhaustive, one does fifty times.
func TestFiftyInstallsAndRemovalsLeaveNothing(t *testing.T) {
	t.Parallel()
	if ranInOwnProcess(t) {
		return
	}
	s, groups, rounds := newSite(t, private(t, newest())), 5, 10
	if *exhaustive {
		groups, rounds = 1, 50
	}
	var connections atomic.Int64
	config := s.cluster.Config(lab.Admin)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		connections.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	o := s.newOperator(t, config, nil)
	require.NoError(t, o.noting("cm", &corev1.ConfigMap{})(o))
	for i := range groups {
		group, name := fmt.Sprintf("cycle%d.example.com", i), unique("cycle")
		kind := ofKind(group+"/v1", "Thing")
		require.NoError(t, optional.Add(o, group, func(m manager.Manager) error {
			return ctrl.NewControllerManagedBy(m).
				Named(name).
				For(kind).
				Owns(&corev1.ConfigMap{}).
				Owns(&corev1.Secret{}).
				Complete(reconcile.Func(func(_ context.Context, r ctrl.Request) (ctrl.Result, error) {
					o.note(group + r.Name)
					return ctrl.Result{}, nil
				}))
		}, kind))
	}
	o.run(t)
	cluster, _ := discovery.ClusterOf(o.GetRESTMapper())

	type usage struct{ goroutines, connections, heapKiB int }
	measure := func() usage {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return usage{runtime.NumGoroutine(), int(connections.Load()), int(memory.HeapAlloc >> 10)}
	}
	var first usage
	for round := range rounds + 1 { // the first one warms up
		var cycles sync.WaitGroup
		for i := range groups {
			cycles.Go(func() {
				group, name := fmt.Sprintf("cycle%d.example.com", i), fmt.Sprint("r", round)
				s.installThings(t, group)
				assert.NoError(t, cluster.Rediscover(t.Context(), group)) // spares the wait for a poll
				s.apply(t, apply.Options{}, thing(group, name))
				o.awaitNote(t, group+name)
				assert.NoError(t, s.Resource("crd").Delete(t.Context(), "things."+group))
				o.awaitState(t, group, optional.Waiting, "not-served")
			})
		}
		if cycles.Wait(); round == 0 {
			time.Sleep(time.Second)
			first = measure()
			t.Logf("after %d cycles: %+v", groups, first)
		}
	}
	flat := assert.EventuallyWithT(t, func(c *assert.CollectT) {
		last := measure()
		assert.LessOrEqual(c, last.goroutines, first.goroutines+2, "one is this check's")
		assert.LessOrEqual(c, last.connections, first.connections)
		assert.LessOrEqual(c, last.heapKiB, first.heapKiB+1024)
	}, 20*time.Second, time.Second)
	if t.Logf("after %d cycles: %+v", groups*(rounds+1), measure()); !flat {
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(t.Output(), 1))
	}
}
