package optional_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the simulation")
	schedules = flag.Uint64("schedules", 60, "how many seeds the simulation tries")
)

// The times that the docs promise.
const (
	// readBound is how long a read can take, whatever hangs.
	readBound = 20 * time.Second
	// missCache is how long "no match" can be repeated after the kind is served.
	missCache = 1500 * time.Millisecond
	// silentWatchBound is how long a watch that is open and silent can go unnoticed after it was cut.
	silentWatchBound = 3 * time.Second
	// repairBound is how long after a repair everything works again.
	repairBound = 30 * time.Second
	// stopBound is how long after a failure a controller has stopped: a check, the grace period, and another check.
	stopBound = 100 * time.Second
)

// TestTheManagerKeepsItsPromisesUnderRandomFaults runs an operator while CRDs, rights, webhooks, the server and
// the leader come and go. A seed fixes the faults and their times, but not the order in which goroutines run.
//
//	Always                                                          Within a stated time of the last fault
//	no "not found", "no match" or short list for what exists        each controller whose kinds work has seen every object
//	no read outlasts its context or readBound                       each other controller waits, with the true reason
//	no two runs of one controller, and none without the lease       goroutines, watches and gauges are as in a new manager
//	a fault in one kind or namespace changes no answer in another
func TestTheManagerKeepsItsPromisesUnderRandomFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+testkit.Cases(*schedules) && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) { simulate(t, seed) })
	}
}

type simulation struct {
	*testing.T
	*server
	random *rand.Rand
	began  time.Time

	twoNamespaces  bool
	routesByObject bool
	lease          *lease // nil if there is one replica, and no election
	replicas       []*replica

	diaryMutex sync.Mutex
	diary      []string
	faults     []*fault
	activeRuns map[string]int
}

func simulate(t *testing.T, seed uint64) {
	s := &simulation{T: t, server: newTestServer(), began: time.Now(), activeRuns: map[string]int{}}
	s.random = rand.New(rand.NewPCG(seed, 0))
	s.streams, s.twoNamespaces = s.random.IntN(2) == 0, s.random.IntN(3) > 0
	s.routesByObject = s.random.IntN(3) == 0
	s.replicas = []*replica{{simulation: s, name: "a"}}
	if s.random.IntN(4) == 0 {
		s.lease, s.replicas = &lease{}, append(s.replicas, &replica{simulation: s, name: "b"})
		// A manager can then exit at any time. If an informer of several namespaces has not
		// synced by then, controller-runtime leaves a goroutine behind, and a bubble cannot end with that.
		s.twoNamespaces = false
	}
	s.note("streams: %t, two namespaces: %t, ByObject: %t", s.streams, s.twoNamespaces, s.routesByObject)
	defer func() {
		if t.Failed() {
			t.Logf("Replay with: go test ./fluent/optional -run RandomFaults -seed %d -schedules 1\n%s",
				seed, strings.Join(s.diary, "\n"))
		}
	}()
	for range 10 {
		s.changeAnObject()
	}
	for range s.random.IntN(3) {
		s.toggleAFault()
	}
	for _, r := range s.replicas {
		defer r.keepRunning()()
	}
	defer s.repairAll(func(*fault) bool { return true }) // so that nothing hangs at the end

	var reads sync.WaitGroup
	for range 60 {
		time.Sleep(s.randomPause())
		switch choice := s.random.IntN(10); {
		case choice < 3:
			s.toggleAFault()
		case choice < 6:
			s.changeAnObject()
		default:
			r := s.randomRead()
			reads.Go(func() { s.checkRead(r) })
		}
	}
	s.repairAll(func(f *fault) bool { return f.kind == "" })
	pass(stopBound)
	reads.Wait()
	s.checkOutcome()

	s.repairAll(func(*fault) bool { return true })
	pass(repairBound)
	s.checkOutcome()
	s.checkNothingIsLeft()
}

// randomPause is mostly short, so that changes meet the manager's own reactions, and sometimes longer than the grace period.
func (s *simulation) randomPause() time.Duration {
	longest := []time.Duration{20 * time.Millisecond, time.Second, 4 * time.Second, 4 * time.Second, 4 * time.Second}
	if s.random.IntN(20) == 0 {
		return time.Duration(s.random.Int64N(int64(time.Minute)))
	}
	return time.Duration(s.random.Int64N(int64(pick(s.random, longest))))
}

func pick[T any](random *rand.Rand, choices []T) T {
	return choices[random.IntN(len(choices))]
}

func (s *simulation) note(format string, args ...any) {
	s.diaryMutex.Lock()
	defer s.diaryMutex.Unlock()
	s.diary = append(s.diary, fmt.Sprintf("%8.3fs ", time.Since(s.began).Seconds())+fmt.Sprintf(format, args...))
}

var objectNames = []string{"a", "b", "c"}

func (s *simulation) changeAnObject() {
	kind, namespace, name := pick(s.random, kindNames), pick(s.random, namespaces), pick(s.random, objectNames)
	choice := s.random.IntN(10)
	if s.isActive(func(f *fault) bool { return f.name == "server" }) {
		return
	}
	switch {
	case choice < 2:
		s.note("delete %s %s/%s", kind, namespace, name)
		s.remove(kind, namespace, name)
	case choice < 3 && kind != "ConfigMap":
		s.note("put %s %s/%s, which does not fit", kind, namespace, name)
		s.put(kind, namespace, name, `"large"`)
	default:
		s.note("put %s %s/%s", kind, namespace, name)
		s.put(kind, namespace, name, "1")
	}
}

// plannedRead is a Get, or a List if it has no name. A List with no namespace is across all.
type plannedRead struct {
	replica               *replica
	kind, namespace, name string
	patience              time.Duration
}

func (s *simulation) randomRead() plannedRead {
	r := plannedRead{
		replica:   pick(s.random, s.replicas),
		kind:      pick(s.random, kindNames),
		namespace: pick(s.random, namespaces),
		name:      pick(s.random, append([]string{"", ""}, objectNames...)),
		patience:  pick(s.random, []time.Duration{time.Second, time.Minute, time.Minute}),
	}
	if s.random.IntN(2) == 0 && r.name == "" {
		r.namespace = ""
	}
	return r
}

func (r plannedRead) String() string {
	return fmt.Sprintf("%s reads %s %s/%s", r.replica.name, r.kind, r.namespace, r.name)
}

// do returns the keys of the objects that were read.
func (r plannedRead) do(ctx context.Context, reader client.Reader) (keys []string, _ error) {
	if r.name != "" {
		object := newObject(r.kind)
		if err := reader.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: r.name}, object); err != nil {
			return nil, err
		}
		return []string{storeKey(object.GetNamespace(), object.GetName())}, nil
	}
	list := newList(r.kind)
	if err := reader.List(ctx, list, client.InNamespace(r.namespace), optional.Complete()); err != nil {
		return nil, err
	}
	err := meta.EachListItem(list, func(item k8sruntime.Object) error {
		keys = append(keys, storeKey(item.(client.Object).GetNamespace(), item.(client.Object).GetName()))
		return nil
	})
	return keys, err
}

// expected returns the keys of the objects that a read must have: those that were there, unchanged, all the while.
func (s *simulation) expected(r plannedRead, since time.Time) (keys []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for key, object := range s.kinds[r.kind].objects {
		inNamespace := r.namespace == "" || r.namespace == object.Namespace || r.name != "" && object.Namespace == ""
		if inNamespace && (r.name == "" || r.name == object.Name) && object.storedAt.Before(since) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *simulation) checkRead(r plannedRead) {
	m, stopped := r.replica.current()
	if m == nil {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(s.Context(), r.patience)
	defer cancel()
	keys, err := r.do(ctx, m.GetClient())
	s.note("%s, since %.3fs: %v %v", r, began.Sub(s.began).Seconds(), keys, err)
	assert.LessOrEqual(s, time.Since(began), min(r.patience, readBound), "%s: the read took too long", r)
	if stopped.Err() != nil {
		return
	}

	isSilent := func(f *fault) bool {
		return f.kind == r.kind && f.isSilent && began.Before(f.since.Add(silentWatchBound))
	}
	isAnswer := err == nil || apierrors.IsNotFound(err)
	if isAnswer && !s.happened(began, isSilent) {
		assert.Subset(s, keys, s.expected(r, began), "%s: the answer lacks an object that exists", r)
	}
	if meta.IsNoMatchError(err) {
		isAbsence := func(f *fault) bool { return f.kind == r.kind && f.reason == optional.ReasonNotServed }
		assert.True(s, s.happened(began.Add(-missCache), isAbsence), `%s: "no match" for a kind that is served`, r)
	}
	touchesTheRead := func(f *fault) bool {
		isElsewhere := s.twoNamespaces && f.namespace != "" && r.namespace != "" && f.namespace != r.namespace
		return f.name == "server" || f.kind == r.kind && (!isElsewhere || s.mayBeClusterScoped(r.kind))
	}
	if !isAnswer && !errors.As(err, new(*fluent.DecodeError)) {
		assert.True(s, s.happened(began.Add(-repairBound), touchesTheRead), "%s fails, and nothing is wrong there", r)
	}
}

// mayBeClusterScoped is for the kind whose CRD can come back with the other scope.
func (s *simulation) mayBeClusterScoped(kind string) bool {
	return kind == "Route"
}

// outlook returns the namespaces in which a kind works, and the reasons of the faults that it has now.
func (s *simulation) outlook(kind string) (working []string, reasons []optional.Reason) {
	s.mutex.Lock()
	isSplit := s.twoNamespaces && s.kinds[kind].namespaced
	s.mutex.Unlock()
	working = slices.Clone(namespaces)
	for _, f := range s.active() {
		if f.kind != kind {
			continue
		}
		reasons = append(reasons, f.reason)
		if f.hangs && s.isActive(func(other *fault) bool { return other != f && other.kind == kind }) {
			reasons = append(reasons, optional.ReasonUnavailable) // no other version shows that only conversion hangs
		}
		working = slices.DeleteFunc(working, func(namespace string) bool {
			return !isSplit || f.namespace == "" || f.namespace == namespace
		})
	}
	return working, reasons
}

// checkOutcome holds each controller against the faults that remain.
func (s *simulation) checkOutcome() {
	s.note("the outcome is checked")
	leader := s.leader()
	m, _ := leader.current()
	for name, kind := range map[string]string{"widgets": "Widget", "gadgets": "Gadget"} {
		status := statusOfController(m, name)
		working, reasons := s.outlook(kind)
		routes, routeReasons := s.outlook("Route")
		if name == "widgets" && len(working) > 0 && len(routes) > 0 {
			reasons = append(reasons, routeReasons...)
		}
		switch {
		case len(reasons) == 0:
			assert.Equal(s, optional.Running, status.State, status)
		case len(working) > 0:
			assert.Equal(s, optional.Degraded, status.State, status)
			assert.Contains(s, reasons, status.Reason, status)
		default:
			assert.Equal(s, optional.Waiting, status.State, status)
			assert.Contains(s, reasons, status.Reason, status)
		}
		assert.Equal(s, len(working) > 0, gauge(s.T, "kubefluent_optional_controller_running", "controller", name) == 1)
		// A kind that cannot be watched is listed every 20 seconds, which fills the queue for a moment.
		for i := 0; i < 20 && gauge(s.T, "workqueue_depth", "name", name) != 0; i++ {
			pass(500 * time.Millisecond)
		}
		assert.Zero(s, gauge(s.T, "workqueue_depth", "name", name), name)
		s.checkSeen(leader, kind, working)
		if name == "widgets" && len(working) > 0 {
			monitors, _ := s.outlook("Monitor")
			s.checkSeen(leader, "Monitor", monitors)
			s.checkSeen(leader, "Route", routes)
		}
	}
	for _, kind := range []string{"Route", "Monitor"} {
		working, reasons := s.outlook(kind)
		err := optional.Usable(s.Context(), m, newObject(kind))
		assert.Equal(s, len(working) > 0, err == nil, "%s: %v", kind, err)
		assert.Equal(s, slices.Contains(reasons, optional.ReasonNotServed), meta.IsNoMatchError(err), "%s: %v", kind,
			err)
	}
	if !s.happened(s.began, func(f *fault) bool { return f.kind == "Gadget" || f.name == "server" }) {
		assert.Equal(s, 1, leader.setUps("gadgets"), "another kind's fault has restarted the controller")
	}
}

// checkSeen makes sure that a controller has reconciled the last version of each object in some namespaces.
func (s *simulation) checkSeen(r *replica, kind string, working []string) {
	s.mutex.Lock()
	objects := maps.Clone(s.kinds[kind].objects)
	s.mutex.Unlock()
	for key, object := range objects {
		isWatched := slices.Contains(working, object.Namespace) || object.Namespace == "" && len(working) > 0
		if isWatched && string(object.Size) == "1" {
			assert.Equal(s, object.ResourceVersion, r.lastSeen(kind, key), "%s %s was not reconciled", kind, key)
		}
	}
}

// checkNothingIsLeft compares the manager that has lived through the faults with a new one.
func (s *simulation) checkNothingIsLeft() {
	type usage struct {
		goroutines map[string]int
		watches    []string
	}
	measure := func() usage {
		for _, r := range s.replicas {
			m, _ := r.current()
			for _, kind := range kindNames {
				require.NoError(s, m.GetClient().List(s.Context(), newList(kind)))
			}
		}
		// A kind that has met trouble is followed from then on, so the watches of all are cut.
		for range 2 { // the first cut may come just when a watch was due to end
			s.change(func() { s.cutWatches("") })
			pass(5 * time.Second)
		}
		return usage{goroutinesInBubble(), s.openWatches()}
	}
	s.checkSeen(s.leader(), "ConfigMap", namespaces)
	old := measure()
	for _, r := range s.replicas {
		r.restart()
	}
	pass(20 * time.Second)
	fresh := measure()
	assert.Equal(s, fresh.watches, old.watches)
	// A kind in ByObject keeps a cache of its own if it was absent at the start, or has changed its scope.
	if !s.routesByObject || !s.happened(s.began, func(f *fault) bool { return f.kind == "Route" }) {
		assert.Equal(s, fresh.goroutines, old.goroutines)
	}
}

var stackBuffer = make([]byte, 4<<20)

// goroutinesInBubble counts them by the function that has started each.
func goroutinesInBubble() map[string]int {
	counts := map[string]int{}
	for stack := range strings.SplitSeq(string(stackBuffer[:runtime.Stack(stackBuffer, true)]), "\n\n") {
		if header, _, _ := strings.Cut(stack, "\n"); strings.Contains(header, "synctest bubble") {
			_, creator, _ := strings.Cut(stack, "created by ")
			creator, _, _ = strings.Cut(creator, " ")
			counts[creator]++
		}
	}
	return counts
}
