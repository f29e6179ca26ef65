package kindcache

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// index is kept by its kind, and is added each time that the kind's informers are made.
type index struct {
	form    form
	name    string
	indexer toolscache.IndexFunc
	// function is the caller's own, to recognise it.
	function reflect.Value
	// owner is the name of the optional controller that has added the index, or "".
	owner string
}

// IndexField adds an index, also for a kind that is not served. It never waits for an informer.
func (c *Cache) IndexField(ctx context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	k, err := c.Kind(object)
	if err != nil {
		return err
	}
	if err := k.IndexField(ctx, "", object, field, extract); err != nil {
		return err
	}
	if isClosed(c.started) {
		k.warmUp(ctx)
	}
	return nil
}

// IndexField is [Cache.IndexField] for an optional controller, whose every run adds the index again.
func (k *Kind) IndexField(
	ctx context.Context,
	owner string,
	object client.Object,
	field string,
	extract client.IndexerFunc,
) error {
	indexers, err := k.cache.indexersFor(ctx, object, field, extract)
	if err != nil {
		return err
	}
	for name, indexer := range indexers { // there is one
		added := &index{formOf(object), name, indexer, reflect.ValueOf(extract), owner}
		if err := k.addIndex(ctx, added); err != nil {
			return err
		}
	}
	return nil
}

// indexersFor returns what controller-runtime would add to an informer for a field.
// It asks a cache that never starts, because a running one may wait for the informer to sync.
func (c *Cache) indexersFor(
	ctx context.Context,
	object client.Object,
	field string,
	extract client.IndexerFunc,
) (toolscache.Indexers, error) {
	var informer toolscache.SharedIndexInformer
	scratch, err := cache.New(c.config, cache.Options{
		HTTPClient: c.stockOptions.HTTPClient,
		Scheme:     c.stockOptions.Scheme,
		Mapper:     mapper{RESTMapper: c.stockOptions.Mapper, find: unservedMapping},
		NewInformer: func(
			source toolscache.ListerWatcher, example runtime.Object, _ time.Duration, _ toolscache.Indexers,
		) toolscache.SharedIndexInformer {
			informer = toolscache.NewSharedIndexInformer(source, example, 0, toolscache.Indexers{})
			return informer
		},
	})
	if err != nil {
		return nil, err
	}
	if err := scratch.IndexField(ctx, object, field, extract); err != nil {
		return nil, err
	}
	return maps.Clone(informer.GetIndexer().GetIndexers()), nil
}

func (k *Kind) addIndex(ctx context.Context, added *index) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	at := slices.IndexFunc(k.indexes, func(i *index) bool { return i.form == added.form && i.name == added.name })
	switch {
	case at < 0:
	case added.owner != "" && added.owner == k.indexes[at].owner:
		k.indexes[at] = added // informers that are running keep the last run's function
		return nil
	case added.owner != "" && added.function == k.indexes[at].function: // the very same function
		return nil
	default:
		return fmt.Errorf("indexer conflict: %s has the index %q already", k, added.name)
	}
	if e := k.entries[added.form]; e != nil {
		if err := e.addIndex(ctx, added); err != nil {
			return err
		}
	}
	k.indexes = append(k.indexes, added)
	return nil
}

// addIndex needs the kind's mutex.
func (e *entry) addIndex(ctx context.Context, i *index) error {
	informer, err := e.openInformer(ctx)
	if err != nil {
		return err
	}
	return informer.AddIndexers(toolscache.Indexers{i.name: i.indexer})
}

// warmUp starts the informers of an ordinary kind that has an index, as controller-runtime does.
func (k *Kind) warmUp(ctx context.Context) {
	if k.isOptional.Load() {
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, i := range k.indexes {
		if e, err := k.open(ctx, i.form); err == nil && i.owner == "" { // a read will meet the error
			e.isWarm = true
		}
	}
}

// WarmUp starts the informers of an object's form, if the kind is served. The caller has a hold on the kind.
func (k *Kind) WarmUp(ctx context.Context, object client.Object) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if _, err := k.cache.options.Cluster.Catalog().ResolveKind(k.GVK); err == nil {
		_, _ = k.open(ctx, formOf(object)) // a read will meet the error
	}
}
