package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/openapi"
)

// BenchmarkGrowth has pairs of sizes a factor of ten apart, so linear growth is a factor of ten too.
func BenchmarkGrowth(b *testing.B) {
	for _, crds := range []int{stockCRDs, 10 * stockCRDs, 500, 5000} {
		b.Run(fmt.Sprintf("%d-crds", crds), func(b *testing.B) { benchmarkAtSize(b, crds) })
	}
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	require.NoError(b, err)
	cluster, err := discovery.Load(b.Context(), config, discovery.OnDemand())
	require.NoError(b, err)
	const objectsInFile = 16
	file := append(testkit.Read(b, testkit.Path("manifests/builtin.yaml")), "---\n"...)
	for _, objects := range []int{1000, 10_000} {
		input := bytes.Repeat(file, (objects+objectsInFile/2)/objectsInFile)
		b.Run(fmt.Sprintf("%d-objects", objects), func(b *testing.B) {
			work := func() (any, error) {
				documents, err := manifest.Decode("many", bytes.NewReader(input))
				if err != nil {
					return nil, err
				}
				return documents, validateOne(b, cluster, documents)
			}
			measure(b, work, work)
		})
	}
}

func benchmarkAtSize(b *testing.B, crds int) {
	data, roomy := generateSpec(b, crds), diag.Limits{Bytes: 1 << 30}
	parse := func(data []byte) (*openapi.Document, error) { return openapi.Parse(data, openapi.WithLimits(roomy)) }
	b.Run("parse", func(b *testing.B) {
		b.SetBytes(int64(len(data)))
		measure(b, func() (any, error) { return parse(data) }, func() (any, error) { return parse(bytes.Clone(data)) })
	})
	doc, err := parse(data)
	require.NoError(b, err)
	b.Run("tree", func(b *testing.B) {
		work := func() (any, error) {
			c, err := fluent.New(b.Context(), nil, discovery.FromDocument(doc))
			if err != nil {
				return nil, err
			}
			return c, c.Apis(groupOf(0), "v1").Err()
		}
		measure(b, work, work)
	})
	b.Run("refresh", func(b *testing.B) {
		server, err := fluenttest.NewServer(fluenttest.Sample())
		require.NoError(b, err)
		defer server.Close()
		server.Inject("/openapi/v2", withETag("application/json", data))
		server.Inject("/apis", withETag("application/json;as=APIGroupDiscoveryList", generateDiscovery(crds)))
		cluster, err := discovery.Load(b.Context(), server.Config(), discovery.WithLimits(roomy))
		require.NoError(b, err)
		require.Equal(b, discovery.SourceV2, cluster.Catalog().Source())
		work := func() (any, error) { return cluster, cluster.Refresh(b.Context()) }
		measure(b, work, work)
	})
}

func withETag(contentType string, body []byte) fluenttest.Fault {
	return fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("ETag", `"1"`)
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		_, _ = w.Write(body)
	})
}

func generateDiscovery(crds int) []byte {
	var groups, resources []string
	for i := range crds {
		resources = append(resources, fmt.Sprintf(
			`{"resource":"kind%[1]ds","responseKind":{"kind":"Kind%[1]d"},"scope":"Namespaced","verbs":["get","list"]}`,
			i,
		))
		if groupOf(i+1) != groupOf(i) || i+1 == crds {
			groups = append(groups, fmt.Sprintf(
				`{"metadata":{"name":%q},"versions":[{"version":"v1","resources":[%s]}]}`,
				groupOf(i),
				strings.Join(resources, ","),
			))
			resources = nil
		}
	}
	return []byte(`{"items":[` + strings.Join(groups, ",") + `]}`)
}
