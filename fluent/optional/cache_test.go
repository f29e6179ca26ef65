package optional_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/optional"
)

var allVerbs = []string{"get", "list", "watch"}

func (w *world) widgetNames(options ...client.ListOption) []string {
	w.Helper()
	var list widgetList
	require.NoError(w, w.GetClient().List(w.Context(), &list, options...))
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	slices.Sort(names)
	return names
}

func byName(object client.Object) []string {
	return []string{object.GetName()}
}

func TestANamespaceWithoutRightsCostsOnlyItself(t *testing.T) {
	for _, kind := range []string{"ConfigMap", "Widget"} {
		inWorld(t, func(w *world) {
			w.put(kind, "t1", "a", "1")
			w.deny(kind, "t2", allVerbs...)
			w.newManager(inTwoNamespaces)
			w.start()
			for range 2 { // also once the failure is known
				require.NoError(w, w.get(kind, "t1", "a"))
				assert.True(w, apierrors.IsNotFound(w.get(kind, "t1", "b")))
				assert.True(w, apierrors.IsForbidden(w.get(kind, "t2", "a")))
				assert.ErrorContains(w, w.GetClient().List(w.Context(), newList(kind)), "is not usable in t2")
				pass(time.Minute)
			}
		})
	}
}

func TestAKindThatCannotBeWatchedIsReadEveryTime(t *testing.T) {
	for name, fault := range map[string]func(*world){
		"no right to watch": func(w *world) { w.deny("Widget", "t1", "watch") },
		"no verb to watch":  func(w *world) { w.kinds["Widget"].watchable = false },
	} {
		for _, isAsked := range []bool{false, true} {
			inWorld(t, func(w *world) {
				fault(w)
				w.newManager()
				if isAsked {
					err := optional.Usable(w.Context(), w, &widget{})
					assert.Equal(w, name == "no right to watch", apierrors.IsForbidden(err), name)
				}
				w.start()
				for object := range strings.SplitSeq("abcdefgh", "") {
					w.put("Widget", "t1", object, "1")
					require.NoError(w, w.get("Widget", "t1", object), name)
					assert.Contains(w, w.widgetNames(), object, name)
					pass(11 * time.Second)
				}
			})
		}
	}
}

func TestALiveReadHasTheSelectorsIndexesAndTransformOfTheCache(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deny("Widget", "t2", "watch")
		w.newManager(inTwoNamespaces, func(o *ctrl.Options) {
			o.Cache.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"mine": "true"})
			o.Cache.DefaultTransform = func(object any) (any, error) {
				object.(*widget).Size *= 10 // not safe to repeat
				return object, nil
			}
		})
		require.NoError(w, w.GetFieldIndexer().IndexField(w.Context(), &widget{}, "name", byName))
		w.put("Widget", "t1", "first", "1", "mine")
		w.put("Widget", "t2", "deleted", "1", "mine")
		w.start()
		w.remove("Widget", "t2", "deleted")
		w.put("Widget", "t1", "watched", "1", "mine")
		w.put("Widget", "t2", "live", "1", "mine", "extra")
		w.put("Widget", "t2", "foreign", "1")
		pass(time.Millisecond)

		assert.Equal(w, []string{"first", "live", "watched"}, w.widgetNames())
		assert.Equal(w, []string{"live"}, w.widgetNames(client.InNamespace("t2")))
		assert.Equal(w, []string{"live"}, w.widgetNames(client.MatchingFields{"name": "live"}))
		assert.Equal(w, []string{"live"}, w.widgetNames(client.HasLabels{"extra"}))
		assert.True(w, apierrors.IsNotFound(w.get("Widget", "t2", "foreign")))
		for name, namespace := range map[string]string{"first": "t1", "watched": "t1", "live": "t2"} {
			var got widget
			require.NoError(w, w.GetClient().Get(w.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &got))
			assert.Equal(w, 10, got.Size, name)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestInformersAndProbesUseTheCachesOwnHTTPClient(t *testing.T) {
	const header = "Impersonate-User"
	withIdentity := func(next http.RoundTripper) *http.Client {
		return &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set(header, "cache")
			return next.RoundTrip(r)
		})}
	}
	inNewCache := func(replace func(*http.Client) *http.Client) cache.NewCacheFunc {
		return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			options.HTTPClient = replace(options.HTTPClient)
			return cache.New(config, options)
		}
	}
	for name, adjust := range map[string]func(*world, *ctrl.Options){
		"in the options": func(w *world, o *ctrl.Options) { o.Cache.HTTPClient = withIdentity(w.server) },
		"replaced by NewCache": func(w *world, o *ctrl.Options) {
			o.NewCache = inNewCache(func(*http.Client) *http.Client { return withIdentity(w.server) })
		},
		"wrapped by NewCache": func(_ *world, o *ctrl.Options) {
			o.NewCache = inNewCache(func(given *http.Client) *http.Client { return withIdentity(given.Transport) })
		},
	} {
		inWorld(t, func(w *world) {
			options, config := managerOptions(), w.config()
			config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.Header.Get(header) == "" && strings.Contains(r.URL.Path, "/widgets") {
					return refuse(apierrors.NewForbidden(corev1.Resource("widgets"), "", errors.ErrUnsupported)), nil
				}
				return w.RoundTrip(r)
			})
			adjust(w, &options)
			var err error
			w.Manager, err = optional.NewManager(config, options)
			require.NoError(w, err)
			w.put("Widget", "t1", "a", "1")
			w.deny("Gadget", "t1", "list")
			w.start()
			require.NoError(w, optional.Usable(w.Context(), w, &widget{}), name)
			require.NoError(w, w.get("Widget", "t1", "a"), name)
			assert.True(w, apierrors.IsForbidden(optional.Usable(w.Context(), w, &gadget{})), name)
		})
	}
}

func TestNewCacheIsCalledOnceAndFailsAsOnStock(t *testing.T) {
	adding := func(object client.Object, calls *int) cache.NewCacheFunc {
		return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			*calls++
			_, isOurs := discovery.ClusterOf(options.Mapper)
			assert.True(t, isOurs)
			options.ByObject[object] = cache.ByObject{Label: labels.SelectorFromSet(labels.Set{"mine": "true"})}
			return cache.New(config, options)
		}
	}
	inWorld(t, func(w *world) {
		w.uninstall("Route")
		options, calls := managerOptions(), 0
		options.NewCache = func(*rest.Config, cache.Options) (cache.Cache, error) { return nil, errors.ErrUnsupported }
		_, err := optional.NewManager(w.config(), options)
		require.ErrorIs(w, err, errors.ErrUnsupported)

		options.NewCache = func(*rest.Config, cache.Options) (cache.Cache, error) { panic("oops") }
		assert.PanicsWithValue(w, "oops", func() { _, _ = optional.NewManager(w.config(), options) })

		options.Cache.ByObject, options.NewCache = map[client.Object]cache.ByObject{}, adding(&route{}, &calls)
		_, err = optional.NewManager(w.config(), options)
		assert.True(w, meta.IsNoMatchError(err))
		assert.Empty(w, options.Cache.ByObject, "the caller's map is not changed")

		calls = 0
		w.put("Widget", "t1", "mine", "1", "mine")
		w.put("Widget", "t1", "foreign", "1")
		w.newManager(func(o *ctrl.Options) { o.Cache, o.NewCache = options.Cache, adding(&widget{}, &calls) })
		w.start()
		assert.Equal(w, []string{"mine"}, w.widgetNames())
		assert.True(w, apierrors.IsNotFound(w.get("ConfigMap", "t1", "a")))
		assert.Equal(w, 1, calls)

		w.uninstall("Widget")
		pass(time.Minute)
		require.NoError(w, optional.Usable(w.Context(), w, &gadget{}), "a kind that NewCache names is gone")
	})
}

func TestANewCacheThatIgnoresItsOptionsStillWorks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put("Widget", "t1", "a", "1")
		w.put("Widget", "t2", "b", "1")
		w.newManager(func(o *ctrl.Options) {
			o.NewCache = func(config *rest.Config, given cache.Options) (cache.Cache, error) {
				namespaces := map[string]cache.Config{"t1": {}}
				return cache.New(
					config,
					cache.Options{Scheme: testScheme, Mapper: given.Mapper, DefaultNamespaces: namespaces},
				)
			}
		})
		require.NoError(w, w.GetFieldIndexer().IndexField(w.Context(), &widget{}, "name", byName))
		seen := w.addController("widgets", &widget{})
		w.start()
		assert.Equal(w, []string{"a"}, w.widgetNames(client.MatchingFields{"name": "a"}))
		assert.Equal(w, []string{"a"}, seen.take())
	})
}

func TestAnIndexWarmsTheCacheAndNeverHoldsUpTheManager(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deny("Gadget", "t1", allVerbs...)
		w.uninstall("Route")
		w.newManager()
		for _, kind := range []string{"Widget", "Gadget", "Route"} {
			require.NoError(w, w.GetFieldIndexer().IndexField(w.Context(), newObject(kind), "name", byName))
		}
		require.ErrorContains(w, w.GetFieldIndexer().IndexField(w.Context(), &widget{}, "name", byName), "conflict")
		w.start()
		<-w.Elected()
		assert.Equal(w, []string{"Widget"}, w.openWatches())

		began := time.Now()
		require.NoError(w, w.GetFieldIndexer().IndexField(w.Context(), &gadget{}, "late", byName))
		assert.True(w, apierrors.IsForbidden(w.get("Gadget", "t1", "a")))
		assert.Zero(w, time.Since(began))
	})
}

func TestAClientThatReadsItsWritesFailsAtOnceOnAForbiddenKind(t *testing.T) {
	options := &client.CacheOptions{}
	if !readYourWrites(options) {
		t.Skip("this controller-runtime has no such option")
	}
	inWorld(t, func(w *world) {
		w.put("Widget", "t1", "a", "1")
		w.deny("Gadget", "t1", allVerbs...)
		w.newManager(func(o *ctrl.Options) { o.Client.Cache = options })
		w.start()
		began := time.Now()
		assert.True(w, apierrors.IsForbidden(w.get("Gadget", "t1", "a")))
		assert.Less(w, time.Since(began), time.Second)
		require.NoError(w, w.get("Widget", "t1", "a"))
		assert.True(w, w.GetCache().WaitForCacheSync(w.Context()))
	})
}

func TestAKindIsReadAsSoonAsItIsInstalled(t *testing.T) {
	uncached := &unstructured.Unstructured{}
	uncached.SetGroupVersionKind(gvkOf("Route"))
	for _, object := range []client.Object{uncached, &route{}} {
		inWorld(t, func(w *world) {
			w.uninstall("Route")
			w.newManager()
			w.addController("routes", &route{})
			w.start()
			get := func() error {
				return w.GetClient().Get(w.Context(), client.ObjectKey{Namespace: "t1", Name: "a"}, object)
			}
			require.ErrorAs(w, get(), new(*optional.UnusableError))
			w.install("Route", true)
			w.put("Route", "t1", "a", "1")
			require.NoError(w, get())

			w.alter("Route", func(k *servedKind) { k.served = false })
			pass(10 * time.Second)
			assert.True(w, meta.IsNoMatchError(get()), "never NotFound")
		})
	}
}

func TestReadsWritesAndAnOrdinaryControllerFollowACRDOfTheOtherScope(t *testing.T) {
	inWorld(t, func(w *world) {
		w.newManager(inTwoNamespaces)
		seen := &names{}
		require.NoError(w, ctrl.NewControllerManagedBy(w).For(&route{}).Complete(seen))
		w.start()
		for _, namespace := range []string{"t1", "", "t2"} {
			w.uninstall("Route")
			w.install("Route", namespace != "")
			pass(2 * time.Second)
			w.put("Route", namespace, "in-"+namespace, "1")
			pass(time.Second)
			require.NoError(w, w.get("Route", namespace, "in-"+namespace))
			assert.Contains(w, seen.take(), "in-"+namespace)
			created := &route{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "b"}}
			require.NoError(w, w.GetClient().Create(w.Context(), created))
		}
		mapping, err := w.GetClient().RESTMapper().RESTMapping(gvkOf("Route").GroupKind())
		require.NoError(w, err)
		assert.Equal(w, meta.RESTScopeNamespace, mapping.Scope)
	})
}

func TestAnObjectThatDoesNotFitIsCountedAndCanFailAList(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put("Widget", "t1", "fits", "1")
		w.put("Widget", "t1", "outgrown", "1")
		w.put("Widget", "t2", "never", `"large"`, "odd")
		w.newManager()
		w.start()
		assert.Equal(w, []string{"fits", "outgrown"}, w.widgetNames(client.InNamespace("t1"), optional.Complete()))
		w.put("Widget", "t1", "outgrown", `"large"`)
		pass(time.Second)

		assert.Equal(w, []string{"fits", "outgrown"}, w.widgetNames())
		require.ErrorAs(w, w.get("Widget", "t1", "outgrown"), new(*fluent.DecodeError))
		require.ErrorAs(w, w.get("Widget", "t2", "never"), new(*fluent.DecodeError))
		err := w.GetClient().List(w.Context(), &widgetList{}, optional.Complete(), client.HasLabels{"odd"})
		require.ErrorContains(w, err, "t2/never")
		assert.Empty(w, w.widgetNames(optional.Complete(), client.HasLabels{"other"}))
		assert.Equal(w, 2, optional.KindStatuses(w)[0].Undecodable)
		assert.InDelta(w, 2, gauge(t, "kubefluent_optional_kind_undecodable_objects", "kind", "Widget"), 0)

		w.remove("Widget", "t1", "outgrown")
		w.put("Widget", "t2", "never", "2")
		pass(time.Second)
		assert.Equal(w, []string{"fits", "never"}, w.widgetNames(optional.Complete()))
	})
}

func TestHandlersGetTheSameEventsAfterAnOutageAsOnStock(t *testing.T) {
	for _, streams := range []bool{false, true} {
		var results [][]string
		for _, newManager := range []func(*rest.Config, ctrl.Options) (ctrl.Manager, error){
			ctrl.NewManager,
			func(config *rest.Config, options ctrl.Options) (ctrl.Manager, error) {
				return optional.NewManager(config, options)
			},
		} {
			inWorld(t, func(w *world) {
				w.streams = streams
				var err error
				w.Manager, err = newManager(w.config(), managerOptions())
				require.NoError(w, err)
				for _, name := range []string{"same", "changed", "deleted"} {
					w.put("Widget", "t1", name, "7")
				}
				events := w.recordEvents(&widget{})
				w.start()
				w.setDown(true)
				w.put("Widget", "t1", "changed", "8")
				w.put("Widget", "t1", "new", "1")
				w.remove("Widget", "t1", "deleted")
				pass(10 * time.Second)
				w.setDown(false)
				pass(2 * time.Minute)
				results = append(results, events.take())
			})
		}
		assert.Equal(t, results[0], results[1])
		assert.Contains(t, results[1], "missed deletion of t1/deleted, last of size 7")
		assert.Contains(t, results[1], "update same from size 7", "a write that met the outage gets another chance")
	}
}

func (w *world) recordEvents(object client.Object) *names {
	informer, err := w.GetCache().GetInformer(w.Context(), object)
	require.NoError(w, err)
	events := &names{}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, isInitial bool) {
			events.add("add %s, initial: %t", object.(*widget).Name, isInitial)
		},
		UpdateFunc: func(before, after any) {
			events.add("update %s from size %d", after.(*widget).Name, before.(*widget).Size)
		},
		DeleteFunc: func(object any) {
			missed := object.(toolscache.DeletedFinalStateUnknown)
			events.add("missed deletion of %s, last of size %d", missed.Key, missed.Obj.(*widget).Size)
		},
	})
	require.NoError(w, err)
	return events
}

func TestTheWatchErrorHandlerHearsOfEachFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		var mutex sync.Mutex
		var heard []error
		w.newManager(func(o *ctrl.Options) {
			o.Cache.DefaultWatchErrorHandler = func(_ context.Context, reflector *toolscache.Reflector, err error) {
				assert.Contains(w, reflector.TypeDescription(), "widgetKind")
				mutex.Lock()
				defer mutex.Unlock()
				heard = append(heard, err)
			}
		})
		w.deny("Widget", "t1", allVerbs...)
		w.start()
		require.Error(w, w.get("Widget", "t1", "a"))
		pass(time.Minute)
		mutex.Lock()
		defer mutex.Unlock()
		require.Greater(w, len(heard), 3)
		assert.True(w, apierrors.IsForbidden(heard[0]))
	})
}

func TestAListIsStreamedWhereTheServerCan(t *testing.T) {
	isList := func(request string) bool {
		return strings.Contains(request, "/widgets") && !strings.Contains(request, "watch=true")
	}
	for name, tc := range map[string]struct {
		ignoresTheOption, streams, wantsList bool
	}{
		"it streams":                {streams: true},
		"it refuses":                {wantsList: true},
		"it takes it for any watch": {ignoresTheOption: true, wantsList: true},
	} {
		inWorld(t, func(w *world) {
			w.streams = tc.streams
			w.put("Widget", "t1", "a", "1")
			w.newManager(func(o *ctrl.Options) {
				o.Cache.HTTPClient = &http.Client{
					Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
						if tc.ignoresTheOption {
							r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "sendInitialEvents", "ignored", 1)
						}
						return w.RoundTrip(r)
					}),
				}
			})
			w.start()
			assert.Equal(w, []string{"a"}, w.widgetNames(), name)
			assert.Equal(w, tc.wantsList, slices.ContainsFunc(w.takeRequests(), isList), name)
		})
	}
}

func TestAFirstReadIsBoundedWhateverHangs(t *testing.T) {
	for name, hang := range map[string]func(*world){
		"the server": func(w *world) { w.change(func() { w.paused = true }) },
		"a webhook":  func(w *world) { w.alter("Widget", func(k *servedKind) { k.webhook = webhookHangs }) },
	} {
		inWorld(t, func(w *world) {
			w.newManager()
			w.start()
			hang(w)
			for _, bound := range []time.Duration{readBound, 0} {
				began := time.Now()
				require.ErrorAs(w, w.get("Widget", "t1", "a"), new(*optional.UnusableError), name)
				assert.LessOrEqual(w, time.Since(began), bound, name)
			}
		})
	}
}
