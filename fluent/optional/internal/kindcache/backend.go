package kindcache

import (
	"context"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientfeatures "k8s.io/client-go/features"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
	"github.com/kubefluent/kubefluent/internal/skew"
)

type newInformerFunc = func(
	toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers,
) toolscache.SharedIndexInformer

// build calls NewCache, with the ByObject entries of some kinds. The maps are copies, because NewCache may change them.
func (c *Cache) build(includes func(*Kind) bool, find findMapping, newInformer newInformerFunc) (cache.Cache, error) {
	options := c.stockOptions
	options.Mapper = mapper{RESTMapper: options.Mapper, find: find}
	options.NewInformer = newInformer
	options.DefaultNamespaces = maps.Clone(options.DefaultNamespaces)
	options.ByObject = maps.Clone(options.ByObject)
	maps.DeleteFunc(options.ByObject, func(object client.Object, _ cache.ByObject) bool {
		k, _ := c.Kind(object) // New has met any error
		return !includes(k)
	})
	return c.options.NewCache(c.config, options)
}

// buildShared leaves out the ByObject entries of kinds that are not served, for which controller-runtime would fail.
func (c *Cache) buildShared() (cache.Cache, error) {
	isServed := func(k *Kind) bool {
		_, err := c.firstCatalog.ResolveKind(k.GVK)
		return err == nil
	}
	var isBuilt atomic.Bool
	defer isBuilt.Store(true)
	return c.build(isServed, func(gvk schema.GroupVersionKind) *meta.RESTMapping {
		if !isBuilt.Load() { // NewCache may have added the kind to ByObject
			c.KindFor(gvk).hasByObject = true
		}
		if k := c.knownKind(gvk); k != nil && k.resource.Load() != nil {
			return mappingOf(*k.resource.Load())
		}
		return nil
	}, c.newInformer)
}

// buildFor returns a cache that is only for one kind.
func (c *Cache) buildFor(k *Kind, resource discovery.Resource, newInformer newInformerFunc) (cache.Cache, error) {
	return c.build(func(other *Kind) bool { return other == k }, func(gvk schema.GroupVersionKind) *meta.RESTMapping {
		if gvk == k.GVK {
			return mappingOf(resource)
		}
		if gvk.GroupVersion() == k.GVK.GroupVersion() && gvk.Kind == k.GVK.Kind+"List" {
			return nil // the mapper asks for the kind of its items next
		}
		// NewCache may add other kinds to ByObject. This cache never reads them, so their absence must not stop it.
		other, err := c.options.Cluster.Catalog().ResolveKind(gvk)
		if err != nil {
			return unservedMapping(gvk)
		}
		return mappingOf(other)
	}, newInformer)
}

// backend is the cache that holds a kind's informers.
type backend struct {
	cache.Cache
	stop context.CancelFunc
}

// backendFor returns the shared cache, unless the kind has a ByObject entry and did not have this scope at the start.
// controller-runtime decides only once whether the namespaces of such an entry apply.
func (c *Cache) backendFor(k *Kind, resource discovery.Resource) (backend, error) {
	first, err := c.firstCatalog.ResolveKind(k.GVK)
	if !k.hasByObject || err == nil && first.Namespaced == resource.Namespaced {
		return backend{Cache: c.shared, stop: func() {}}, nil
	}
	own, err := c.buildFor(k, resource, c.newInformer)
	if err != nil {
		return backend{}, err
	}
	needed, stop := context.WithCancel(context.Background())
	c.Go(func(ctx context.Context) {
		ctx, release := track.Within(ctx, needed)
		defer release()
		if err := own.Start(ctx); err != nil {
			c.options.Log.Error(err, "the cache of a kind has failed", "kind", k.String())
		}
	})
	return backend{Cache: own, stop: stop}, nil
}

// newInformer is the NewInformer option of the caches that hold objects.
func (c *Cache) newInformer(
	stock toolscache.ListerWatcher,
	example runtime.Object,
	resync time.Duration,
	indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	newInner := func(source toolscache.ListerWatcher) toolscache.SharedIndexInformer {
		if c.stockOptions.NewInformer != nil {
			return c.stockOptions.NewInformer(source, example, resync, indexers)
		}
		return toolscache.NewSharedIndexInformer(source, example, resync, indexers)
	}
	k, err := c.Kind(example)
	if err != nil { // NewCache has replaced the scheme
		return newInner(stock)
	}
	catalog := c.options.Cluster.Catalog()
	resource, err := catalog.ResolveKind(k.GVK)
	if opened := k.resource.Load(); opened != nil {
		resource, err = *opened, nil
	}
	informer := feed.New(stock, feed.Config{
		Kind:     k.GVK,
		Example:  example.DeepCopyObject(),
		CanWatch: err != nil || canWatch(resource),
		MayStream: (err != nil || canWatch(resource)) &&
			skew.WatchList.MayBeIn(skew.Minor(catalog.EffectiveVersion())) &&
			clientfeatures.FeatureGates().Enabled(clientfeatures.WatchListClient),
		Changed:      c.changed.Fire,
		Doubt:        k.doubt,
		HasSameScope: func(ctx context.Context) bool { return err != nil || k.hasScope(ctx, resource.Namespaced) },
		Misfit:       k.logMisfit,
		Stopped:      k.informers.remove,
	}, newInner)
	if c.stockOptions.DefaultWatchErrorHandler == nil {
		_ = informer.SetWatchErrorHandlerWithContext(k.logWatchError) // it fails only once the informer runs
	}
	k.informers.add(informer)
	c.changed.Fire()
	return informer
}

type findMapping func(schema.GroupVersionKind) *meta.RESTMapping

// mapper answers for the kinds that are in use from memory. So controller-runtime's cache sends no request
// that no context can end, and it can still remove the informer of a kind that is gone.
type mapper struct {
	meta.RESTMapper
	find findMapping
}

func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) == 1 {
		gvk := kind.WithVersion(versions[0])
		if mapping := m.find(gvk); mapping != nil {
			return mapping, nil
		}
		if item, isList := strings.CutSuffix(gvk.Kind, "List"); isList { // asked only to learn the scope
			if mapping := m.find(gvk.GroupVersion().WithKind(item)); mapping != nil {
				return mapping, nil
			}
		}
	}
	return m.RESTMapper.RESTMapping(kind, versions...)
}

// Unwrap lets discovery.ClusterOf reach the manager's mapper.
func (m mapper) Unwrap() meta.RESTMapper {
	return m.RESTMapper
}

func mappingOf(resource discovery.Resource) *meta.RESTMapping {
	mapping := &meta.RESTMapping{
		Resource:         resource.GroupVersionResource(),
		GroupVersionKind: resource.GroupVersionKind(),
		Scope:            meta.RESTScopeRoot,
	}
	if resource.Namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	return mapping
}

// unservedMapping is for a cache that is never asked to read the kind.
func unservedMapping(gvk schema.GroupVersionKind) *meta.RESTMapping {
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return &meta.RESTMapping{Resource: resource, GroupVersionKind: gvk, Scope: meta.RESTScopeNamespace}
}
