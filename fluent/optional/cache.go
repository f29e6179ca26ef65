package optional

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

// kindCache is the manager's cache. It has one of controller-runtime's for each kind.
//
// In a single one, every controller waits for every informer, and an informer
// that is removed loses its indexes and starts again at the next read.
type kindCache struct {
	config   *rest.Config
	options  cache.Options
	newCache cache.NewCacheFunc
	client   *fluent.Client
	trackers *track.Group
	log      logr.Logger

	started chan struct{}
	tasks   sync.WaitGroup

	mutex       sync.RWMutex
	ctx         context.Context // nil before Start
	stopped     bool
	waiting     []func(context.Context) // for Start
	kinds       map[schema.GroupVersionKind]*kind
	controllers []*follower
}

func newKindCache(
	config *rest.Config,
	options cache.Options,
	newCache cache.NewCacheFunc,
	trackers *track.Group,
	log logr.Logger,
) (*kindCache, error) {
	c := &kindCache{
		config:   config,
		options:  options,
		newCache: newCache,
		client:   fluent.FromCluster(trackers.Cluster),
		trackers: trackers,
		log:      log,
		started:  make(chan struct{}),
		kinds:    map[schema.GroupVersionKind]*kind{},
	}
	c.options.HTTPClient = withScopeQuestions(options.HTTPClient)
	for object, byObject := range options.ByObject {
		k, err := c.kindOf(object)
		if err != nil {
			return nil, fmt.Errorf("the cache's ByObject: %w", err)
		}
		k.byObject = map[client.Object]cache.ByObject{object: byObject}
	}
	return c, nil
}

func (c *kindCache) kindOf(object runtime.Object) (*kind, error) {
	gvk, err := apiutil.GVKForObject(object, c.options.Scheme)
	if err != nil {
		return nil, err
	}
	if _, isList := object.(client.ObjectList); isList && meta.IsListType(object) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	c.mutex.RLock()
	k := c.kinds[gvk]
	c.mutex.RUnlock()
	if k != nil {
		return k, nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.kinds[gvk] == nil {
		c.kinds[gvk] = &kind{cache: c, gvk: gvk, indexes: map[indexKey]index{}}
	}
	return c.kinds[gvk], nil
}

// spawn runs a task for as long as the cache runs.
func (c *kindCache) spawn(task func(context.Context)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch ctx := c.ctx; {
	case ctx == nil:
		c.waiting = append(c.waiting, task)
	case !c.stopped:
		c.tasks.Go(func() { task(ctx) })
	}
}

func (c *kindCache) isStarted() bool {
	return isClosed(c.started)
}

func (c *kindCache) Start(ctx context.Context) error {
	c.mutex.Lock()
	if c.ctx != nil {
		c.mutex.Unlock()
		return errors.New("the cache is started already")
	}
	c.ctx = ctx
	for _, task := range c.waiting {
		c.tasks.Go(func() { task(ctx) })
	}
	c.waiting = nil
	close(c.started)
	c.mutex.Unlock()

	withdraw, err := publishMetrics(c)
	if err != nil {
		c.log.Error(err, "the metrics of optional controllers are not published")
	}
	<-ctx.Done()
	withdraw()
	c.mutex.Lock()
	c.stopped = true
	c.mutex.Unlock()
	c.tasks.Wait()
	return nil
}

// WaitForCacheSync waits for the kinds that the manager requires.
func (c *kindCache) WaitForCacheSync(ctx context.Context) bool {
	select {
	case <-c.started:
	case <-ctx.Done():
		return false
	}
	c.mutex.RLock()
	kinds := slices.Collect(maps.Values(c.kinds))
	c.mutex.RUnlock()
	return !slices.ContainsFunc(kinds, func(k *kind) bool {
		s := k.requiredStore.Load()
		return s != nil && !s.WaitForCacheSync(ctx)
	})
}

func (c *kindCache) Get(
	ctx context.Context,
	key client.ObjectKey,
	object client.Object,
	options ...client.GetOption,
) error {
	k, err := c.kindOf(object)
	if err != nil {
		return err
	}
	return k.use(ctx, func(ctx context.Context, s *store) error {
		err := s.Get(ctx, key, object, options...)
		if err == nil || apierrors.IsNotFound(err) {
			return cmp.Or(s.decodeError(object, key), err)
		}
		return err
	})
}

func (c *kindCache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	k, err := c.kindOf(list)
	if err != nil {
		return err
	}
	return k.use(ctx, func(ctx context.Context, s *store) error { return s.List(ctx, list, options...) })
}

// refusal returns an [*UnusableError] if an object's kind is optional, and known not to be usable.
func (c *kindCache) refusal(object runtime.Object) error {
	if k, err := c.kindOf(object); err == nil && k.optional.Load() {
		if verdict := k.track().Verdict(); verdict.Term == nil && verdict.Err != nil {
			return &UnusableError{Kind: k.gvk, Err: verdict.Err}
		}
	}
	return nil
}

// GetInformer is for what always runs, so from then on the manager requires the kind.
func (c *kindCache) GetInformer(
	ctx context.Context,
	object client.Object,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	k, err := c.kindOf(object)
	if err = cmp.Or(err, c.refusal(object)); err != nil {
		return nil, err
	}
	s, err := k.require(ctx)
	if err != nil {
		return nil, err
	}
	return s.GetInformer(ctx, object, options...)
}

func (c *kindCache) GetInformerForKind(
	ctx context.Context,
	gvk schema.GroupVersionKind,
	options ...cache.InformerGetOption,
) (cache.Informer, error) {
	object, err := c.newObject(gvk)
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, object, options...)
}

func (c *kindCache) newObject(gvk schema.GroupVersionKind) (client.Object, error) {
	made, err := c.options.Scheme.New(gvk)
	object, isObject := made.(client.Object)
	if err == nil && !isObject {
		err = fmt.Errorf("%s is no object", nameOf(gvk))
	}
	return object, err
}

func (c *kindCache) RemoveInformer(ctx context.Context, object client.Object) error {
	k, err := c.kindOf(object)
	if err != nil {
		return err
	}
	return k.removeInformer(ctx, object)
}

// IndexField starts nothing. The index is made each time that the kind's informers are.
func (c *kindCache) IndexField(
	ctx context.Context,
	object client.Object,
	field string,
	extract client.IndexerFunc,
) error {
	k, err := c.kindOf(object)
	if err != nil {
		return err
	}
	return k.addIndex(ctx, index{object, field, extract}, false)
}
