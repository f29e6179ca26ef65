package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/fluent/optional"
)

// typedThing is the Go type of thingCRD's objects. Its note is a string here, and anything in the CRD.
type typedThing struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`

	Size   int `json:"size"`
	Status struct {
		Note string `json:"note,omitempty"`
	} `json:"status"`
}

func (in *typedThing) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	return &out
}

type typedThings struct {
	metav1.TypeMeta
	metav1.ListMeta `json:"metadata"`

	Items []typedThing `json:"items"`
}

func (in *typedThings) DeepCopyObject() runtime.Object {
	out := *in
	out.Items = slices.Clone(in.Items)
	return &out
}

func schemeWithThings(group string) *runtime.Scheme {
	types, gv := runtime.NewScheme(), schema.GroupVersion{Group: group, Version: "v1"}
	if err := scheme.AddToScheme(types); err != nil {
		panic(err)
	}
	types.AddKnownTypeWithName(gv.WithKind("Thing"), &typedThing{})
	types.AddKnownTypeWithName(gv.WithKind("ThingList"), &typedThings{})
	metav1.AddToGroupVersion(types, gv)
	return types
}

func ofKind(apiVersion, kind string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

// operator is a manager that watches one namespace, and keeps what its controllers reconcile.
type operator struct {
	manager.Manager
	mutex      sync.Mutex
	reconciled map[string]int
}

func (s site) newOperator(t *testing.T, config *rest.Config, adjust func(*manager.Options)) *operator {
	t.Helper()
	options := managerOptions()
	options.Cache.DefaultNamespaces, options.Controller.SkipNameValidation = map[string]cache.Config{
		s.namespace: {},
	}, nil
	if adjust != nil {
		adjust(&options)
	}
	m, err := optional.NewManager(config, options, optional.Grace(4*time.Second))
	require.NoError(t, err)
	return &operator{Manager: m, reconciled: map[string]int{}}
}

func (o *operator) note(what string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.reconciled[what]++
}

func (o *operator) count(what string) int {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.reconciled[what]
}

// noting is a SetupWithManager whose controller notes "label/name" for each object.
func (o *operator) noting(label string, kind client.Object) func(manager.Manager) error {
	name := unique("controller")
	return func(m manager.Manager) error {
		return ctrl.NewControllerManagedBy(m).
			Named(name).
			For(kind).
			Complete(reconcile.Func(func(_ context.Context, r ctrl.Request) (ctrl.Result, error) {
				o.note(label + "/" + r.Name)
				return ctrl.Result{}, nil
			}))
	}
}

func (o *operator) awaitNote(t *testing.T, what string) {
	t.Helper()
	require.Eventually(t, func() bool { return o.count(what) > 0 }, patience, tick, what)
}

func (o *operator) status(name string) optional.Status {
	statuses := optional.Statuses(o)
	return statuses[slices.IndexFunc(statuses, func(s optional.Status) bool { return s.Name == name })]
}

// awaitState logs how long it took, for the figures in the docs.
func (o *operator) awaitState(t *testing.T, name string, state optional.State, reason optional.Reason) optional.Status {
	t.Helper()
	start := time.Now()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		status := o.status(name)
		assert.Equal(c, fmt.Sprint(state, " ", reason), fmt.Sprint(status.State, " ", status.Reason), status)
	}, 2*patience, tick)
	t.Logf("%s: %s %s after %.1fs", name, state, reason, time.Since(start).Seconds())
	return o.status(name)
}

// run runs the manager until the test ends, and checks that nothing ended it.
func (o *operator) run(t *testing.T) (stop func()) {
	t.Helper()
	end := runManager(t, o)
	stop = func() { assert.NoError(t, end()) }
	t.Cleanup(stop)
	return stop
}

// installThings creates the CRD behind the operator's back, and returns when it is served.
func (s site) installThings(t *testing.T, group string) {
	t.Helper()
	eventually(t, func() error { return s.cluster.Create(t.Context(), "%s", thingCRD(group)) })
	eventually(t, func() error { _, err := s.cluster.Get(t.Context(), "/apis/"+group+"/v1/things"); return err })
	eventually(t, func() error { // discovery lists a CRD a moment after the server has begun to serve it
		if err := s.Cluster().Rediscover(t.Context(), group); err != nil {
			return err
		}
		_, err := s.Cluster().Catalog().Resolve("things." + group)
		return err
	})
}
