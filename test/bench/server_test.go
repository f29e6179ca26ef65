package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

// crowdedCluster starts a real server with the corpus's CRDs, or with as many generated ones, and waits until it is at rest.
func crowdedCluster(b *testing.B) *rest.Config {
	b.Helper()
	cluster, err := lab.Start(b.Context(), "1.34")
	require.NoError(b, err)
	b.Cleanup(cluster.Stop)
	installed := 0
	if corpus := os.Getenv("KUBEFLUENT_CORPUS"); corpus != "" {
		documents, err := manifest.Read(filepath.Join(corpus, "crds"))
		require.NoError(b, err)
		for _, d := range documents {
			// The server refuses one CRD, which needs its package manager.
			if cluster.CreateObject(b.Context(), d.Object) == nil {
				installed++
			}
		}
	}
	for ; installed < manyCRDs; installed++ {
		require.NoError(b, cluster.Create(
			b.Context(),
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kind%[1]ds.%[2]s},
			spec: {group: %[2]s, scope: Namespaced, names: {plural: kind%[1]ds, kind: Kind%[1]d},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: %[3]s}}]}}`,
			installed,
			groupOf(installed),
			generateSchema(installed),
		))
	}
	config, sizes := cluster.Config(lab.Admin), map[int]int{}
	require.Eventually(b, func() bool {
		document, err := cluster.Get(b.Context(), "/openapi/v2")
		sizes[len(document)]++
		return err == nil && sizes[len(document)] > 2
	}, 10*time.Minute, 3*time.Second)
	return config
}

func BenchmarkServer(b *testing.B) {
	config := crowdedCluster(b)
	b.Run("start", func(b *testing.B) { benchmarkStart(b, config) })
	b.Run("mapper", func(b *testing.B) { benchmarkMappers(b, config) })
	b.Run("poll", func(b *testing.B) { benchmarkPoll(b, config) })

	c, err := fluent.New(b.Context(), config, discovery.OnDemand())
	require.NoError(b, err)
	groups, err := restmapper.GetAPIGroupResources(clientdiscovery.NewDiscoveryClientForConfigOrDie(config))
	require.NoError(b, err)
	mapper, objects := restmapper.NewDiscoveryRESTMapper(groups), dynamic.NewForConfigOrDie(config)
	deployment := schema.GroupKind{Group: "apps", Kind: "Deployment"}
	for _, call := range []struct {
		name string
		run  func() (any, error)
	}{
		{"name/client-go", func() (any, error) { return mapper.ResourceFor(schema.GroupVersionResource{Resource: "deployments"}) }},
		{"name/kubefluent", func() (any, error) { return c.Cluster().Resolve(b.Context(), "deployments") }},
		{"kind/client-go", func() (any, error) { return mapper.RESTMapping(deployment, "v1") }},
		{"kind/kubefluent", func() (any, error) { return c.Cluster().RESTMapper().RESTMapping(deployment, "v1") }},
		{"get/client-go", func() (any, error) {
			return objects.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Get(b.Context(), "default", metav1.GetOptions{})
		}},
		{"get/kubefluent", func() (any, error) { return c.Resource("namespaces").Get(b.Context(), "default") }},
	} {
		b.Run(call.name, func(b *testing.B) { measure(b, call.run, call.run) })
	}
}

func benchmarkStart(b *testing.B, config *rest.Config) {
	object, cache := oneObject(b, false), discovery.WithCache(b.TempDir(), 0)
	ours := func(options ...discovery.Option) (*fluent.Client, error) {
		c, err := fluent.New(b.Context(), config, options...)
		if err == nil && len(c.Warnings()) > 0 {
			err = fmt.Errorf("unexpected warnings: %s", c.Warnings())
		}
		return c, err
	}
	for _, start := range []struct {
		name string
		run  func() (any, error)
	}{
		{"client-go", func() (any, error) {
			client := clientdiscovery.NewDiscoveryClientForConfigOrDie(config)
			_, resources, discoveryErr := client.ServerGroupsAndResources()
			document, err := client.OpenAPISchema()
			if err = errors.Join(discoveryErr, err); err != nil {
				return nil, err
			}
			models, err := clientGoModels(document)
			return []any{resources, models}, err
		}},
		{"download-only", func() (any, error) {
			client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
			if err != nil {
				return nil, err
			}
			body, err := client.Get().AbsPath("/openapi/v2").SetHeader("Accept", "application/json").Stream(b.Context())
			if err != nil {
				return nil, err
			}
			defer body.Close()
			return io.Copy(io.Discard, body)
		}},
		{"kubefluent", func() (any, error) { return ours() }},
		{"kubefluent-warm-cache", func() (any, error) { return ours(cache) }},
		{"kubefluent-on-demand-validate-one", func() (any, error) {
			c, err := ours(discovery.OnDemand())
			if err != nil {
				return nil, err
			}
			return c, validateOne(b, c.Cluster(), object)
		}},
	} {
		b.Run(start.name, func(b *testing.B) {
			_, err := start.run() // warms the server, and the cache
			require.NoError(b, err)
			measure(b, start.run, start.run)
		})
	}
}
