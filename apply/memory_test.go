package apply_test

import (
	"context"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
)

// reconciler applies with a client of its own, whose every request it counts.
type reconciler struct {
	modelled
	counted *fluent.Client
	options apply.Options

	mutex sync.Mutex
	sent  []string
}

var (
	ownerThing = of("Thing", "owner")
	operands   = []string{
		of("ConfigMap", "settings", ", data: {a: b}"),
		of("Secret", "password"),
		of("Thing", "part", ", size: null"),
	}
)

// newReconciler has a cache that is always current.
func newReconciler(t *testing.T) *reconciler {
	t.Helper()
	r := &reconciler{modelled: newModel(t)}
	r.apply(apply.Options{}, thingsCRD, ownerThing)
	config := r.Config()
	config.Transport = r
	var err error
	r.counted, err = fluent.New(t.Context(), config, discovery.OnDemand())
	require.NoError(t, err)
	r.options = apply.Options{Set: "set", Prune: true, Wait: true, Force: true, Owner: r.referenceTo(ownerThing)}
	r.options.Cache = func(ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (metav1.Object, error) {
		return r.client.Kind(kind).Namespace(key.Namespace).Get(ctx, key.Name)
	}
	r.reconcile(operands...)
	return r
}

func (r *reconciler) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mutex.Lock()
	r.sent = append(r.sent, request.Method+" "+path.Base(request.URL.Path))
	r.mutex.Unlock()
	return r.Cluster.RoundTrip(request)
}

// reconcile returns the requests of one run.
func (r *reconciler) reconcile(manifests ...string) []string {
	r.t.Helper()
	r.sent = nil
	_, err := apply.Apply(r.t.Context(), r.counted, documents(manifests...), r.options)
	require.NoError(r.t, err)
	return r.sent
}

func TestWithACacheOnlyWhatHasChangedCostsRequests(t *testing.T) {
	r := newReconciler(t)
	assert.Empty(t, r.reconcile(operands...))

	changed := slices.Clone(operands)
	changed[0] = of("ConfigMap", "settings", ", data: {a: c}")
	assert.Equal(t, []string{"GET settings", "PATCH settings"}, r.reconcile(changed...))
	assert.Empty(t, r.reconcile(changed...))

	r.patch(changed[0], `{"data":{"a":"by hand"}}`)
	assert.Equal(t, []string{"GET settings", "PATCH settings"}, r.reconcile(changed...))
	assert.Equal(t, map[string]any{"a": "c"}, r.read(changed[0]).Object["data"])

	r.delete(changed[1])
	recreation := []string{"GET owner", "GET password", "PATCH set", "PATCH password", "PATCH set"}
	assert.Equal(t, recreation, r.reconcile(changed...))
	assert.Empty(t, r.reconcile(changed...))

	assert.Contains(t, r.reconcile(changed[1:]...), "DELETE settings")
	assert.Empty(t, r.reconcile(changed[1:]...))
	assert.Equal(t, "Secret,Thing.example.com", r.read(parent).GetAnnotations()[kindsKey])
}

func TestALookAtASetDoesNotCostTheNextReconcileARequest(t *testing.T) {
	r := newReconciler(t)
	_, err := apply.ShowSet(t.Context(), r.counted, r.options)
	require.NoError(t, err)
	r.options.DryRun = true
	r.reconcile(operands[1:]...)
	r.options.DryRun = false
	assert.Empty(t, r.reconcile(operands...))
}

func TestTheCacheProvesNothingAfterAnotherRunOrAFailure(t *testing.T) {
	stray := of("Secret", "stray")
	for name, disturb := range map[string]func(r *reconciler){
		"another client adds a member": func(r *reconciler) { r.apply(apply.Options{Set: "set"}, stray) },
		"this client adds one without a prune": func(r *reconciler) {
			r.options.Prune = false
			r.reconcile(append(slices.Clone(operands), stray)...)
			r.options.Prune = true
		},
		"a kept member loses its marker": func(r *reconciler) {
			r.reconcile(append(slices.Clone(operands), of("Secret", "stray", keep))...)
			r.reconcile(operands...)
			r.patch(stray, `{"metadata":{"annotations":{"kubefluent/keep":null}}}`)
		},
		"a delete was refused": func(r *reconciler) {
			r.reconcile(append(slices.Clone(operands), stray)...)
			r.refuse(http.MethodDelete, "/stray", http.StatusForbidden)
			_, err := apply.Apply(r.t.Context(), r.counted, documents(operands...), r.options)
			require.Error(r.t, err)
			r.Intercept = nil
		},
	} {
		r := newReconciler(t)
		disturb(r)
		assert.Contains(t, r.reconcile(operands...), "DELETE stray", name)
	}
}

func TestACachedObjectIsStillProtected(t *testing.T) {
	r, old := newReconciler(t), of("ServiceAccount", "old")
	r.options.Owner = nil
	r.apply(apply.Options{}, of("ConfigMap", "theirs"))
	input := []string{of("ConfigMap", "theirs", `annotations: {kubefluent/create-only: "true"}`)}
	r.reconcile(append(input, old)...)
	r.own(input[0], old)
	r.reconcile(append(input, old)...)
	assert.NotContains(t, r.reconcile(input...), "DELETE old")
}

func TestACachedVolumeThatIsNoMemberKeepsItsClaim(t *testing.T) {
	r := newReconciler(t)
	r.options.Owner, r.options.Wait = nil, false
	const spec = ", spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: default, name: data}}"
	r.apply(apply.Options{}, of("PersistentVolume", "disk", spec))
	volume := of("PersistentVolume", "disk", `annotations: {kubefluent/create-only: "true"}`)
	r.reconcile(volume, claim)
	assert.NotContains(t, r.reconcile(volume), "DELETE data")
}

func TestAChangeByHandDuringTheWaitIsNotRememberedAsOurs(t *testing.T) {
	r := newReconciler(t)
	part := of("Thing", "part", ", size: 1")
	r.patch(part, `{"status":{"phase":"Pending"}}`)
	r.options.OnWait = func([]apply.Change) { r.patch(part, `{"size":7,"status":{"phase":"Running"}}`) }
	r.reconcile(part)
	r.options.OnWait = nil
	r.reconcile(part)
	assert.EqualValues(t, 1, r.read(part).Object["size"])
}

func TestWithoutACacheASecondRunOnlyReads(t *testing.T) {
	r := newReconciler(t)
	r.options.Cache = nil
	want := []string{
		"GET owner", "GET set", "GET settings", "GET password", "GET part", "GET things.example.com",
		"GET configmaps", "GET secrets", "GET things",
	}
	assert.ElementsMatch(t, want, r.reconcile(operands...))
}

func TestAnOwnerThatOnlyTheCacheHasIsGivenToNothing(t *testing.T) {
	r, stranger := newReconciler(t), of("Secret", "stranger")
	stale := r.read(ownerThing)
	r.apply(apply.Options{}, stranger)
	r.delete(ownerThing)
	r.options.Set, r.options.Prune = "", false
	r.options.Cache = r.cacheWithOwner(stale)
	_, err := apply.Apply(t.Context(), r.counted, documents(stranger), r.options)
	require.ErrorContains(t, err, "reading the owner")
	assert.NotNil(t, r.read(stranger))
}

// cacheWithOwner returns a cache that is current, except for the owner.
func (r *reconciler) cacheWithOwner(stale metav1.Object) apply.Cache {
	current := r.options.Cache
	return func(ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (metav1.Object, error) {
		if key.Name == stale.GetName() {
			return stale, nil
		}
		return current(ctx, kind, key)
	}
}

// TestAnOrphanDoesNotGetItsOwnerAgain plays kubectl delete --cascade=orphan, with a reconcile in the middle.
func TestAnOrphanDoesNotGetItsOwnerAgain(t *testing.T) {
	for _, orphan := range []string{operands[0], parent} {
		for _, hasCache := range []bool{false, true} {
			r := newReconciler(t)
			r.options.Cache = r.cacheWithOwner(r.read(ownerThing))
			if !hasCache {
				r.options.Cache = nil
			}
			r.patch(ownerThing, `{"metadata":{"finalizers":["orphan"]}}`)
			r.delete(ownerThing)
			r.own(orphan)
			_, err := apply.Apply(t.Context(), r.counted, documents(operands...), r.options)
			require.ErrorContains(t, err, "is being deleted without its dependents")
			assert.Empty(t, r.read(orphan).GetOwnerReferences())
		}
	}
}
