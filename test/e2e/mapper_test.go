package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/test/lab"
)

type question func(meta.RESTMapper) (any, error)

// questionsAbout returns each method of a mapper, with each way to spell a resource and its kind.
func questionsAbout(r discovery.Resource) map[string]question {
	questions := map[string]question{}
	for _, kind := range []string{r.Kind, strings.ToLower(r.Kind), r.Kind + "List", "List"} {
		for _, versions := range [][]string{nil, {""}, {runtime.APIVersionInternal}, {r.Version}, {"v9", r.Version}, {"v1beta1", "v1", "v2", r.Version}} {
			groupKind := schema.GroupKind{Group: r.Group, Kind: kind}
			questions[fmt.Sprint("RESTMapping ", groupKind, versions)] = func(m meta.RESTMapper) (any, error) { return m.RESTMapping(groupKind, versions...) }
			questions[fmt.Sprint("RESTMappings ", groupKind, versions)] = func(m meta.RESTMapper) (any, error) { return m.RESTMappings(groupKind, versions...) }
		}
	}
	prefix, _, _ := strings.Cut(r.Group, ".")
	for _, name := range []string{r.Name, r.Singular, strings.ToUpper(r.Name), r.Kind, strings.ToLower(r.Kind) + "lists"} {
		for _, gv := range []schema.GroupVersion{
			{Group: r.Group, Version: r.Version}, {Group: r.Group}, {Group: r.Group, Version: runtime.APIVersionInternal}, {Version: r.Version}, {Group: prefix}, {},
		} {
			partial := gv.WithResource(name)
			questions[fmt.Sprint("KindFor ", partial)] = func(m meta.RESTMapper) (any, error) { return m.KindFor(partial) }
			questions[fmt.Sprint("KindsFor ", partial)] = func(m meta.RESTMapper) (any, error) { return m.KindsFor(partial) }
			questions[fmt.Sprint("ResourceFor ", partial)] = func(m meta.RESTMapper) (any, error) { return m.ResourceFor(partial) }
			questions[fmt.Sprint("ResourcesFor ", partial)] = func(m meta.RESTMapper) (any, error) { return m.ResourcesFor(partial) }
		}
		questions["ResourceSingularizer "+name] = func(m meta.RESTMapper) (any, error) { return m.ResourceSingularizer(name) }
	}
	return questions
}

func clientGoMapper(t *testing.T, config *rest.Config) meta.RESTMapper {
	t.Helper()
	groups, err := restmapper.GetAPIGroupResources(clientdiscovery.NewDiscoveryClientForConfigOrDie(config))
	require.NoError(t, err)
	return restmapper.NewDiscoveryRESTMapper(groups)
}

func TestOnAHealthyClusterTheMapperAnswersAsTheOthersDo(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		// This group's name starts with that of a built-in one.
		s.apply(t, apply.Options{},
			strings.NewReplacer("things", "rollouts", "Thing", "Rollout").Replace(thingCRD("apps.mapper.example.com")))
		config := s.cluster.Config(lab.Admin)
		httpClient, err := rest.HTTPClientFor(config)
		require.NoError(t, err)
		runtimes, err := apiutil.NewDynamicRESTMapper(config, httpClient)
		require.NoError(t, err)
		eventually(t, func() error { _, err := s.Cluster().Resolve(t.Context(), "rollouts"); return err })
		theirs, ours, compared := clientGoMapper(t, config), s.Cluster().RESTMapper(), 0
		for _, r := range s.Catalog().Resources() {
			if !skew.IsBuiltIn(r.Group) && r.Name != "rollouts" {
				continue // another test's, which may come and go
			}
			for name, ask := range questionsAbout(r) {
				want, wantErr := ask(theirs)
				got, err := ask(ours)
				require.NoError(t, errors.Join(wantErr, err), name)
				require.Equal(t, want, got, name)
				compared++
			}
			// controller-runtime's loads one group at a time, so it agrees with client-go's only on exact questions.
			for _, kind := range []string{r.Kind, r.Kind + "List"} {
				want, wantErr := runtimes.RESTMapping(schema.GroupKind{Group: r.Group, Kind: kind}, r.Version)
				got, err := ours.RESTMapping(schema.GroupKind{Group: r.Group, Kind: kind}, r.Version)
				require.NoError(t, errors.Join(wantErr, err))
				require.Equal(t, want, got)
			}
		}
		t.Logf("%d answers", compared)
		assert.Greater(t, compared, 5000)

		for name, ask := range map[string]question{
			"a prefix and a version": func(m meta.RESTMapper) (any, error) {
				return m.KindFor(schema.GroupVersionResource{Group: "rbac", Version: "v1", Resource: "roles"})
			},
			"a short name": func(m meta.RESTMapper) (any, error) {
				return m.ResourceFor(schema.GroupVersionResource{Resource: "cm"})
			},
			"a kind in upper case": func(m meta.RESTMapper) (any, error) { return m.RESTMapping(schema.GroupKind{Kind: "POD"}) },
			"the list of no kind":  func(m meta.RESTMapper) (any, error) { return m.RESTMapping(schema.GroupKind{Kind: "TypoList"}, "v1") },
			"another group's kind": func(m meta.RESTMapper) (any, error) { return m.RESTMappings(schema.GroupKind{Kind: "Deployment"}) },
		} {
			for _, mapper := range []meta.RESTMapper{theirs, runtimes, ours} {
				_, err := ask(mapper)
				assert.True(t, meta.IsNoMatchError(err), "%s: %T: %v", name, mapper, err)
			}
		}
	})
}

func TestOnlyOurMapperTellsAnOutageFromAbsence(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		down := schema.GroupKind{Group: "down.example.com", Kind: "Widget"}
		_, err := clientGoMapper(t, s.cluster.Config(lab.Admin)).RESTMapping(down)
		assert.True(t, meta.IsNoMatchError(err))
		_, err = s.Cluster().RESTMapper().RESTMapping(down)
		require.ErrorAs(t, err, new(*discovery.UnavailableError))
		assert.False(t, meta.IsNoMatchError(err))
	})
}

// runManager runs a manager until the test ends, or until stop is called, which returns what it ended with.
func runManager(t *testing.T, m manager.Manager) (stop func() error) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- m.Start(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { _ = stop() })
	return stop
}

func managerOptions() manager.Options {
	return manager.Options{
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	}
}

func TestAManagerWorksWithTheMapperInEachMode(t *testing.T) {
	t.Parallel()
	s, elsewhere := newSite(t, faulty(t, newest())), newSite(t, faulty(t, newest()))
	s.apply(t, apply.Options{}, configMap("a"))
	elsewhere.apply(t, apply.Options{}, configMap("b"))
	both := map[string]cache.Config{s.namespace: {}, elsewhere.namespace: {}}
	for name, options := range map[string]cache.Options{
		"all namespaces":  {},
		"one namespace":   {DefaultNamespaces: map[string]cache.Config{s.namespace: {}}},
		"some namespaces": {DefaultNamespaces: both},
		"by object":       {ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: both}}},
	} {
		t.Run(name, func(t *testing.T) {
			o := managerOptions()
			o.Cache, o.MapperProvider, o.Client.Cache = options, discovery.MapperProvider(), &client.CacheOptions{
				Unstructured: true,
			}
			m, err := manager.New(s.cluster.Config(lab.Admin), o)
			require.NoError(t, err)
			var reconciled atomic.Bool
			require.NoError(t, ctrl.NewControllerManagedBy(m).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Complete(
				reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
					reconciled.Store(true)
					return ctrl.Result{}, nil
				})))
			runManager(t, m)
			require.Eventually(t, reconciled.Load, patience, tick)

			typeMeta := metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}
			for _, reader := range []client.Reader{m.GetClient(), m.GetAPIReader(), client.NewNamespacedClient(m.GetClient(), s.namespace)} {
				for _, list := range []client.ObjectList{
					&corev1.ConfigMapList{}, &metav1.PartialObjectMetadataList{TypeMeta: typeMeta},
					&unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMapList"}},
				} {
					require.NoError(t, reader.List(t.Context(), list, client.InNamespace(s.namespace)))
					assert.Equal(t, 1, meta.LenList(list), "%T of %T", list, reader)
				}
				require.NoError(t,
					reader.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "a"}, &corev1.ConfigMap{}))
				require.NoError(t, reader.List(t.Context(), &corev1.NamespaceList{}), "a cluster-scoped kind")
			}
		})
	}
}
