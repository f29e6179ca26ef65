package discovery_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestARefreshWithNothingChangedKeepsTheCatalog(t *testing.T) {
	for name, fault := range map[string]fluenttest.Fault{
		"by ETag":     func(next http.Handler) http.Handler { return next },
		"by checksum": small.Replace("no such text", ""),
		"by v3 hash":  fluenttest.Status(http.StatusNotFound),
	} {
		server := small.Serve(t)
		server.Inject("/openapi/v2", fault)
		cluster := load(t, server.Config())
		before := cluster.Catalog()
		server.Requests()
		require.NoError(t, cluster.Refresh(t.Context()))
		assert.Same(t, before, cluster.Catalog(), name)
		assert.NotContains(t, fmt.Sprint(server.Requests()), "/openapi/v3/", name)
	}
}

func TestAGroupThatFailsKeepsItsEntriesAndIsLoggedOnce(t *testing.T) {
	server := small.Serve(t)
	var log bytes.Buffer
	cluster := load(t, server.Config(), discovery.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	stale := func() bool {
		require.NoError(t, cluster.Refresh(t.Context()))
		wheels, err := cluster.Catalog().Resolve("wheels")
		require.NoError(t, err)
		return wheels.Stale
	}
	undo := server.TakeDown(cars)
	assert.True(t, stale())
	assert.True(t, stale())
	assert.Equal(t, 1, strings.Count(log.String(), "group-unavailable"))
	undo()
	assert.False(t, stale())
	assert.Empty(t, cluster.Catalog().Warnings())
}

func TestWhenTheServerIsAwayNothingIsForgottenOrRuledOut(t *testing.T) {
	server := small.Serve(t)
	cluster := load(t, server.Config())
	operations := len(cluster.Catalog().Operations())
	undo := server.Inject("/*", fluenttest.Status(http.StatusBadGateway))
	require.ErrorAs(t, cluster.Refresh(t.Context()), new(*discovery.LoadError))
	pods, err := cluster.Resolve(t.Context(), "pods")
	require.NoError(t, err)
	assert.True(t, pods.Stale)
	_, err = cluster.Resolve(t.Context(), "gates.new.example.com")
	require.ErrorAs(t, err, new(*discovery.UnavailableError))

	undo()
	require.NoError(t, cluster.Refresh(t.Context()))
	assert.Len(t, cluster.Catalog().Operations(), operations)
}

func TestAMissRefreshesDiscoveryOnlyAndNotOften(t *testing.T) {
	server := small.Serve(t)
	cluster := load(t, server.Config())
	server.Inject("/apis", small.Replace(`"wheels"`, `"tyres"`))
	server.Requests()
	_, err := cluster.Resolve(t.Context(), "tyres")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"GET /api", "GET /apis"}, server.Requests())
	assert.NotContains(t, fmt.Sprint(operationPaths(cluster.Catalog())), "wheels", "the spec is out of date for that group")

	start := time.Now()
	for range 100 {
		_, err = cluster.Resolve(t.Context(), "typo")
		require.Error(t, err)
	}
	assert.LessOrEqual(t, len(server.Requests()), 2*(3+int(time.Since(start).Seconds())))
}

func TestCallersShareARefreshThatOneCannotAbort(t *testing.T) {
	server := small.Serve(t)
	cluster := load(t, server.Config(), discovery.OnDemand())
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	server.Inject("/apis", func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			arrived <- struct{}{}
			<-release
			next.ServeHTTP(w, r)
		})
	})
	var callers sync.WaitGroup
	callers.Go(func() { assert.NoError(t, cluster.Refresh(t.Context())) })
	<-arrived

	// These all wait for one next refresh, which the first of them starts and then abandons.
	impatient, giveUp := context.WithCancel(t.Context())
	callers.Go(func() { assert.ErrorIs(t, cluster.Refresh(impatient), context.Canceled) })
	require.Eventually(t, func() bool { return cluster.WaitingForNextRefresh() == 1 }, time.Minute, time.Millisecond)
	for range 20 {
		callers.Go(func() { assert.NoError(t, cluster.Refresh(t.Context())) })
	}
	require.Eventually(t, func() bool { return cluster.WaitingForNextRefresh() == 21 }, time.Minute, time.Millisecond)
	giveUp()
	require.Eventually(t, func() bool { return cluster.WaitingForNextRefresh() == 20 }, time.Minute, time.Millisecond)
	close(release)
	callers.Wait()
	assert.Len(t, arrived, 1)
}

func TestFourHundredLegacyGroups(t *testing.T) {
	groups := make([]string, 400)
	for i := range groups {
		groups[i] = fmt.Sprintf(`{"name":"g%d.example.com","versions":[{"version":"v1"}]}`, i)
	}
	var running, peak atomic.Int64
	server := small.Serve(t)
	server.Inject("/apis", small.Body(`{"groups":[`+strings.Join(groups, ",")+`]}`))
	server.Inject("/apis/*", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
		peak.Store(max(peak.Load(), running.Add(1)))
		defer running.Add(-1)
		time.Sleep(time.Millisecond)
		fmt.Fprint(w, `{"resources":[{"name":"things","kind":"Thing","verbs":["get"]}]}`)
	}))
	config := server.Config()
	config.QPS, config.Burst = 1, 1 // loading is not throttled
	cluster := load(t, config, discovery.OnDemand())
	assert.Len(t, cluster.Catalog().GroupVersions(), 401)
	assert.Less(t, peak.Load(), int64(100))

	for name, want := range map[string]int{"typo": 2 + 20, "typo.g7.example.com": 2 + 1} {
		server.Requests()
		_, err := cluster.Resolve(t.Context(), name)
		require.ErrorAs(t, err, new(*discovery.NotServedError))
		assert.Len(t, server.Requests(), want)
	}
}

func TestRunRefreshesUntilItsContextEnds(t *testing.T) {
	server := small.Serve(t)
	cluster := load(t, server.Config())
	require.Error(t, cluster.Run(t.Context(), 0))
	server.Inject("/version", small.Replace("1.30", "1.31"))
	ctx, stop := context.WithCancel(t.Context())
	var runner sync.WaitGroup
	runner.Go(func() { assert.ErrorIs(t, cluster.Run(ctx, time.Millisecond), context.Canceled) })
	assert.Eventually(t, func() bool { return cluster.Catalog().ServerVersion() == "v1.31.0" }, time.Minute, time.Millisecond)
	stop()
	runner.Wait()
}

func TestARefreshWithNoSpecKeepsTheLastOne(t *testing.T) {
	server := small.Serve(t)
	cluster := load(t, server.Config())
	before := cluster.Catalog().Documents()
	server.Inject("/openapi/*", fluenttest.Status(http.StatusServiceUnavailable))
	require.NoError(t, cluster.Refresh(t.Context()))
	assert.Equal(t, before, cluster.Catalog().Documents())
	assert.NotEmpty(t, cluster.Catalog().Warnings())
	assert.Len(t, cluster.CheckV3(t.Context(), cluster.Catalog().GroupVersions()...), 1, "an index that fails is not a clean bill of health")
}

func TestAThrottledMissIsNotForgotten(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/apis", small.Legacy)
	cluster := load(t, server.Config(), discovery.OnDemand())
	server.Inject("/apis/car.example.com/v1", small.Replace("wheels", "tyres"))
	for range 5 {
		require.NoError(t, cluster.Rediscover(t.Context(), "optional.example.com"))
	}
	require.NoError(t, cluster.Rediscover(t.Context(), cars.Group))
	assert.Eventually(t, func() bool {
		_, err := cluster.Catalog().Resolve("tyres")
		return cluster.Rediscover(t.Context(), "optional.example.com") == nil && err == nil
	}, time.Minute, 10*time.Millisecond)
}
