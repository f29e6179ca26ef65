package optional

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/optional/internal/kindcache"
)

// runCache is the manager's cache as a run sees it. The informers are shared, and the event handlers are the run's.
type runCache struct {
	*managerCache
	run *run
}

// owner is the same for every run of one controller.
func (c *runCache) owner() string {
	return c.run.controller.noun + " " + c.run.controller.name
}

func (c *runCache) GetInformer(
	ctx context.Context,
	object client.Object,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	informer, err := c.lease(ctx, object, options)
	if err != nil && ctx.Err() == nil {
		c.run.end(err) // a source would try again for two minutes
	}
	return informer, err
}

func (c *runCache) lease(
	ctx context.Context,
	object client.Object,
	options []cache.InformerGetOption,
) (cache.Informer, error) {
	k, err := c.Kind(object)
	if err != nil {
		return nil, err
	}
	if err := k.CheckOnce(ctx); err != nil {
		return nil, err
	}
	facts := factsOf(k)
	c.run.noteWatch(k, facts.Epoch)
	if !facts.Usable {
		return nil, facts.Err
	}
	return k.Lease(ctx, kindcache.Lessee{Owner: c.owner(), AtEnd: c.run.atEnd}, object, options...)
}

func (c *runCache) GetInformerForKind(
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

// IndexField starts the informer, as in controller-runtime. So a replica that does not lead has it ready.
func (c *runCache) IndexField(
	ctx context.Context,
	object client.Object,
	field string,
	extract client.IndexerFunc,
) error {
	k, err := c.Kind(object)
	if err != nil {
		return err
	}
	if err := k.IndexField(ctx, c.owner(), object, field, extract); err != nil {
		return err
	}
	c.run.hold(k)
	k.WarmUp(ctx, object)
	return nil
}

// WaitForCacheSync has nothing to wait for: GetInformer has waited, and other controllers' kinds are their own concern.
func (c *runCache) WaitForCacheSync(ctx context.Context) bool {
	return ctx.Err() == nil
}
