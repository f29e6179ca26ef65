package apply_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

const owners = 500

// operands need no controller to be ready, but for the Deployment, which is exempt.
var operands = []string{
	configMap,
	secret,
	binding,
	strings.Replace(service, "spec: {", "spec: {clusterIP: None, ", 1),
	`{apiVersion: v1, kind: ServiceAccount, METADATA}`,
	deployment,
}

// BenchmarkIdleOwners reconciles each of 500 owners of six operands once, with Prune and Wait, when nothing has changed.
func BenchmarkIdleOwners(b *testing.B) {
	log.SetLogger(logr.Discard())
	cluster, err := lab.Start(b.Context(), "1.34")
	require.NoError(b, err)
	b.Cleanup(cluster.Stop)
	var requests counter
	config := cluster.Config(lab.Admin)
	informers, err := cache.New(config, cache.Options{})
	require.NoError(b, err)
	go func() { _ = informers.Start(b.Context()) }()
	require.True(b, informers.WaitForCacheSync(b.Context()))
	config.Wrap(requests.wrap)
	c, err := fluent.New(b.Context(), config, discovery.OnDemand())
	require.NoError(b, err)

	var inputs [owners][]manifest.Document
	var references [owners]*metav1.OwnerReference
	for i := range owners {
		name := fmt.Sprint("o", i)
		written := strings.ReplaceAll(
			"---\n"+strings.Join(operands, "\n---\n"),
			"METADATA",
			"metadata: {name: "+name+"}",
		)
		inputs[i], err = manifest.Decode("input.yaml", strings.NewReader(written))
		require.NoError(b, err)
		owner := &unstructured.Unstructured{}
		owner.SetName(name)
		owner, err = c.Resource("limitranges").Namespace("default").Create(b.Context(), owner)
		require.NoError(b, err)
		references[i] = metav1.NewControllerRef(owner, owner.GroupVersionKind())
	}
	cached := func(ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (metav1.Object, error) {
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(kind)
		return object, informers.Get(ctx, key, object)
	}
	for _, variant := range []struct {
		name  string
		cache apply.Cache
	}{{"without a cache", nil}, {"with a cache", cached}} {
		reconcileAll := func(b *testing.B) {
			for i, owner := range references {
				_, err := apply.Apply(b.Context(), c, inputs[i], apply.Options{
					Set:       owner.Name + "-operands",
					Prune:     true,
					Wait:      true,
					Force:     true,
					Owner:     owner,
					Cache:     variant.cache,
					Overrides: []apply.Override{{Kind: "Deployment", Option: "ready", Value: "true"}},
				})
				require.NoError(b, err)
			}
		}
		b.Run(variant.name, func(b *testing.B) {
			reconcileAll(b)
			time.Sleep(time.Second) // for the informers
			requests.Store(0)
			for b.Loop() {
				reconcileAll(b)
			}
			b.ReportMetric(float64(requests.Load())/float64(b.N), "requests/op")
		})
	}
}
