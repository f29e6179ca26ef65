package heal_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	v3 "github.com/google/gnostic-models/openapiv3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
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

func get(t *testing.T, config *rest.Config, path, accept string) (status int, body string, _ error) {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, http.NoBody)
	require.NoError(t, err)
	request.Header.Set("Accept", accept)
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func healed(server *fluenttest.Server, logs io.Writer) *rest.Config {
	config := server.Config()
	config.Wrap(heal.Transport(heal.Options{GroupTimeout: time.Second / 2, ClusterTimeout: time.Second / 2, Logger: slog.New(slog.NewTextHandler(logs, nil))}))
	return config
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
	passedOn := map[string]int{"401": 401, "403": 403, "429": 429, "redirect": 307}
	for name, fault := range testkit.NetworkFaults(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := small.Serve(t)
			server.Inject("/openapi/*", fluenttest.Handler(fault))
			status, body, err := get(t, healed(server, io.Discard), carsV3, "application/json")
			require.NoError(t, err)
			assert.Equal(t, max(passedOn[name], 200), status)
			assert.Equal(t, passedOn[name] == 0, strings.Contains(body, `"schemas":{}`))

			status, _, err = get(t, healed(server, io.Discard), "/openapi/v2", "application/json")
			assert.True(t, err != nil || status != 200, "there is no stand-in for the whole cluster")
		})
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
