package discovery_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

// collectChanges follows a cluster until the test ends. Next lets time pass, and returns what came.
func collectChanges(t *testing.T, cluster *discovery.Cluster, groups ...string) (next func(time.Duration) []string) {
	t.Helper()
	var mutex sync.Mutex
	var seen []string
	changes := cluster.Changes(t.Context(), groups...)
	go func() {
		for change := range changes {
			mutex.Lock()
			seen = append(seen,
				strings.TrimSpace(fmt.Sprint(change.Type, " ", change.GroupVersion, " ", change.Resource.Name)))
			mutex.Unlock()
			assert.Equal(t, change.Type == discovery.Unavailable, change.Err != nil)
		}
	}()
	return func(pause time.Duration) (came []string) {
		time.Sleep(pause)
		mutex.Lock()
		defer mutex.Unlock()
		came, seen = seen, nil
		return came
	}
}

func TestChangesTellWhatComesGoesFailsAndRecovers(t *testing.T) {
	const soon = 6 * time.Second
	for _, legacy := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			server := small.NewInProcess(t)
			if legacy {
				server.Set("/api*", small.Legacy)
			}
			cluster := load(t, server.Config(), discovery.OnDemand())
			next, houses := collectChanges(t, cluster), collectChanges(t, cluster, "house.example.com")
			assert.Empty(t, next(time.Minute))

			server.Set("/apis*", small.Replace("wheels", "tyres"))
			assert.Equal(t, []string{"added car.example.com/v1 tyres", "removed car.example.com/v1 wheels"}, next(soon))
			server.Set("/apis*", nil)
			assert.Len(t, next(soon), 2)

			server.Set("/apis/car.example.com/v1", fluenttest.Hang())
			server.Set(
				"/apis",
				small.Replace(
					`"car.example.com"},"versions":[{"version":"v1","freshness":"Current"`,
					`"car.example.com"},"versions":[{"version":"v1","freshness":"Stale"`,
				),
			)
			assert.Equal(t, []string{"unavailable car.example.com/v1"}, next(time.Minute))
			server.Set("/apis/car.example.com/v1", nil)
			server.Set("/apis", nil)
			assert.Equal(t, []string{"recovered car.example.com/v1"}, next(2*soon))

			server.Set("/*", fluenttest.Status(http.StatusBadGateway))
			assert.Empty(t, next(time.Minute), "the server is away")
			server.Set("/*", nil)
			assert.Empty(t, next(time.Minute))

			server.Set("/apis", small.Body(`{"groups":[]}`))
			assert.Contains(t, next(soon), "removed car.example.com/v1 wheels")
			assert.Len(t, houses(0), 4, "only its own group's")
			server.Set("/apis", nil)
			assert.Contains(t, next(soon), "added car.example.com/v1 wheels")
		})
	}
}

func TestAResourceThatChangesItsScopeIsRemovedAndThenAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := small.NewInProcess(t)
		next := collectChanges(t, load(t, server.Config(), discovery.OnDemand()), "car.example.com")
		server.Set("/apis", small.Replace(`"Namespaced"`, `"Cluster"`))
		changes := next(time.Minute)
		removed := slices.Index(changes, "removed car.example.com/v1 wheels")
		assert.GreaterOrEqual(t, removed, 0, changes)
		assert.Greater(t, slices.Index(changes, "added car.example.com/v1 wheels"), removed, changes)
	})
}

func TestAnAPIThatNeverWorkedIsSeenToGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := small.NewInProcess(t)
		next := collectChanges(t, load(t, server.Config(), discovery.OnDemand()), "dead.example.com")
		server.Set("/apis/dead.example.com/v1", fluenttest.Status(http.StatusServiceUnavailable))
		server.Set(
			"/apis",
			small.Replace(
				`"items":[`,
				`"items":[{"metadata":{"name":"dead.example.com"},"versions":[{"version":"v1","freshness":"Stale"}]},`,
			),
		)
		assert.Equal(t, []string{"unavailable dead.example.com/v1"}, next(time.Minute))
		server.Set("/apis", nil)
		assert.Equal(t, []string{"removed dead.example.com/v1"}, next(time.Minute))
	})
}

func TestFollowersShareOnePollThatEndsWithTheLast(t *testing.T) {
	for _, followers := range []int{1, 100} {
		synctest.Test(t, func(t *testing.T) {
			server := small.NewInProcess(t)
			cluster := load(t, server.Config(), discovery.OnDemand())
			server.Requests()
			ctx, stop := context.WithTimeout(t.Context(), 500*time.Second)
			defer stop()
			var loops sync.WaitGroup
			for range followers {
				loops.Go(func() { assert.Empty(t, slices.Collect(cluster.Changes(ctx))) })
			}
			loops.Wait()
			requests := server.Requests()
			assert.InDelta(t, 101, len(requests), 5)
			assert.Equal(t, []string{"/apis"}, slices.Compact(requests))
			time.Sleep(time.Minute)
			assert.Empty(t, server.Requests())
		})
	}
}
