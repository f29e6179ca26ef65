package bench

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/test/lab"
)

const (
	cachedObjects = 10_000
	// fillCache is "MANAGER FORM KUBECONFIG". If it is set, this program only fills a cache, and prints what that took.
	fillCache = "KUBEFLUENT_FILL_CACHE"
)

var siteKind = schema.GroupVersionKind{Group: "bench.example.com", Version: "v1", Kind: "Site"}

// site is about 2 kB as JSON, with its managedFields.
type site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Routes []siteRoute `json:"routes"`
	} `json:"spec"`
}

type siteRoute struct {
	Host    string `json:"host"`
	Path    string `json:"path"`
	Backend string `json:"backend"`
	Port    int    `json:"port"`
}

func (s *site) DeepCopyObject() runtime.Object {
	copied := *s
	s.DeepCopyInto(&copied.ObjectMeta)
	copied.Spec.Routes = slices.Clone(s.Spec.Routes)
	return &copied
}

type siteList struct {
	metav1.TypeMeta `       json:",inline"`
	metav1.ListMeta `       json:"metadata"`
	Items           []site `json:"items"`
}

func (l *siteList) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	return &copied
}

// BenchmarkFillCache starts a manager in a new process, and waits until its cache holds all the objects of a real server.
func BenchmarkFillCache(b *testing.B) {
	cluster, err := lab.Start(b.Context(), "1.37") // only this release of the lab can stream a list
	require.NoError(b, err)
	b.Cleanup(cluster.Stop)
	require.NoError(b,
		cluster.Create(b.Context(), `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: sites.bench.example.com}, spec: {group: bench.example.com, scope: Namespaced,
		names: {plural: sites, kind: Site}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
	routes := strings.Repeat(`{host: shop.example.com, path: /api/v1/orders, backend: orders-service, port: 8080},`, 19)
	create := func(i int) error {
		return cluster.Create(b.Context(), `{apiVersion: bench.example.com/v1, kind: Site,
			metadata: {name: site-%d, namespace: default, labels: {app: shop}}, spec: {routes: [%s]}}`, i, routes)
	}
	require.Eventually(b, func() bool { return create(0) == nil }, time.Minute, 100*time.Millisecond)
	require.NoError(b, parallel.AtMost(b.Context(), 8, cachedObjects-1, func(i int) error { return create(i + 1) }))
	one, err := cluster.Get(b.Context(), "/apis/bench.example.com/v1/namespaces/default/sites/site-0")
	require.NoError(b, err)
	b.Logf("an object has %d bytes", len(one))
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	require.NoError(b, lab.WriteKubeconfig(cluster.Config(lab.Admin), kubeconfig))

	for _, form := range []string{"typed", "unstructured"} {
		for _, streams := range []bool{true, false} {
			b.Run(fmt.Sprintf("%s/streamed=%t", form, streams), func(b *testing.B) {
				milliseconds, megabytes := map[string]float64{}, map[string]float64{}
				for b.Loop() {
					for _, manager := range []string{"stock", "ours"} { // in turn, so that both meet the same machine
						child := exec.CommandContext(b.Context(), os.Args[0])
						child.Env = []string{
							fillCache + "=" + manager + " " + form + " " + kubeconfig,
							fmt.Sprint("KUBE_FEATURE_WatchListClient=", streams),
						}
						said, err := child.Output()
						require.NoError(b, err, string(said))
						var spent, peak float64
						_, err = fmt.Sscan(string(said), &spent, &peak)
						require.NoError(b, err)
						milliseconds[manager] += spent
						megabytes[manager] += peak
					}
				}
				b.ReportMetric(0, "ns/op")
				for _, manager := range []string{"stock", "ours"} {
					b.ReportMetric(milliseconds[manager]/float64(b.N), manager+"-cpu-ms")
					b.ReportMetric(megabytes[manager]/float64(b.N), manager+"-peak-MB")
				}
			})
		}
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// fillOneCache prints the processor time in milliseconds, and by how many megabytes the peak memory grew.
func fillOneCache(task string) error {
	words := strings.SplitN(task, " ", 3)
	ctrl.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", words[2])
	if err != nil {
		return err
	}
	options := ctrl.Options{Scheme: runtime.NewScheme()}
	options.Metrics.BindAddress = "0"
	options.Scheme.AddKnownTypeWithName(siteKind, &site{})
	options.Scheme.AddKnownTypeWithName(siteKind.GroupVersion().WithKind("SiteList"), &siteList{})
	metav1.AddToGroupVersion(options.Scheme, siteKind.GroupVersion())
	var object client.Object = &site{}
	if words[1] == "unstructured" {
		object = &unstructured.Unstructured{}
		object.GetObjectKind().SetGroupVersionKind(siteKind)
	}

	spentBefore, peakBefore := processorTime(), peakKilobytes()
	var m ctrl.Manager
	if words[0] == "stock" {
		m, err = ctrl.NewManager(config, options)
	} else {
		m, err = optional.NewManager(config, options)
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	informer, err := m.GetCache().GetInformer(ctx, object)
	if err != nil {
		return err
	}
	go func() { _ = m.Start(ctx) }() // a failure shows as a cache that is not full
	m.GetCache().WaitForCacheSync(ctx)
	spent, peak := processorTime()-spentBefore, peakKilobytes()-peakBefore
	if count := len(informer.(toolscache.SharedIndexInformer).GetStore().ListKeys()); count != cachedObjects {
		return fmt.Errorf("the cache has %d objects", count)
	}
	fmt.Println(spent.Milliseconds(), float64(peak)*1024/1e6)
	return nil
}
