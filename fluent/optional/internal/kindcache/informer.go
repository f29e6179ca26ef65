package kindcache

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
)

// GetInformer is for what always runs, so from then on the manager requires the informer.
// It waits for all namespaces, however they fail, as controller-runtime's does.
func (c *Cache) GetInformer(
	ctx context.Context,
	object client.Object,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	k, err := c.Kind(object)
	if err != nil {
		return nil, err
	}
	for {
		e, informer, err := k.informerOf(ctx, formOf(object), true)
		if err != nil || !c.mustWait(options) {
			return informer, err
		}
		if !poll(ctx, func() bool { return informer.HasSynced() || e.life.Err() != nil }) {
			return nil, k.syncTimeout()
		}
		if e.life.Err() == nil {
			return informer, nil
		}
	}
}

// syncTimeout is the error for a context that ends before an informer has synced. Its type is controller-runtime's.
func (k *Kind) syncTimeout() error {
	return apierrors.NewTimeoutError("failed waiting for the informer of "+k.String()+" to sync", 0)
}

// GetInformerForKind is [Cache.GetInformer] for the kind's Go type.
func (c *Cache) GetInformerForKind(
	ctx context.Context,
	gvk schema.GroupVersionKind,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	object, err := c.KindFor(gvk).NewObject()
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, object, options...)
}

// NewObject returns an empty object of the kind's Go type.
func (k *Kind) NewObject() (client.Object, error) {
	return k.newObject(typedForm)
}

func (c *Cache) mustWait(options []cache.InformerGetOption) bool {
	var chosen cache.InformerGetOptions
	for _, option := range options {
		option(&chosen)
	}
	return isClosed(c.started) && (chosen.BlockUntilSynced == nil || *chosen.BlockUntilSynced)
}

// informerOf starts the informers of a form in all namespaces, and does not wait for them.
func (k *Kind) informerOf(ctx context.Context, f form, isRequired bool) (*entry, cache.Informer, error) {
	if err := k.admit(ctx); err != nil {
		return nil, nil, err
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	e, err := k.open(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	informer, err := e.openInformer(ctx)
	if err != nil {
		return nil, nil, err
	}
	e.isRequired = e.isRequired || isRequired
	return e, informer, nil
}

// settled starts the informers of a form, and waits until each has synced or failed.
func (k *Kind) settled(ctx context.Context, f form) (cache.Informer, []*feed.Informer, error) {
	for {
		e, informer, err := k.informerOf(ctx, f, false)
		if err != nil {
			return nil, nil, err
		}
		parts := k.informers.of(f, "")
		isSettled := func() bool {
			if len(parts) == 0 { // NewCache has dropped the NewInformer option
				return informer.HasSynced() || e.life.Err() != nil
			}
			return !slices.ContainsFunc(parts, k.isPending) || e.life.Err() != nil
		}
		if !poll(ctx, isSettled) {
			return nil, nil, k.syncTimeout()
		}
		if e.life.Err() == nil {
			return informer, parts, nil
		}
	}
}

// ForClient returns the cache as the manager's client should see it.
//
// A client that reads its own writes calls GetInformer within each read and write.
// That must fail as a read does, and must not make the manager wait for a kind that never syncs.
func (c *Cache) ForClient() cache.Cache {
	return clientCache{c}
}

type clientCache struct {
	*Cache
}

func (c clientCache) GetInformer(
	ctx context.Context,
	object client.Object,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	k, err := c.Kind(object)
	if err != nil {
		return nil, err
	}
	if c.mustWait(options) {
		_, parts, err := k.settled(ctx, formOf(object))
		if err == nil {
			err = k.firstObstacle(ctx, parts)
		}
		if err != nil {
			return nil, err
		}
	}
	_, informer, err := k.informerOf(ctx, formOf(object), true)
	return informer, err
}

// Objects returns what the informers of the kind have now, or false if the cache shows none. It starts no informer.
// It prefers the form of an example. The caller must not change the objects.
func (k *Kind) Objects(example client.Object) (objects []client.Object, ok bool) {
	byForm := map[form][]*feed.Informer{}
	for _, informer := range k.informers.all() {
		f := formOf(informer.Example())
		byForm[f] = append(byForm[f], informer)
	}
	for _, f := range append([]form{formOf(example)}, slices.Sorted(maps.Keys(byForm))...) {
		for _, informer := range byForm[f] {
			for _, item := range informer.GetStore().List() {
				if object, ok := item.(client.Object); ok {
					objects = append(objects, object)
				}
			}
		}
		if len(byForm[f]) > 0 {
			return objects, true
		}
	}
	return nil, false
}
