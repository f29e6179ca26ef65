package discovery_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

var (
	cars = schema.GroupVersion{Group: "car.example.com", Version: "v1"}
	// brief is short enough to wait out, and long enough for a busy machine.
	brief = []discovery.Option{discovery.WithGroupTimeout(time.Second), discovery.WithClusterTimeout(time.Second)}
)

func load(t *testing.T, config *rest.Config, options ...discovery.Option) *discovery.Cluster {
	t.Helper()
	cluster, err := discovery.Load(t.Context(), config, options...)
	require.NoError(t, err)
	return cluster
}

func codes(warnings diag.Warnings) (all []diag.Code) {
	for _, w := range warnings {
		all = append(all, w.Code)
	}
	return all
}

func TestALoadCostsWhatTheDocsSay(t *testing.T) {
	server := small.Serve(t)
	aggregated := load(t, server.Config()).Catalog()
	assert.ElementsMatch(t, []string{"GET /version", "GET /api", "GET /apis", "GET /openapi/v2"}, server.Requests())
	assert.Empty(t, aggregated.Check())

	onDemand := load(t, server.Config(), discovery.OnDemand())
	assert.Len(t, server.Requests(), 3)
	for range 2 {
		doc, err := onDemand.Document(t.Context(), cars)
		require.NoError(t, err)
		assert.Len(t, doc.SchemaNames(), 2)
	}
	assert.Equal(t, []string{"GET /openapi/v3", "GET /openapi/v3/apis/car.example.com/v1?hash=H1"}, server.Requests())

	server.Inject("/api*", small.Legacy)
	assert.Equal(t, aggregated.Resources(), load(t, server.Config()).Catalog().Resources())
	assert.Len(t, server.Requests(), 4+5)
}

func TestEachSourceFallsBackToTheNext(t *testing.T) {
	notFound := fluenttest.Status(http.StatusNotFound)
	v2 := string(testkit.Read(t, testkit.Path("snapshot-format-1/openapi_v2.json")))
	for name, tc := range map[string]struct {
		faults  map[string]fluenttest.Fault
		source  discovery.Source
		codes   []diag.Code
		message string
	}{
		"403":       {map[string]fluenttest.Fault{"/openapi/v2": fluenttest.Status(403)}, "openapi-v3", []diag.Code{diag.FetchFailed}, "the fetch failed (403, application/json)"},
		"406":       {map[string]fluenttest.Fault{"/openapi/v2": fluenttest.Status(406)}, "openapi-v3", []diag.Code{diag.FetchFailed}, "(406, "},
		"a page":    {map[string]fluenttest.Fault{"/openapi/v2": small.Body("<html>")}, "openapi-v3", []diag.Code{diag.ParseFailed}, "fetched (200, text/html; charset=utf-8), but the parse failed"},
		"cut short": {map[string]fluenttest.Fault{"/openapi/v2": small.Body(v2[:900])}, "openapi-v3", []diag.Code{diag.ParseFailed}, "ends in the middle, at offset 900"},
		"swagger.json": {
			map[string]fluenttest.Fault{"/openapi/*": notFound, "/swagger.json": small.Body(v2)},
			"swagger-json", []diag.Code{diag.FetchFailed, diag.FetchFailed}, "going on with /openapi/v3",
		},
		"discovery alone": {map[string]fluenttest.Fault{"/openapi/*": notFound}, "discovery", []diag.Code{diag.FetchFailed, diag.FetchFailed, diag.FetchFailed}, "404"},
		"one v3 document hangs": {
			map[string]fluenttest.Fault{"/openapi/v2": notFound, "/openapi/v3/apis/car.example.com/v1": fluenttest.Hang()},
			"openapi-v3", []diag.Code{diag.FetchFailed, diag.FetchFailed}, "404",
		},
		"a gap in v2": {map[string]fluenttest.Fault{"/openapi/v2": small.Replace("/apis/car.", "/apis/van.")}, "openapi-v2", []diag.Code{diag.SpecMissing}, "taken from /openapi/v3"},
		"a gap in both": {
			map[string]fluenttest.Fault{"/openapi/*": small.Replace("apis/car.", "apis/van.")}, "openapi-v2", []diag.Code{diag.SpecMissing}, "work from discovery",
		},
		"no discovery": {map[string]fluenttest.Fault{"/api*": fluenttest.Status(403)}, "openapi-v2", []diag.Code{diag.DiscoveryFailed, diag.DiscoveryFailed}, "403"},
	} {
		t.Run(name, func(t *testing.T) {
			server := small.Serve(t)
			for path, fault := range tc.faults {
				server.Inject(path, fault)
			}
			catalog := load(t, server.Config(), brief...).Catalog()
			assert.Equal(t, tc.source, catalog.Source())
			require.Equal(t, tc.codes, codes(catalog.Check()))
			assert.Contains(t, catalog.Warnings()[0].Message, tc.message)
			_, err := catalog.Resolve("wheels")
			require.NoError(t, err)
			assert.Contains(t, fmt.Sprint(operationPaths(catalog)),
				"/apis/car.example.com/v1/namespaces/{namespace}/wheels ")
		})
	}
}

func operationPaths(catalog *discovery.Catalog) (paths []string) {
	for _, operation := range catalog.Operations() {
		paths = append(paths, operation.Path)
	}
	return paths
}

func TestWithNothingUsableEveryAttemptIsListed(t *testing.T) {
	for _, options := range [][]discovery.Option{nil, {discovery.OnDemand()}} {
		server := small.Serve(t)
		server.Inject("/*", fluenttest.Status(http.StatusForbidden))
		server.Inject("/openapi/v2", small.Body("<html>"))
		cluster, err := discovery.Load(t.Context(), server.Config(), options...)
		assert.Nil(t, cluster)
		var failure *discovery.LoadError
		require.ErrorAs(t, err, &failure)
		assert.Len(t, failure.Attempts, 5)
		assert.Contains(t, err.Error(), server.Config().Host+"/apis: the fetch failed (403, application/json)")
		assert.Contains(t, err.Error(), "/openapi/v2: fetched (200, text/html; charset=utf-8), but the parse failed")
	}
}

func TestAGroupThatDoesNotRespondCostsOneWarning(t *testing.T) {
	for _, fault := range []fluenttest.Fault{fluenttest.Hang(), fluenttest.Status(503), fluenttest.Status(404), small.Body("{}")} {
		server := small.Serve(t)
		server.Inject("/apis", small.Legacy)
		server.Inject("/apis/car.example.com/v1", fault)
		catalog := load(t, server.Config(), brief...).Catalog()
		require.Equal(t, []diag.Code{diag.GroupUnavailable}, codes(catalog.Warnings()))
		assert.Equal(t, "v1.car.example.com", catalog.Warnings()[0].APIService)
		for _, name := range []string{"wheels", "wheels.car.example.com"} {
			_, err := catalog.Resolve(name)
			require.ErrorAs(t, err, new(*discovery.UnavailableError))
		}
		_, err := catalog.Resolve("wheels.house.example.com")
		assert.True(t, meta.IsNoMatchError(err), "another group's outage casts no doubt")
	}
}

func TestOddButValidDiscovery(t *testing.T) {
	for name, fault := range map[string]fluenttest.Fault{
		"stale, yet it responds": small.Replace(`"Current"`, `"Stale"`),
		"no kind":                small.Replace(`{"group":"","version":"","kind":"Wheel"}`, "null"),
		"an empty kind":          small.Replace(`{"group":"","version":"","kind":"Wheel"}`, "{}"),
		"v2beta1": func(http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.Contains(t, r.Header.Get("Accept"), "v=v2beta1")
				w.Header().Set("Content-Type", "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList")
				_, _ = w.Write(testkit.Read(t, testkit.Path("snapshot-format-1/apis_aggregated.json")))
			})
		},
	} {
		server := small.Serve(t)
		server.Inject("/apis", fault)
		catalog := load(t, server.Config()).Catalog()
		assert.Empty(t, catalog.Warnings(), name)
		_, err := catalog.Resolve("wheels")
		require.NoError(t, err, name)
	}

	server := small.Serve(t)
	server.Inject("/apis", small.Legacy)
	server.Inject("/apis/car.example.com/v1", small.Body(`{"resources": []}`))
	assert.Empty(t, load(t, server.Config()).Catalog().Warnings())
}

func TestAGatewaysPrefixIsAppliedOnce(t *testing.T) {
	for _, indexPrefix := range []string{"", "/c/one", "https://example.invalid"} {
		server := small.Serve(t)
		server.Inject("/c/one/*", func(next http.Handler) http.Handler { return http.StripPrefix("/c/one", next) })
		server.Inject("/c/one/openapi/v2", fluenttest.Status(http.StatusNotFound))
		server.Inject("/c/one/openapi/v3", small.Replace(`"/openapi`, `"`+indexPrefix+"/openapi"))
		server.Inject("/c/one/openapi/v3/api/v1", func(next http.Handler) http.Handler { // its hash is stale
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("hash") {
					http.Redirect(w, r, "/openapi/v3/api/v1?hash=H2", http.StatusMovedPermanently)
					return
				}
				next.ServeHTTP(w, r)
			})
		})
		config := server.Config()
		config.Host += "/c/one/"
		assert.Len(t, load(t, config).Catalog().Documents(), 5)
		for _, request := range server.Requests() {
			assert.Equal(t, 1, strings.Count(request, "/c/one/"), request)
		}
	}
}

func TestRetryAfterIsHonouredWithinBounds(t *testing.T) {
	server := small.Serve(t)
	var busy, wait atomic.Int64
	server.Inject("/openapi/v2", func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if busy.Add(-1) < 0 {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Retry-After", fmt.Sprint(wait.Load()))
			w.WriteHeader(http.StatusTooManyRequests)
		})
	})
	busy.Store(2)
	assert.Empty(t, load(t, server.Config()).Catalog().Warnings())
	busy.Store(100)
	assert.Equal(t, discovery.SourceV3, load(t, server.Config()).Catalog().Source())
	assert.EqualValues(t, 94, busy.Load())

	wait.Store(9)
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	_, err := discovery.Load(ctx, server.Config())
	require.ErrorIs(t, err, context.Canceled)
}

func TestAResponseIsLimitedAfterDecompression(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/openapi/v2", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		for zipped, err := gzip.NewWriter(w), error(nil); err == nil; {
			_, err = zipped.Write(make([]byte, 1<<20))
			if err == nil {
				err = zipped.Flush()
			}
		}
	}))
	warnings := load(t, server.Config(), discovery.WithLimits(diag.Limits{Bytes: 1 << 20})).Catalog().Warnings()
	require.Equal(t, []diag.Code{diag.LimitExceeded}, codes(warnings))
	assert.Contains(t, warnings[0].Message, "past the Bytes limit of 1048576")
}

func TestStrictRefusesTheChosenCodes(t *testing.T) {
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	require.NoError(t, err)
	load(t, config, discovery.Strict(diag.ReferenceLoop))
	_, err = discovery.Load(t.Context(), config, discovery.OnDemand(), discovery.Strict(diag.DanglingReference))
	var refusal *diag.StrictError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "v1alpha1.dangling.example.com", refusal.Warnings[0].APIService, "every schema is checked")
	_, err = discovery.Load(t.Context(), config, discovery.Strict())
	require.ErrorAs(t, err, &refusal)
	assert.Greater(t, len(refusal.Warnings), 3)
}

func TestTheCallersConfigIsNotChanged(t *testing.T) {
	config := small.Serve(t).Config()
	before := *config
	load(t, config)
	assert.Equal(t, before, *config)
}

func TestAFailedLoadIsNotAMissingObject(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/*", fluenttest.Status(http.StatusNotFound))
	_, err := discovery.Load(t.Context(), server.Config())
	require.ErrorAs(t, err, new(*discovery.LoadError))
	assert.False(t, apierrors.IsNotFound(err))
}
