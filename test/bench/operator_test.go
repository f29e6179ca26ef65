package bench

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubefluent/kubefluent/discovery"
)

// benchmarkMappers starts each mapper as a manager does, and maps three kinds of three groups.
func benchmarkMappers(b *testing.B, config *rest.Config) {
	for _, mapper := range []struct {
		name  string
		start func(*rest.Config, *http.Client) (meta.RESTMapper, error)
	}{{"controller-runtime", apiutil.NewDynamicRESTMapper}, {"kubefluent", discovery.MapperProvider()}} {
		start := func() (any, error) {
			client, err := rest.HTTPClientFor(config)
			if err != nil {
				return nil, err
			}
			started, err := mapper.start(config, client)
			for _, kind := range []schema.GroupKind{{Kind: "ConfigMap"}, {Group: "apps", Kind: "Deployment"}, {Group: "coordination.k8s.io", Kind: "Lease"}} {
				if err == nil {
					_, err = started.RESTMapping(kind, "v1")
				}
			}
			return started, err
		}
		b.Run(mapper.name, func(b *testing.B) { measure(b, start, start) })
	}
}

// benchmarkPoll sends the request of an idle operator, and reports what one costs the server.
func benchmarkPoll(b *testing.B, config *rest.Config) {
	client, err := rest.HTTPClientFor(config)
	require.NoError(b, err)
	get := func(path string, header http.Header) (*http.Response, []byte) {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, config.Host+path, nil)
		require.NoError(b, err)
		request.Header = header
		response, err := client.Do(request)
		require.NoError(b, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(b, err)
		return response, body
	}
	serverCPU := func() float64 {
		_, metrics := get("/metrics", http.Header{}) //nolint:bodyclose // get closes it
		seconds, err := strconv.ParseFloat(
			string(regexp.MustCompile(`(?m)^process_cpu_seconds_total (.+)$`).FindSubmatch(metrics)[1]),
			64,
		)
		require.NoError(b, err)
		return seconds
	}
	header := http.Header{"Accept": {clientdiscovery.AcceptV2}}
	first, _ := get("/apis", header) //nolint:bodyclose // get closes it
	header.Set("If-None-Match", first.Header.Get("ETag"))
	before := serverCPU()
	for b.Loop() {
		response, _ := get("/apis", header) //nolint:bodyclose // get closes it
		require.Equal(b, http.StatusNotModified, response.StatusCode)
	}
	b.ReportMetric((serverCPU()-before)*1e6/float64(b.N), "server-µs/op")
}
