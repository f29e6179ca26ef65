package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

func eventually(t *testing.T, try func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, try()) }, patience, tick)
}

func TestACRDComesAndGoesWithoutARestart(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		group, c := unique("g")+".example.com", connect(t, s.cluster.Config(lab.Admin))
		things, node := c.Resource("things."+group).
			Namespace(s.namespace),
			c.Apis(group, "v1").
				Path("namespaces", s.namespace, "things", "a")
		require.Error(t, node.Err())

		require.NoError(t, s.cluster.Create(t.Context(), "%s", thingCRD(group)))
		eventually(t, func() error { _, err := things.Create(t.Context(), object(t, thing(group, "a"))); return err })
		require.NoError(t, node.Get(t.Context(), nil))

		_, err := s.Resource("crd").Patch(t.Context(), "things."+group, types.JSONPatchType,
			[]byte(
				`[{"op":"add","path":"/spec/versions/-","value":{"name":"v2","served":true,"storage":false,"schema":{"openAPIV3Schema":{"type":"object"}}}}]`,
			))
		require.NoError(t, err)
		eventually(t, func() error {
			_, err := c.Resource("things.v2."+group).Namespace(s.namespace).Get(t.Context(), "a")
			return err
		})

		require.NoError(t, s.Resource("crd").Delete(t.Context(), "things."+group))
		require.Eventually(t, func() bool {
			_, err := things.Get(t.Context(), "a")
			return errors.As(err, new(*discovery.NotServedError))
		}, patience, tick)
		require.Error(t, node.Err())
	})
}

// TestOutagesAndRestarts has one cluster of its own for each release, since it stops things. It counts goroutines.
func TestOutagesAndRestarts(t *testing.T) {
	t.Parallel()
	if ranInOwnProcess(t) {
		return
	}
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			s := newSite(t, private(t, release))
			t.Run("a group goes down and comes back", func(t *testing.T) { testGroupOutage(t, s) })
			t.Run("calls go on during refreshes", func(t *testing.T) { testCallsDuringRefreshes(t, s) })
			t.Run("a watch loses no change", func(t *testing.T) { testWatchAcrossRestart(t, s) })
		})
	}
}

func testGroupOutage(t *testing.T, s site) {
	outage, err := s.cluster.Install(t.Context(), "healthy")
	require.NoError(t, err)
	get := func() error {
		_, err := s.Resource("widgets.healthy.example.com").Namespace("default").Get(t.Context(), "one")
		return err
	}
	eventually(t, get)
	outage.Store(true)
	require.Eventually(t, func() bool { // well before the server's own check, which comes twice a minute
		_, err := s.Resource("widgets.healthy.example.com").Served(t.Context())
		return errors.As(err, new(*discovery.UnavailableError))
	}, 10*time.Second, tick)
	require.NoError(t, s.Refresh(t.Context()))
	require.ErrorAs(t, get(), new(*discovery.UnavailableError))
	outage.Store(false)
	eventually(t, get)
	eventually(t, func() error { return errors.Join(s.Refresh(t.Context()), s.Warnings().Err()) })
}

func testCallsDuringRefreshes(t *testing.T, s site) {
	before := goleak.IgnoreCurrent()
	config := s.cluster.Config(lab.Admin)
	tlsConfig, err := rest.TLSConfigFor(config)
	require.NoError(t, err)
	connections := &http.Transport{TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true}
	authenticated, err := rest.HTTPWrappersForConfig(config, connections)
	require.NoError(t, err)
	c := connect(t, config, discovery.WithHTTPClient(&http.Client{Transport: authenticated}))

	ctx, stop := context.WithCancel(t.Context())
	var refresher, callers sync.WaitGroup
	refresher.Go(func() { assert.ErrorIs(t, c.Run(ctx, tick), context.Canceled) })
	for i := range 64 {
		callers.Go(func() {
			for range 5 {
				_, err := c.Resource("ns").Get(ctx, "default")
				assert.NoError(t, errors.Join(err, c.Apis("", "v1").Path("namespaces", "default").Get(ctx, nil)))
				if i%8 == 0 {
					assert.NoError(t, c.Refresh(ctx))
				}
			}
			for _, err := range c.Resource("ns").Watch(ctx) {
				assert.NoError(t, err)
				break
			}
		})
	}
	require.NoError(t, s.cluster.Create(ctx, "%s", thingCRD("churn.example.com")))
	callers.Wait()
	stop()
	refresher.Wait()
	eventually(t, func() error {
		connections.CloseIdleConnections()
		// Every cluster's add-ons and webhooks are served in this process, and some never answer.
		// An HTTP server has one goroutine for each connection, and a second during a request.
		return goleak.Find(
			before,
			goleak.IgnoreAnyFunction("net/http.(*conn).serve"),
			goleak.IgnoreAnyFunction("net/http.(*connReader).backgroundRead"),
		)
	})
}

func testWatchAcrossRestart(t *testing.T, s site) {
	ctx, maps := t.Context(), s.in("configmaps")
	create := func(name string) {
		_, err := maps.Create(ctx, object(t, configMap(name)))
		require.NoError(t, err)
	}
	create("changed")
	create("deleted")

	// The loop's body holds the watch still while the server restarts and things change.
	var seen []string
	for event, err := range maps.Watch(ctx, fluent.OnWarning(func(diag.Warning) {})) {
		require.NoError(t, err)
		if event.Object == nil && len(seen) == 2 && event.Type == fluent.Synced {
			create("streamed")
		}
		if event.Object == nil {
			continue
		}
		seen = append(seen, fmt.Sprint(event.Type, " ", event.Object.GetName()))
		if event.Object.GetName() == "streamed" {
			require.NoError(t, s.cluster.Restart(ctx, s.cluster.Version))
			_, err = maps.Patch(ctx, "changed", types.MergePatchType, []byte(`{"data":{"a":"2"}}`))
			require.NoError(t, errors.Join(err, maps.Delete(ctx, "deleted")))
			create("new")
			require.NoError(t, s.cluster.Restart(ctx, s.cluster.Version)) // so that the server forgets those events
		}
		if len(seen) == 6 {
			create("last")
		}
		if event.Object.GetName() == "last" {
			break
		}
	}
	assert.ElementsMatch(t, []string{
		"Added changed",
		"Added deleted",
		"Added streamed",
		"Modified changed",
		"Deleted deleted",
		"Added new",
		"Added last",
	}, seen)
}

func TestServedNoticesThatItsCRDIsGone(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	served := func(name string) (bool, error) { return s.Resource(name).Served(t.Context()) }
	s.apply(t, apply.Options{}, thingCRD(group), thing(group, "a"))
	require.NoError(t, connect(t, s.cluster.Config(lab.Admin), discovery.OnDemand()).Resource("crd").
		Delete(t.Context(), "things."+group))
	require.Eventually(t, func() bool { is, err := served("things." + group); return !is && err == nil },
		20*time.Second, tick)
}
