package heal_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	models "k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/internal/transport"
)

func modelNames(t *testing.T, config *rest.Config) []string {
	t.Helper()
	document, err := clientdiscovery.NewDiscoveryClientForConfigOrDie(config).OpenAPISchema()
	require.NoError(t, err)
	read, err := models.NewOpenAPIData(document)
	require.NoError(t, err)
	return read.ListModels()
}

func TestV2IsBuiltFromV3UnlessTheUserIsRefused(t *testing.T) {
	t.Parallel()
	want := modelNames(t, healed(small.Serve(t), io.Discard))
	faults := map[string]fluenttest.Fault{
		"404": fluenttest.Status(404), "500": fluenttest.Status(500), "empty": small.Body(""),
		"truncated": fluenttest.Rewrite(func(body []byte) []byte { return body[:len(body)/2] }),
	}
	for name, fault := range testkit.NetworkFaults(t) {
		faults[name] = fluenttest.Handler(fault)
	}
	passedOn := map[string]int{"401": 401, "403": 403, "429": 429, "redirect": 307}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := small.Serve(t)
			server.Inject("/openapi/v2", fault)
			var logs bytes.Buffer
			config := healedWith(server, &logs, heal.Options{ClusterTimeout: timeoutFor(name)})
			got := ask(t, config, "/openapi/v2")
			if passedOn[name] != 0 {
				assert.Equal(t, passedOn[name], got.status)
				assert.Equal(t, passedOn[name], ask(t, config, "/openapi/v2", "Accept", protobufV2).status)
				assert.NotContains(t, strings.Join(server.Requests(), " "), "/openapi/v3")
				return
			}
			require.NoError(t, readV2JSON([]byte(got.body)))
			assert.Equal(t, "no-store", got.header.Get("Cache-Control"))
			assert.Equal(t, want, modelNames(t, config))
			assert.Contains(t, logs.String(), "fell-back")
			testkit.AssertPrintable(t, logs.String())
		})
	}
}

func TestOneV3DocumentCostsOnlyItsOwnTypes(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault fluenttest.Fault
		lost  bool
	}{
		"hanging":   {fluenttest.Hang(), true},
		"forbidden": {fluenttest.Status(403), true},
		"a page":    {small.Body("<html>"), true},
		"busy":      {busyOnce(http.StatusTooManyRequests), false},
		"damaged":   {small.Replace(`"integer"`, `"int"`), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := small.Serve(t)
			server.Inject("/openapi/v2", fluenttest.Status(500))
			undo := server.Inject("/openapi/v3/apis/car*", tc.fault)
			var logs bytes.Buffer
			config := healedWith(server, &logs, heal.Options{GroupTimeout: 2 * time.Second})
			names := strings.Join(modelNames(t, config), " ")
			assert.Contains(t, names, "house")
			assert.Equal(t, tc.lost, !strings.Contains(names, "car"), names)
			assert.Equal(t, tc.lost, strings.Contains(logs.String(), "left out of /openapi/v2"))

			undo()
			assert.Contains(t, strings.Join(modelNames(t, config), " "), "car")
		})
	}
}

func TestTheFailureOfV2IsPassedOnIfV3CannotReplaceIt(t *testing.T) {
	for _, lost := range []string{"/openapi/v3", "/openapi/v3/api/v1", "/openapi/v3/*"} {
		server := small.Serve(t)
		server.Inject("/openapi/v2", fluenttest.Status(502))
		server.Inject(lost, fluenttest.Status(404))
		assert.Equal(t, 502, ask(t, healed(server, io.Discard), "/openapi/v2", "Accept", protobufV2).status, lost)
	}
}

func TestAnIndexCannotLeadElsewhere(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/openapi/v2", fluenttest.Status(500))
	server.Inject(
		"/openapi/v3",
		small.Body(`{"paths": {"api/v1": {"serverRelativeURL": "/other"}, "../../api/v1/secrets": {}, "": {}}}`),
	)
	assert.Equal(t, 200, ask(t, healed(server, io.Discard), "/openapi/v2").status)
	assert.Equal(t, []string{"GET /openapi/v2", "GET /openapi/v3", "GET /openapi/v3/api/v1"}, server.Requests())
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// This one has no network, so that the clock can be the test's own.
func TestADocumentThatWaitsInTheServersQueueIsNotLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		readyAfter := map[string]time.Duration{
			"a":       2 * time.Second,
			"b":       4 * time.Second,
			"c":       6 * time.Second,
			"hanging": time.Hour,
		}
		server := roundTripper(func(r *http.Request) (*http.Response, error) {
			response, name := httptest.NewRecorder(), path.Base(r.URL.Path)
			switch name {
			case "v2":
				response.WriteHeader(http.StatusInternalServerError)
			case "v3":
				fmt.Fprint(response, `{"paths": {"a": {}, "b": {}, "c": {}, "hanging": {}}}`)
			default:
				if err := transport.Sleep(r.Context(), time.Until(start.Add(readyAfter[name]))); err != nil {
					return nil, err
				}
				fmt.Fprintf(response, `{"openapi": "3.0.0", "components": {"schemas": {%q: {}}}}`, name)
			}
			return response.Result(), nil
		})
		assert.Equal(t, []string{"a", "b", "c"},
			modelNames(t, &rest.Config{Transport: server, WrapTransport: heal.Transport(heal.Options{})}))
		assert.Equal(t, 10*time.Second, time.Since(start), "the hanging one is given up once the others are in")
	})
}

func TestTheV3DocumentsTogetherAreWithinTheLimitOnSize(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/openapi/v2", fluenttest.Status(500))
	server.Inject("/openapi/v3/*", small.Body(validV3))
	for limit, status := range map[int]int{2 * len(validV3): 500, 20 * len(validV3): 200} {
		limited := healedWith(server, io.Discard, heal.Options{Limits: diag.Limits{Bytes: limit}})
		assert.Equal(t, status, ask(t, limited, "/openapi/v2").status)
	}
}
