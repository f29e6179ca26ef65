package optional_test

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubefluent/kubefluent/fluent/optional"
)

// custom is the Go type of a custom resource. Its parameter only makes it a different type for each kind.
type custom[K any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size"`
}

func (c *custom[K]) DeepCopyObject() runtime.Object {
	copied := *c
	c.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

type customList[K any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []custom[K] `json:"items"`
}

func (l *customList[K]) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	return &copied
}

type (
	widgetKind  struct{}
	gadgetKind  struct{}
	routeKind   struct{}
	monitorKind struct{}

	widget     = custom[widgetKind]
	widgetList = customList[widgetKind]
	gadget     = custom[gadgetKind]
	route      = custom[routeKind]
	monitor    = custom[monitorKind]
)

var (
	kindNames  = []string{"ConfigMap", "Gadget", "Monitor", "Route", "Widget"}
	namespaces = []string{"t1", "t2"}
	testScheme = newScheme()
)

func gvkOf(kind string) schema.GroupVersionKind {
	if kind == "ConfigMap" {
		return corev1.SchemeGroupVersion.WithKind(kind)
	}
	return schema.GroupVersionKind{Group: string(kind[0]+'a'-'A') + ".example.com", Version: "v1", Kind: kind}
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	for kind, types := range map[string][2]runtime.Object{
		"ConfigMap": {&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
		"Widget":    {&widget{}, &widgetList{}},
		"Gadget":    {&gadget{}, &customList[gadgetKind]{}},
		"Route":     {&route{}, &customList[routeKind]{}},
		"Monitor":   {&monitor{}, &customList[monitorKind]{}},
	} {
		version := gvkOf(kind).GroupVersion()
		scheme.AddKnownTypeWithName(version.WithKind(kind), types[0])
		scheme.AddKnownTypeWithName(version.WithKind(kind+"List"), types[1])
		metav1.AddToGroupVersion(scheme, version)
	}
	return scheme
}

func newObject(kind string) client.Object {
	object, _ := testScheme.New(gvkOf(kind))
	return object.(client.Object)
}

func newList(kind string) client.ObjectList {
	list, _ := testScheme.New(gvkOf(kind).GroupVersion().WithKind(kind + "List"))
	return list.(client.ObjectList)
}

func newTestServer() *server {
	var kinds []schema.GroupVersionKind
	for _, kind := range kindNames {
		kinds = append(kinds, gvkOf(kind))
	}
	return newServer(kinds...)
}

func managerOptions() ctrl.Options {
	options := ctrl.Options{Scheme: testScheme}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true)
	// Before v0.25 the priority queue can deadlock when it is shut down, and a bubble cannot end with that.
	options.Controller.UsePriorityQueue = new(readYourWrites(&client.CacheOptions{}))
	return options
}

// readYourWrites turns that option on, and reports whether there is one. It came in controller-runtime v0.25.
func readYourWrites(options *client.CacheOptions) bool {
	field := reflect.ValueOf(options).Elem().FieldByName("EnableReadYourWritesConsistency")
	if field.IsValid() {
		field.Set(reflect.ValueOf(new(true)))
	}
	return field.IsValid()
}

func inTwoNamespaces(options *ctrl.Options) {
	options.Cache.DefaultNamespaces = map[string]cache.Config{"t1": {}, "t2": {}}
}

// world is a server and a manager, within a synctest bubble.
type world struct {
	*testing.T
	*server
	manager.Manager
}

// inWorld runs a test in a bubble. The test changes the server, calls newManager, sets it up, and calls start.
func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, server: newTestServer()}) })
}

func (w *world) newManager(adjustments ...func(*ctrl.Options)) {
	w.Helper()
	options := managerOptions()
	for _, adjust := range adjustments {
		adjust(&options)
	}
	var err error
	w.Manager, err = optional.NewManager(w.config(), options)
	require.NoError(w, err)
}

func (w *world) start() {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w, w.Start(ctx)) })
	w.Cleanup(func() {
		stop()
		running.Wait()
		pass(time.Second) // on v0.23, a cache of several namespaces does not wait for its informers
	})
	pass(time.Second)
}

// pass lets time pass, and everything settle.
func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (w *world) get(kind, namespace, name string) error {
	return w.GetClient().Get(w.Context(), client.ObjectKey{Namespace: namespace, Name: name}, newObject(kind))
}

func statusOfController(m manager.Manager, name string) optional.Status {
	statuses := optional.Statuses(m)
	return statuses[slices.IndexFunc(statuses, func(s optional.Status) bool { return s.Name == name })]
}

// gauge returns the sum of the series of a gauge that have a label's value.
func gauge(t *testing.T, name, label, value string) (sum float64) {
	t.Helper()
	families, err := ctrlmetrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, pair := range metric.GetLabel() {
				if family.GetName() == name && pair.GetName() == label && pair.GetValue() == value {
					sum += metric.GetGauge().GetValue()
				}
			}
		}
	}
	return sum
}
