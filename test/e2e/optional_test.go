package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/test/lab"
)

func TestAStockManagerDiesWhereOursLives(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.apply(t, apply.Options{}, configMap("always"))
	const user = "operator"
	require.NoError(t, errors.Join(
		s.cluster.Create(t.Context(),
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s},
		rules: [{apiGroups: ["*"], resources: [configmaps, gadgets, widgets, things], verbs: [get, list, watch]}]}`,
			user),
		s.cluster.Create(t.Context(),
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`,
			user),
	))
	config := s.cluster.Config(lab.Admin)
	config.Impersonate.UserName = user
	cases := map[string]struct {
		kind   client.Object
		reason optional.Reason
		cause  diag.Code
	}{
		"absent":    {ofKind("absent.example.com/v1", "Thing"), optional.ReasonNotServed, ""},
		"forbidden": {&corev1.Secret{}, optional.ReasonForbidden, ""},
		"down":      {ofKind("down.example.com/v1alpha1", "Widget"), optional.ReasonUnavailable, ""},
		"no CA": {
			ofKind("noca.hooks.example.com/v2", "Gadget"),
			optional.ReasonConversionFailed,
			diag.CABundleWrongCA,
		},
		"no Service": {
			ofKind("noservice.hooks.example.com/v2", "Gadget"),
			optional.ReasonConversionFailed,
			diag.ServiceMissing,
		},
		"silent webhook": {
			ofKind("silent.hooks.example.com/v2", "Gadget"),
			optional.ReasonConversionFailed,
			diag.BackendTimeout,
		},
	}
	// For half a minute after a webhook breaks, the server still answers from its cache.
	require.Eventually(t, func() bool {
		err := s.Apis("noca.hooks.example.com", "v2").
			Path("gadgets").
			Get(t.Context(), nil, fluent.Query("resourceVersion", "0"))
		return errors.As(err, new(*fluent.ConversionError))
	}, patience, time.Second)

	ours := s.newOperator(t, config, func(o *manager.Options) { o.Cache.DefaultNamespaces = nil })
	require.NoError(t, ours.noting("cm", &corev1.ConfigMap{})(ours))
	var stocks sync.WaitGroup
	defer stocks.Wait()
	for name, tc := range cases {
		require.NoError(t, optional.Add(ours, name, ours.noting(name, tc.kind), tc.kind))
		if tc.cause != "" && name != "no CA" {
			continue
		}
		options := managerOptions()
		options.Controller.CacheSyncTimeout = 5 * time.Second
		stock, err := manager.New(config, options)
		require.NoError(t, err)
		require.NoError(t,
			errors.Join(ours.noting("stock", &corev1.ConfigMap{})(stock), ours.noting("stock", tc.kind)(stock)))
		stocks.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			assert.ErrorContains(t, stock.Start(ctx), "caches to sync", name)
		})
	}
	working := ofKind("working.hooks.example.com/v2", "Gadget")
	require.NoError(t, optional.Add(ours, "working", ours.noting("working", working), working))
	ours.run(t)

	ours.awaitNote(t, "cm/always")
	ours.awaitNote(t, "working/one")
	for name, tc := range cases {
		assert.Equal(t, tc.cause, ours.awaitState(t, name, optional.Waiting, tc.reason).Cause, name)
		err := ours.GetClient().
			Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "one"}, tc.kind.DeepCopyObject().(client.Object))
		require.ErrorAs(t, err, new(*optional.UnusableError), name)
		assert.False(t, apierrors.IsNotFound(err))
		assert.Equal(t, name == "absent", meta.IsNoMatchError(err))
	}
	require.ErrorAs(t, ours.GetClient().List(t.Context(), &corev1.PodList{}), new(*optional.UnusableError),
		"a kind that nobody named, and that is forbidden")
	require.NoError(t, optional.Ready(ours, "working")(nil))
	require.Error(t, optional.Ready(ours)(nil))
}

func TestAControllerStartsAndStopsWithItsCRD(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		const finalizer = "example.com/held"
		group, ctx := unique("g")+".example.com", t.Context()
		o := s.newOperator(t, s.cluster.Config(lab.Admin), func(o *manager.Options) {
			o.Scheme = schemeWithThings(group)
			o.Cache.ByObject = map[client.Object]cache.ByObject{
				&typedThing{}: {Label: labels.SelectorFromSet(labels.Set{"mine": "true"})},
			}
		})
		c, key := o.GetClient(), func(name string) client.ObjectKey { return client.ObjectKey{Namespace: s.namespace, Name: name} }
		require.NoError(t, o.GetFieldIndexer().
			IndexField(ctx, &typedThing{}, "name", func(o client.Object) []string { return []string{o.GetName()} }))
		name := unique("things")
		require.NoError(t, optional.Add(o, "things", func(m manager.Manager) error {
			bySize := func(o client.Object) []string { return []string{strconv.Itoa(o.(*typedThing).Size)} }
			return errors.Join(
				m.GetFieldIndexer().IndexField(ctx, &typedThing{}, "size", bySize),
				ctrl.NewControllerManagedBy(m).
					Named(name).
					For(&typedThing{}).
					Owns(&corev1.Secret{}).
					Complete(reconcile.Func(func(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
						var it typedThing
						if err := c.Get(ctx, r.NamespacedName, &it); apierrors.IsNotFound(err) {
							o.note("gone/" + r.Name)
							return ctrl.Result{}, nil
						} else if o.note("seen/" + r.Name); err != nil || it.DeletionTimestamp == nil {
							return ctrl.Result{}, err
						}
						it.Finalizers = nil
						return ctrl.Result{}, c.Update(ctx, &it)
					})),
			)
		}, &typedThing{}))
		o.run(t)

		things := s.in("things." + group)
		create := func(name, mine, finalizers string) {
			eventually(t, func() error {
				return s.cluster.Create(
					ctx,
					`{apiVersion: %s/v1, kind: Thing, metadata: {name: %s, namespace: %s, labels: {mine: "%s"}, finalizers: [%s]}, size: 7}`,
					group,
					name,
					s.namespace,
					mine,
					finalizers,
				)
			})
		}
		setNote := func(name, note string) {
			_, err := things.Subresource("status").
				Patch(ctx, name, types.MergePatchType, []byte(`{"status":{"note":`+note+`}}`))
			require.NoError(t, err)
		}
		for _, round := range []string{"a", "b"} {
			o.awaitState(t, "things", optional.Waiting, "not-served")
			assert.True(t, meta.IsNoMatchError(c.List(ctx, &typedThings{})), "never an empty list")
			s.installThings(t, group)
			o.awaitState(t, "things", optional.Running, "")
			create("foreign", "false", "")
			create(round, "true", finalizer)
			o.awaitNote(t, "seen/"+round)
			for _, index := range []client.MatchingFields{{"size": "7"}, {"name": round}} {
				var found typedThings
				require.NoError(t, c.List(ctx, &found, index))
				assert.Len(t, found.Items, 1)
			}

			setNote(round, "5")
			create("after-"+round, "true", "")
			o.awaitNote(t, "seen/after-"+round)
			require.ErrorAs(t, c.Get(ctx, key(round), &typedThing{}), new(*fluent.DecodeError))
			assert.Zero(t, o.count("gone/"+round), "it never looks deleted")
			setNote(round, `"fits"`)
			eventually(t, func() error { return c.Get(ctx, key(round), &typedThing{}) })

			// The CRD goes only when the controller has taken the finalizer off.
			require.NoError(t, s.Resource("crd").Delete(ctx, "things."+group))
			_, err := s.Resource("crd").
				WaitFor(ctx, "things."+group, func(crd *unstructured.Unstructured) bool { return crd == nil })
			require.NoError(t, err)
		}
		o.awaitState(t, "things", optional.Waiting, "not-served")
		assert.Zero(t, o.count("seen/foreign")+o.count("gone/foreign"), "the selector holds")
	})
}

func TestAControllerStopsWhenItsWebhookBreaksAndStartsWhenThatIsRepaired(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		group := unique("g") + ".example.com"
		require.NoError(t, s.cluster.InstallWebhook(t.Context(), "switched", group, true))
		s.namespace = "default"
		o, gadget := s.newOperator(t, s.cluster.Config(lab.Admin), nil), ofKind(group+"/v2", "Gadget")
		require.NoError(t, optional.Add(o, "gadgets", o.noting("gadget", gadget), gadget))
		o.run(t)
		o.awaitNote(t, "gadget/one")

		s.cluster.WebhookOutage.Store(true)
		require.NoError(t, s.cluster.Create(t.Context(),
			`{apiVersion: %s/v1, kind: Gadget, metadata: {name: two, namespace: default}, size: 3}`, group))
		o.awaitState(t, "gadgets", optional.Degraded, "conversion-failed")
		o.awaitState(t, "gadgets", optional.Waiting, "conversion-failed")
		require.ErrorAs(t, s.in("gadgets.v2."+group).Usable(t.Context()), new(*fluent.ConversionError))

		s.cluster.WebhookOutage.Store(false)
		o.awaitState(t, "gadgets", optional.Running, "")
		o.awaitNote(t, "gadget/two")
	})
}

func TestFaultsInFrontOfARealServerReachARunningController(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	s.installThings(t, group)
	proxy, err := fluenttest.NewProxy(s.cluster.Config(lab.Admin))
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	o, kind := s.newOperator(t, proxy.Config(), nil), ofKind(group+"/v1", "Thing")
	require.NoError(t, optional.Add(o, "things", o.noting("thing", kind), kind))
	o.run(t)
	for reason, inject := range map[string]func() func(){
		"unavailable": func() func() { return proxy.TakeDown(kind.GroupVersionKind().GroupVersion()) },
		"not-served":  func() func() { return proxy.RemoveCRD(schema.GroupResource{Group: group, Resource: "things"}) },
		"forbidden":   func() func() { return proxy.Inject("/apis/"+group+"/v1/*", fluenttest.Status(http.StatusForbidden)) },
		"conversion-failed": func() func() {
			return proxy.Inject("/apis/"+group+"/v1/*", fluenttest.FailConversion(schema.GroupVersionKind{Group: group, Version: "v0", Kind: "Thing"}))
		},
	} {
		s.apply(t, apply.Options{}, thing(group, reason))
		o.awaitNote(t, "thing/"+reason)
		undo := inject()
		o.awaitState(t, "things", optional.Waiting, optional.Reason(reason))
		undo()
	}
	o.awaitState(t, "things", optional.Running, "")
}

func TestAControllerThatAlwaysRunsOwnsAKindThatMayBeMissing(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, faulty(t, newest())), unique("g")+".example.com"
	o := s.newOperator(t, s.cluster.Config(lab.Admin), func(o *manager.Options) { o.Scheme = schemeWithThings(group) })
	require.NoError(t, ctrl.NewControllerManagedBy(o).Named(unique("owner")).For(&corev1.ConfigMap{}).
		WatchesRawSource(optional.Owns(o, &corev1.ConfigMap{}, &typedThing{})).
		Complete(reconcile.Func(func(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
			owner, owned := &corev1.ConfigMap{}, &typedThing{
				ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name},
			}
			if err := o.GetClient().Get(ctx, r.NamespacedName, owner); err != nil {
				return ctrl.Result{}, err
			}
			_, err := ctrl.CreateOrUpdate(ctx, o.GetClient(), owned, func() error {
				return ctrl.SetControllerReference(owner, owned, o.GetScheme())
			})
			if meta.IsNoMatchError(err) {
				o.note("without")
				return ctrl.Result{}, nil
			}
			return ctrl.Result{}, err
		})))
	o.run(t)
	s.apply(t, apply.Options{}, configMap("owner"))
	o.awaitNote(t, "without")

	s.installThings(t, group)
	s.awaitObject(t, "things."+group, "owner")
	require.NoError(t, s.in("things."+group).Delete(t.Context(), "owner"))
	s.awaitObject(t, "things."+group, "owner")
}

func TestTwoReplicasHandOver(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, faulty(t, newest())), unique("g")+".example.com"
	kind := ofKind(group+"/v1", "Thing")
	replica := func() (*operator, func()) {
		o := s.newOperator(t, s.cluster.Config(lab.Admin), func(o *manager.Options) {
			o.LeaderElection, o.LeaderElectionNamespace, o.LeaderElectionID, o.LeaderElectionReleaseOnCancel = true, s.namespace, "lease", true
		})
		require.NoError(t, optional.Add(o, "things", o.noting("thing", kind), kind))
		return o, o.run(t)
	}
	first, stopFirst := replica()
	<-first.Elected()
	second, _ := replica()
	s.apply(t, apply.Options{}, thingCRD(group), thing(group, "a"))
	first.awaitNote(t, "thing/a")
	second.awaitState(t, "things", optional.Standby, "")
	assert.Zero(t, second.count("thing/a"))

	stopFirst()
	assert.Equal(t, optional.Stopped, first.status("things").State)
	second.awaitState(t, "things", optional.Running, "")
	second.awaitNote(t, "thing/a")
}

func TestAnIngressControllerGoesOnThroughAnUpgrade(t *testing.T) {
	onlyIfExhaustive(t, "it upgrades a cluster")
	t.Parallel()
	s := newSite(t, private(t, "1.21"))
	var away atomic.Bool
	config := s.cluster.Config(lab.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if away.Load() {
				return nil, syscall.ECONNREFUSED
			}
			return next.RoundTrip(r)
		})
	})
	o := s.newOperator(t, config, nil)
	version := func(label string, kind client.Object) optional.Version {
		return optional.Version{
			Objects: []client.Object{kind},
			Setup:   func(m manager.Manager) error { o.note("set up " + label); return o.noting(label, kind)(m) },
		}
	}
	require.NoError(t, optional.AddFirst(
		o,
		"ingresses",
		version("beta", &networkingv1beta1.Ingress{}),
		version("v1", &networkingv1.Ingress{}),
	))
	require.NoError(t, optional.AddFirst(o, "steady", version("cm", &corev1.ConfigMap{})))
	o.run(t)
	ingress := func(name string) string {
		return `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: ` + name + `}, spec: {rules: [{host: example.com}]}}`
	}
	s.apply(t, apply.Options{}, ingress("before"))
	o.awaitNote(t, "beta/before")

	away.Store(true)
	require.NoError(t, s.cluster.Restart(t.Context(), "1.22"))
	o.awaitState(t, "ingresses", optional.Degraded, optional.ReasonServerUnavailable)
	time.Sleep(6 * time.Second) // past the grace period
	assert.Equal(t, optional.Degraded, o.status("ingresses").State, "nothing is concluded")
	assert.Equal(t, 1, o.count("set up cm"))
	away.Store(false)

	s.apply(t, apply.Options{}, ingress("after"), configMap("after"))
	o.awaitNote(t, "v1/after")
	o.awaitNote(t, "cm/after")
	assert.Equal(t, "v1", o.awaitState(t, "ingresses", optional.Running, "").Kinds[0].Version)
	assert.Equal(t, 1, o.count("set up beta"))
}

func TestWhileAndASharedInformerNeedNoControllerRuntime(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		group, events := unique("g")+".example.com", make(chan string, 10)
		things := connect(t, s.cluster.Config(lab.Admin), discovery.OnDemand()).Resource("things." + group).
			Namespace(s.namespace)
		ctx, stop := context.WithTimeout(t.Context(), 2*patience)
		defer stop()
		go func() {
			defer close(events)
			_ = things.While(ctx, func(ctx context.Context) error {
				informer := toolscache.NewSharedIndexInformer(
					things.ListerWatcher(&metav1.PartialObjectMetadata{}),
					&metav1.PartialObjectMetadata{},
					0,
					nil,
				)
				_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
					AddFunc: func(o any) { events <- o.(*metav1.PartialObjectMetadata).Kind },
				})
				informer.RunWithContext(ctx)
				events <- fmt.Sprint("absent: ", meta.IsNoMatchError(context.Cause(ctx)))
				return err
			})
		}()
		for range 2 {
			s.installThings(t, group)
			s.apply(t, apply.Options{}, thing(group, "a"))
			require.Equal(t, "Thing", <-events)
			require.NoError(t, s.Resource("crd").Delete(ctx, "things."+group))
			require.Equal(t, "absent: true", <-events)
		}
	})
}
