package optional_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/optional"
)

const patience, tick = time.Minute, 10 * time.Millisecond

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // their rate limiter remembers the real clock, which would stop a bubble
	m.Run()
}

func newManager(t *testing.T) (manager.Manager, *fluenttest.Server) {
	t.Helper()
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	_, err = server.AddCRD([]byte(certificateCRD))
	require.NoError(t, err)
	m, err := optional.NewManager(
		server.Config(),
		ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}},
		optional.Grace(time.Second),
	)
	require.NoError(t, err)
	return m, server
}

func start(t *testing.T, m manager.Manager) {
	t.Helper()
	ended := make(chan error)
	go func() { ended <- m.Start(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
}

func await(t *testing.T, m manager.Manager, state optional.State, reason optional.Reason) optional.Status {
	t.Helper()
	var status optional.Status
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		status = optional.Statuses(m)[0]
		assert.Equal(c, fmt.Sprint(state, reason), fmt.Sprint(status.State, status.Reason), status)
	}, patience, tick)
	return status
}

func TestWhatCannotWorkIsRefusedWhenItIsAdded(t *testing.T) {
	m, server := newManager(t)
	stock, err := ctrl.NewManager(server.Config(), ctrl.Options{})
	require.NoError(t, err)
	require.NoError(t, optional.Add(m, "taken", setUpCertificates, newCertificate()))
	for want, err := range map[string]error{
		"must come from optional.NewManager": optional.Add(stock, "a", setUpCertificates, newCertificate()),
		`"taken" already`:                    optional.Add(m, "taken", setUpCertificates, newCertificate()),
		"an object of each kind":             optional.Add(m, "a", setUpCertificates),
		"a set-up function":                  optional.Add(m, "a", nil, newCertificate()),
		"Kind' is missing":                   optional.Add(m, "a", setUpCertificates, &unstructured.Unstructured{}),
		`no optional controller "typo"`:      optional.Ready(m, "typo")(nil),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestASetUpThatFailsOrPanicsIsTriedAgain(t *testing.T) {
	t.Parallel()
	m, _ := newManager(t)
	var calls, started atomic.Int64
	require.NoError(t, optional.Add(m, "flaky", func(run manager.Manager) error {
		err := run.Add(manager.RunnableFunc(func(context.Context) error {
			if started.Add(1) == 1 {
				return errors.New("the controller gave up")
			}
			return nil
		}))
		switch calls.Add(1) {
		case 1:
			return errors.ErrUnsupported
		case 2:
			panic("oops")
		}
		return errors.Join(err, setUpCertificates(run))
	}, newCertificate()))
	start(t, m)
	require.ErrorContains(t, await(t, m, optional.Failed, "controller-failed").Err, "failed")
	require.ErrorContains(t, optional.Ready(m)(nil), "flaky is failed")
	await(t, m, optional.Running, "")
	assert.EqualValues(t, 4, calls.Load())
	assert.EqualValues(t, 2, started.Load(), "nothing of a failed set-up starts")
	require.NoError(t, optional.Ready(m, "flaky")(nil))
}

func TestABrokenConversionShowsInTheStatusTheReadsAndTheGauges(t *testing.T) {
	t.Parallel()
	m, server := newManager(t)
	require.NoError(t, optional.Add(m, "gauged", setUpCertificates, newCertificate()))
	undo := server.Inject(
		"/apis/cert-manager.io/v1/*",
		fluenttest.FailConversion(
			schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1alpha2", Kind: "Certificate"},
		),
	)
	start(t, m)
	assert.Equal(t, diag.CABundleWrongCA, await(t, m, optional.Waiting, "conversion-failed").Cause)

	list := &unstructured.UnstructuredList{
		Object: map[string]any{"apiVersion": "cert-manager.io/v1", "kind": "CertificateList"},
	}
	for _, reader := range []client.Reader{m.GetClient(), m.GetCache()} {
		for _, err := range []error{reader.List(t.Context(), list), reader.Get(t.Context(), client.ObjectKey{Name: "a"}, newCertificate())} {
			require.ErrorAs(t, err, new(*optional.UnusableError))
			require.ErrorAs(t, err, new(*fluent.ConversionError))
		}
	}
	scrape := func() string {
		page := httptest.NewRecorder()
		promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{}).
			ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		return page.Body.String()
	}
	assert.Contains(
		t,
		scrape(),
		`kubefluent_optional_controller_state{cause="ca-bundle-wrong-ca",controller="gauged",reason="conversion-failed",state="waiting"} 1`,
	)
	assert.Contains(t, scrape(), `kubefluent_optional_controller_running{controller="gauged"} 0`)
	assert.Contains(t, scrape(),
		`kubefluent_api_warnings{api_service="v1alpha1.down.example.com",code="group-unavailable"}`)

	undo()
	await(t, m, optional.Running, "")
	assert.Contains(t, scrape(), `kubefluent_optional_controller_running{controller="gauged"} 1`)
	require.NoError(t, m.GetCache().List(t.Context(), list))
	_, ours := discovery.ClusterOf(m.GetRESTMapper())
	assert.True(t, ours)
}

func TestAControllerWaitsForAKindThatItWatchesAndDidNotName(t *testing.T) {
	t.Parallel()
	m, server := newManager(t)
	issuer := newCertificate()
	issuer.SetKind("Issuer")
	require.NoError(t, optional.Add(m, "unnamed", func(run manager.Manager) error {
		return ctrl.NewControllerManagedBy(run).For(newCertificate()).Owns(issuer).Complete(reconcile.Func(nil))
	}, newCertificate()))
	start(t, m)
	require.ErrorContains(t, await(t, m, optional.Waiting, "not-served").Err, "Issuer is not served")
	remove, err := server.AddCRD(
		[]byte(strings.NewReplacer("certificates", "issuers", "Certificate", "Issuer").Replace(certificateCRD)),
	)
	require.NoError(t, err)
	await(t, m, optional.Running, "")
	remove()
	await(t, m, optional.Waiting, "not-served")
}

// A probe lists one object, so it can pass where the whole list fails.
func TestAListThatFailsAfterTheProbePassedIsNoHang(t *testing.T) {
	t.Parallel()
	m, server := newManager(t)
	undo := server.Inject("/apis/cert-manager.io/v1/*", func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if limit := r.URL.Query().Get("limit"); limit != "" && limit != "1" {
				next = fluenttest.FailConversion(
					schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1alpha2", Kind: "Certificate"},
				)(nil)
			}
			next.ServeHTTP(w, r)
		})
	})
	require.NoError(t, optional.Add(m, "late", setUpCertificates, newCertificate()))
	start(t, m)
	await(t, m, optional.Failed, "conversion-failed")
	require.ErrorAs(t, m.GetCache().Get(t.Context(), client.ObjectKey{Name: "a"}, newCertificate()),
		new(*optional.UnusableError))
	undo()
	require.Eventually(t, func() bool {
		return apierrors.IsNotFound(m.GetCache().Get(t.Context(), client.ObjectKey{Name: "a"}, newCertificate())) &&
			optional.Ready(m)(nil) == nil
	}, patience, tick)
}

func TestOwnersAreReconciledWhenTheOwnedKindGoes(t *testing.T) {
	t.Parallel()
	m, server := newManager(t)
	var sawUsable, sawAbsent atomic.Bool
	owner := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	require.NoError(t, optional.Add(m, "owners", func(run manager.Manager) error {
		return ctrl.NewControllerManagedBy(run).
			For(owner).
			WatchesRawSource(optional.Owns(run, owner, newCertificate())).
			Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
				err := m.GetCache().Get(ctx, client.ObjectKey{Namespace: "a", Name: "a"}, newCertificate())
				sawUsable.Store(apierrors.IsNotFound(err) && !meta.IsNoMatchError(err))
				sawAbsent.Store(meta.IsNoMatchError(err))
				return ctrl.Result{}, nil
			}))
	}, owner))
	start(t, m)
	require.Eventually(t, sawUsable.Load, patience, tick)
	server.RemoveCRD(schema.GroupResource{Group: "cert-manager.io", Resource: "certificates"})
	require.Eventually(t, sawAbsent.Load, patience, tick)
}
