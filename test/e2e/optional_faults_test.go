package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/test/lab"
)

// These are the faults of package optional's simulation, on a real server.

// asUser returns the configuration of a new user with no rights.
func (s site) asUser() (user string, _ *rest.Config) {
	config := s.cluster.Config(lab.Admin)
	config.Impersonate.UserName = unique("user")
	return config.Impersonate.UserName, config
}

// grant gives a user verbs on all resources in the site's namespace, in place of those that the user had there.
func (s site) grant(t *testing.T, user, verbs string) {
	t.Helper()
	s.apply(t, apply.Options{},
		fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s},
			rules: [{apiGroups: ["*"], resources: ["*"], verbs: [%s]}]}`, user, verbs),
		fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s},
			subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]}`, user))
}

func (s site) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

// runAndAwaitCache returns when the operator's cache can be read.
func (o *operator) runAndAwaitCache(t *testing.T) {
	t.Helper()
	o.run(t)
	require.True(t, o.GetCache().WaitForCacheSync(t.Context()))
}

func TestANamespaceWithoutRightsCostsAManagerOnlyThatNamespace(t *testing.T) {
	t.Parallel()
	one, two := newSite(t, controlled(t, newest())), newSite(t, controlled(t, newest()))
	user, config := one.asUser()
	one.grant(t, user, "list, watch")
	one.apply(t, apply.Options{}, configMap("one"), `{apiVersion: v1, kind: Secret, metadata: {name: one}}`)
	two.apply(t, apply.Options{}, configMap("two"))
	o := one.newOperator(t, config, func(o *manager.Options) {
		o.Cache.DefaultNamespaces[two.namespace] = cache.Config{}
	})
	require.NoError(t, optional.Add(o, "maps", o.noting("cm", &corev1.ConfigMap{}), &corev1.ConfigMap{}))
	o.runAndAwaitCache(t)

	o.awaitNote(t, "cm/one")
	require.ErrorContains(t, o.awaitState(t, "maps", optional.Degraded, "forbidden").Err, two.namespace)
	require.NoError(t, o.GetClient().Get(t.Context(), one.key("one"), &corev1.Secret{}))
	assert.True(t, apierrors.IsForbidden(o.GetClient().List(t.Context(), &corev1.SecretList{})), "never a short list")
	require.NoError(t, o.GetClient().Get(t.Context(), one.key("one"), &corev1.Secret{}))

	two.grant(t, user, "list, watch")
	o.awaitNote(t, "cm/two")
	o.awaitState(t, "maps", optional.Running, "")
	assert.Equal(t, 1, o.count("cm/one"), "the same run goes on")
}

func TestAManagerReadsWhatItMayListAndNotWatch(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	user, config := s.asUser()
	s.grant(t, user, "get, list")
	o := s.newOperator(t, config, func(o *manager.Options) {
		o.Cache.DefaultNamespaces = nil
		o.Cache.ByObject = map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{s.namespace: {}}},
		}
	})
	o.runAndAwaitCache(t)
	eventually(t, func() error { return o.GetClient().List(t.Context(), &corev1.ConfigMapList{}) })
	for i := range 5 {
		name := fmt.Sprint("new", i)
		s.apply(t, apply.Options{}, configMap(name))
		require.NoError(t, o.GetClient().Get(t.Context(), s.key(name), &corev1.ConfigMap{}))
		var list corev1.ConfigMapList
		require.NoError(t, o.GetClient().List(t.Context(), &list))
		assert.Len(t, list.Items, i+1)
	}
}

func TestAManagerReadsAnAggregatedKindThatHasNoWatch(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.namespace = "default"
	o := s.newOperator(t, s.cluster.Config(lab.Admin), nil)
	o.runAndAwaitCache(t)
	for range 10 {
		require.NoError(t,
			o.GetCache().Get(t.Context(), s.key("one"), ofKind("healthy.example.com/v1alpha1", "Widget")))
		time.Sleep(300 * time.Millisecond)
	}
}

func (s site) removeThings(t *testing.T, group string) {
	t.Helper()
	require.NoError(t, s.Resource("crd").Delete(t.Context(), "things."+group))
	require.Eventually(t, func() bool {
		_, err := s.Resource("crd").Get(t.Context(), "things."+group)
		return apierrors.IsNotFound(err)
	}, patience, tick)
}

func TestAControllerRunsAgainWheneverItsCRDReturns(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	o := s.newOperator(t, s.cluster.Config(lab.Admin), nil)
	o.run(t)
	for _, away := range []time.Duration{0, 2 * time.Second, 3 * time.Second, 4 * time.Second} {
		t.Run(away.String(), func(t *testing.T) {
			t.Parallel()
			group := unique("g") + ".example.com"
			kind := ofKind(group+"/v1", "Thing")
			require.NoError(t, optional.Add(o, group, o.noting(group, kind), kind))
			for round := range 3 {
				s.installThings(t, group)
				name := fmt.Sprint("r", round)
				require.NoError(t, s.cluster.Create(t.Context(),
					`{apiVersion: %s/v1, kind: Thing, metadata: {name: %s, namespace: %s}}`, group, name, s.namespace))
				require.NoError(t, o.GetClient().Get(t.Context(), s.key(name), kind.DeepCopy()),
					"at once, without the cache")
				o.awaitNote(t, group+"/"+name)
				s.removeThings(t, group)
				time.Sleep(away)
			}
		})
	}
}

func TestAManagerFollowsACRDOfTheOtherScope(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	o := s.newOperator(t, s.cluster.Config(lab.Admin), func(o *manager.Options) { o.Scheme = schemeWithThings(group) })
	require.NoError(t, optional.Add(o, "things", o.noting("thing", &typedThing{}), &typedThing{}))
	o.runAndAwaitCache(t)
	for i, scope := range []string{"Namespaced", "Cluster", "Namespaced"} {
		crd := strings.Replace(thingCRD(group), "Namespaced", scope, 1)
		eventually(t, func() error { return s.cluster.Create(t.Context(), "%s", crd) })
		key := client.ObjectKey{Name: fmt.Sprint("r", i)}
		if scope == "Namespaced" {
			key.Namespace = s.namespace
		}
		eventually(t, func() error {
			return o.GetClient().
				Create(t.Context(), &typedThing{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}})
		})
		o.awaitNote(t, "thing/"+key.Name)
		require.NoError(t, o.GetClient().Get(t.Context(), key, &typedThing{}))
		s.removeThings(t, group)
	}
}

func TestAManagerNeverMissesAnObjectOfAVersionThatIsNoLongerServed(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	require.NoError(t, s.cluster.InstallWebhook(t.Context(), "working", group, true))
	s.namespace = "default"
	o, gadget := s.newOperator(t, s.cluster.Config(lab.Admin), nil), ofKind(group+"/v2", "Gadget")
	require.NoError(t, optional.Add(o, "gadgets", o.noting("gadget", gadget), gadget))
	o.run(t)
	o.awaitNote(t, "gadget/one")

	serve := func(served bool) {
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/versions/1/name","value":"v2"},
			{"op":"replace","path":"/spec/versions/1/served","value":%t}]`, served)
		_, err := s.Resource("crd").Patch(t.Context(), "gadgets."+group, types.JSONPatchType, patch)
		require.NoError(t, err)
	}
	serve(false)
	require.Eventually(t, func() bool { return o.status("gadgets").State != optional.Running }, patience, tick)
	require.NoError(t, s.cluster.Create(t.Context(),
		`{apiVersion: %s/v1, kind: Gadget, metadata: {name: two, namespace: default}, size: 3}`, group))
	for range 50 { // while it is degraded, and after it has stopped
		err := o.GetCache().Get(t.Context(), s.key("two"), gadget.DeepCopy())
		require.True(t, meta.IsNoMatchError(err), err)
		time.Sleep(100 * time.Millisecond)
	}
	serve(true)
	o.awaitNote(t, "gadget/two")
}

func TestADeletionThatMetAVersionThatWasBrieflyNotServedIsRepeated(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	s.apply(t, apply.Options{}, thingCRD(group), thing(group, "unwanted"))
	o, kind := s.newOperator(t, s.cluster.Config(lab.Admin), nil), ofKind(group+"/v1", "Thing")
	var isUnwanted atomic.Bool
	remove := func(ctx context.Context, key client.ObjectKey) error {
		object := kind.DeepCopy()
		object.SetNamespace(key.Namespace)
		object.SetName(key.Name)
		return o.GetClient().Delete(ctx, object)
	}
	require.NoError(t, optional.Add(o, "things", func(m ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(m).Named(unique("things")).For(kind).
			Complete(reconcile.Func(func(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
				if !isUnwanted.Load() {
					o.note("kept")
				} else if remove(ctx, r.NamespacedName) == nil {
					o.note("deleted")
				}
				return ctrl.Result{}, nil
			}))
	}, kind))
	o.run(t)
	o.awaitNote(t, "kept")
	require.NoError(t, o.GetClient().Delete(t.Context(), object(t, fmt.Sprintf(
		`{apiVersion: %s/v1, kind: Thing, metadata: {name: unwanted, namespace: %s}}`, group, s.namespace,
	)), client.DryRunAll), "the client learns the kind's mapping")

	serve := func(served bool) {
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/versions/0/served","value":%t}]`, served)
		_, err := s.Resource("crd").Patch(t.Context(), "things."+group, types.JSONPatchType, patch)
		require.NoError(t, err)
	}
	serve(false)
	require.Eventually(t, func() bool { return o.status("things").State != optional.Running }, patience, tick)
	isUnwanted.Store(true)
	require.True(t, apierrors.IsNotFound(remove(t.Context(), s.key("unwanted"))),
		"so a reconciler thinks that it is gone")
	serve(true)
	o.awaitNote(t, "deleted")
}

func TestAnOwnerThatIsWatchedAsMetadataIsNeverCachedWhole(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	s.apply(t, apply.Options{}, `{apiVersion: v1, kind: Secret, metadata: {name: owner}}`)
	var wholeSecrets atomic.Int64
	config := s.cluster.Config(lab.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/secrets") &&
				!strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
				wholeSecrets.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	o := s.newOperator(t, config, nil)
	require.NoError(t,
		ctrl.NewControllerManagedBy(o).Named(unique("owner")).For(&corev1.Secret{}, builder.OnlyMetadata).
			WatchesRawSource(optional.Owns(o, &corev1.Secret{}, ofKind(group+"/v1", "Thing"))).
			Complete(reconcile.Func(func(_ context.Context, r ctrl.Request) (ctrl.Result, error) {
				o.note(r.Name)
				return ctrl.Result{}, nil
			})))
	o.run(t)
	o.awaitNote(t, "owner")
	s.installThings(t, group)
	require.Eventually(t, func() bool { return o.count("owner") > 1 }, patience, tick)
	assert.Zero(t, wholeSecrets.Load())
}

func TestAManagerSaysNothingWrongAcrossAnOutageOfTheServer(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it stops a server of its own")
	s := newSite(t, private(t, newest()))
	o := s.newOperator(t, s.cluster.Config(lab.Admin), nil)
	require.NoError(t, optional.Add(o, "maps", o.noting("cm", &corev1.ConfigMap{}), &corev1.ConfigMap{}))
	o.run(t)
	s.apply(t, apply.Options{}, configMap("before"))
	o.awaitNote(t, "cm/before")

	s.cluster.StopAPIServer()
	o.awaitState(t, "maps", optional.Degraded, optional.ReasonServerUnavailable)
	require.NoError(t, o.GetClient().Get(t.Context(), s.key("before"), &corev1.ConfigMap{}))
	require.ErrorAs(t, o.GetClient().Get(t.Context(), s.key("after"), &corev1.ConfigMap{}),
		new(*optional.UnusableError))
	time.Sleep(26 * time.Second)
	require.NoError(t, s.cluster.Restart(t.Context(), s.cluster.Version))
	s.apply(t, apply.Options{}, configMap("after"))
	if err := o.GetClient().Get(t.Context(), s.key("after"), &corev1.ConfigMap{}); err != nil {
		require.True(t, apierrors.IsNotFound(err), err)
		require.Equal(t, optional.Running, o.status("maps").State, "only a cache that watches again may lag")
	}
	o.awaitState(t, "maps", optional.Running, "")
	o.awaitNote(t, "cm/after")
}
