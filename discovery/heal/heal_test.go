package heal_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v3 "github.com/google/gnostic-models/openapiv3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	models "k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func ExampleTransport() {
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // a cluster with a dangling $ref
	if err != nil {
		log.Fatal(err)
	}
	config.Wrap(heal.Transport(heal.Options{}))

	// From here on it is plain client-go.
	document, err := clientdiscovery.NewDiscoveryClientForConfigOrDie(config).OpenAPISchema()
	if err != nil {
		log.Fatal(err)
	}
	_, err = models.NewOpenAPIData(document)
	fmt.Println(err)
	// Output: <nil>
}

const carsV3 = "/openapi/v3/apis/car.example.com/v1?hash=H1"

const protobufV2 = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"

type response struct {
	status int
	header http.Header
	body   string
}

// send makes a GET, with pairs of names and values as its header.
func send(t *testing.T, config *rest.Config, path string, header ...string) (response, error) {
	t.Helper()
	roundTripper, err := rest.TransportFor(config)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, http.NoBody)
	require.NoError(t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	got, err := roundTripper.RoundTrip(request)
	if err != nil {
		return response{}, err
	}
	defer got.Body.Close()
	data, err := io.ReadAll(got.Body)
	return response{got.StatusCode, got.Header, string(data)}, err
}

func ask(t *testing.T, config *rest.Config, path string, header ...string) response {
	t.Helper()
	got, err := send(t, config, path, header...)
	require.NoError(t, err)
	return got
}

func get(t *testing.T, config *rest.Config, path, accept string) (status int, body string, _ error) {
	t.Helper()
	got, err := send(t, config, path, "Accept", accept)
	return got.status, got.body, err
}

// busyOnce asks the first request to come again.
func busyOnce(status int) fluenttest.Fault {
	var asked atomic.Bool
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if asked.Swap(true) {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(status)
		})
	}
}

func healed(server *fluenttest.Server, logs io.Writer) *rest.Config {
	return healedWith(server, logs, heal.Options{})
}

func healedWith(server *fluenttest.Server, logs io.Writer, options heal.Options) *rest.Config {
	config := server.Config()
	options.Logger = slog.New(slog.NewTextHandler(logs, nil))
	config.Wrap(heal.Transport(options))
	return config
}

// timeoutFor is short for a fault that only a timeout ends, and otherwise the default, which a busy machine needs.
func timeoutFor(fault string) time.Duration {
	return map[string]time.Duration{"hang": time.Second / 2, "trickle": time.Second / 4}[fault]
}

func TestAV3DocumentIsRepairedInEitherEncodingAndLoggedOnce(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/openapi/*", small.Replace(`"integer"`, `"int"`))
	var logs bytes.Buffer
	config := healed(server, &logs)
	_, body, err := get(t, config, carsV3, "application/json")
	require.NoError(t, err)
	assert.Contains(t, body, `"integer"`)

	_, body, err = get(t, config, carsV3, "application/com.github.proto-openapi.spec.v3@v1.0+protobuf")
	require.NoError(t, err)
	var document v3.Document
	require.NoError(t, proto.Unmarshal([]byte(body), &document))
	assert.Len(t, document.GetComponents().GetSchemas().GetAdditionalProperties(), 2)
	assert.Equal(t, 2, strings.Count(logs.String(), "invalid-schema"), "once for each of the two schemas")
}

func TestOnlyAnAddOnsFailureIsCoveredUp(t *testing.T) {
	t.Parallel()
	passedOn := map[string]int{
		"401":      401,
		"403":      403,
		"429":      429,
		"503":      503,
		"redirect": 307,
	} // each status comes with Retry-After
	for name, fault := range testkit.NetworkFaults(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := small.Serve(t)
			server.Inject("/openapi/*", fluenttest.Handler(fault))
			config := healedWith(
				server,
				io.Discard,
				heal.Options{GroupTimeout: timeoutFor(name), ClusterTimeout: timeoutFor(name)},
			)
			status, body, err := get(t, config, carsV3, "application/json")
			require.NoError(t, err)
			assert.Equal(t, max(passedOn[name], 200), status)
			assert.Equal(t, passedOn[name] == 0, strings.Contains(body, `"schemas":{}`))

			status, _, err = get(t, config, "/openapi/v2", "application/json")
			assert.True(t, err != nil || status != 200, "there is nothing to build it from")
		})
	}
}

func TestAV3DocumentsStatusDecidesOnAStandIn(t *testing.T) {
	for _, tc := range []struct {
		path         string
		status, want int
	}{
		{carsV3, 500, 200},
		{carsV3, 503, 200}, // with no Retry-After, as for an add-on that is down
		{carsV3, 404, 200},
		{carsV3, 400, 400},
		{"/openapi/v3/apis/unlisted/v1", 404, 404},
	} {
		server := small.Serve(t)
		server.Inject("/openapi/*", fluenttest.Status(tc.status))
		response := ask(t, healed(server, io.Discard), tc.path)
		assert.Equal(t, tc.want, response.status, tc)
		assert.Equal(t, tc.want == 200, response.header.Get("Cache-Control") == "no-store", tc)
	}
}

func TestClientGoRetriesAV3DocumentThroughARestart(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/openapi/v3/apis/car*", busyOnce(http.StatusServiceUnavailable))
	paths, err := clientdiscovery.NewDiscoveryClientForConfigOrDie(healed(server, io.Discard)).OpenAPIV3().Paths()
	require.NoError(t, err)
	document, err := paths["apis/car.example.com/v1"].Schema("application/json")
	require.NoError(t, err)
	assert.Contains(t, string(document), "Door")
}

func TestAServerThatIsAwayGetsNoStandIn(t *testing.T) {
	server := small.Serve(t)
	config := healed(server, io.Discard)
	server.Close()
	for _, path := range []string{carsV3, "/openapi/v2"} {
		_, _, err := get(t, config, path, "application/json")
		assert.True(t, utilnet.IsConnectionRefused(err), err)
	}
}

func TestEveryOtherRequestPassesUntouched(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/*", small.Body("untouched"))
	for _, path := range []string{"/apis", "/openapi/v3", "/api/v1/namespaces/a/services/b/proxy/openapi/v2", "/apis/openapi/v2"} {
		_, body, err := get(t, healed(server, io.Discard), path, "*/*")
		require.NoError(t, err)
		assert.Equal(t, "untouched", body)
	}
}
