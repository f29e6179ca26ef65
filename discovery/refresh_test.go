package discovery_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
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
	assert.Equal(t, 1, strings.Count(log.String(), `"the API is available again" groupVersion=car.example.com/v1`))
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
	assert.NotContains(t, fmt.Sprint(operationPaths(cluster.Catalog())), "wheels",
		"the spec is out of date for that group")

	start := time.Now()
	for range 100 {
		_, err = cluster.Resolve(t.Context(), "typo")
		require.Error(t, err)
	}
	assert.LessOrEqual(t, len(server.Requests()), 2*(3+int(time.Since(start).Seconds())))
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
	assert.Greater(t, peak.Load(), int64(1))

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
	assert.Eventually(t, func() bool { return cluster.Catalog().ServerVersion() == "v1.31.0" }, time.Minute,
		time.Millisecond)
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
	assert.Len(t, cluster.CheckV3(t.Context(), cluster.Catalog().GroupVersions()...), 1,
		"an index that fails is not a clean bill of health")
}

func TestAThrottledLookupWaitsItsTurn(t *testing.T) {
	for name, form := range map[string]fluenttest.Fault{"aggregated": small.Replace("no such text", ""), "legacy": small.Legacy} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := small.Serve(t)
			server.Inject("/apis", form)
			cluster := load(t, server.Config(), discovery.OnDemand())
			ctx, stop := context.WithCancel(t.Context())
			var poller sync.WaitGroup
			defer poller.Wait()
			defer stop()
			poller.Go(func() {
				for i := 0; ctx.Err() == nil; i++ {
					_, _ = cluster.Resolve(ctx, fmt.Sprintf("absent%d.example.com", i))
				}
			})
			for i := range 5 {
				name := fmt.Sprintf("tyres%d", i)
				_, err := cluster.Resolve(ctx, name+".car.example.com")
				require.ErrorAs(t, err, new(*discovery.NotServedError))
				undo := server.Inject("/apis*", func(next http.Handler) http.Handler {
					return form(small.Replace("wheels", name)(next))
				})
				_, err = cluster.Resolve(ctx, name+".car.example.com")
				require.NoError(t, err)
				undo()
			}
		})
	}
}

func TestTwoHundredMissesAtOnceCostAHandfulOfRequests(t *testing.T) {
	for _, format := range []string{"typo#.car.example.com", "typo#", "typo"} {
		server := small.Serve(t)
		cluster := load(t, server.Config(), discovery.OnDemand())
		server.Requests()
		start := time.Now()
		var lookups sync.WaitGroup
		for i := range 200 {
			lookups.Go(func() {
				_, err := cluster.Resolve(t.Context(), strings.Replace(format, "#", strconv.Itoa(i), 1))
				assert.ErrorAs(t, err, new(*discovery.NotServedError))
			})
		}
		lookups.Wait()
		requests := len(server.Requests())
		assert.Positive(t, requests)
		assert.LessOrEqual(t, requests, 2*(3+int(4*time.Since(start).Seconds())), "two for each turn")
	}
}

// The timeouts are an hour, so a lookup that waited for what hangs would never end.
func TestALookupInAHealthyGroupWaitsForNothingThatHangs(t *testing.T) {
	for _, hanging := range []string{"/openapi/v2", "/apis/house.example.com/v1"} {
		for _, name := range []string{"tyres.car.example.com", "tyres"} {
			server := small.Serve(t)
			server.Inject("/apis", small.Legacy)
			cluster := load(t, server.Config(), discovery.WithGroupTimeout(time.Hour),
				discovery.WithClusterTimeout(time.Hour))
			arrived := make(chan struct{}, 10)
			server.Inject(hanging, func(http.Handler) http.Handler {
				arrived <- struct{}{}
				return fluenttest.Hang()(nil)
			})
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			var refresher sync.WaitGroup
			refresher.Go(func() { assert.ErrorIs(t, cluster.Refresh(ctx), context.Canceled) })
			<-arrived

			server.Inject("/apis/car.example.com/v1", small.Replace("wheels", "tyres"))
			_, err := cluster.Resolve(ctx, name)
			require.NoError(t, err, "%s while %s hangs", name, hanging)
			_, err = cluster.Resolve(ctx, "typo.car.example.com")
			require.ErrorAs(t, err, new(*discovery.NotServedError))
			stop()
			refresher.Wait()
		}
	}
}

func TestAGroupThatWasNotAskedIsNotAbsent(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/apis", small.Legacy)
	undo := server.Inject("/apis", small.Replace("car.example.com", "van.example.com"))
	cluster := load(t, server.Config(), discovery.OnDemand())
	undo()
	require.NoError(t, cluster.Rediscover(t.Context(), "house.example.com"))
	_, err := cluster.Catalog().Resolve("wheels.car.example.com")
	require.ErrorAs(t, err, new(*discovery.UnavailableError))
	_, err = cluster.Resolve(t.Context(), "wheels.car.example.com")
	require.NoError(t, err)
}
