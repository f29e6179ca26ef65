// Package kindcache is the cache of package optional's manager: controller-runtime's own, with each kind kept apart.
//
// The cache that NewCache returns still holds the objects and answers the reads. This package stands on both
// sides of it. Below, each informer is a [feed.Informer], which knows whether it is up to date. Above, a [Kind]
// ends a read that would hang, and reads live where an informer is stale.
//
//	Cache      one for the manager
//	Kind       one for each group, version and kind; it has the indexes, and a tracker that says whether it is usable
//	entry      one for each form of a kind that is in use: typed, unstructured, or metadata
//	informer   one for each namespace of an entry; this is the unit of damage
package kindcache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
)

// Options is what a cache needs, beside controller-runtime's options.
type Options struct {
	NewCache cache.NewCacheFunc
	Cluster  *discovery.Cluster
	// Grace is how long a kind may fail before it stops being usable.
	Grace time.Duration
	Log   logr.Logger
	// Unusable returns the error for a kind that cannot be read in some namespaces, or in any if none is given.
	Unusable func(kind schema.GroupVersionKind, namespaces []string, err error) error
	// IsUnusable reports whether an error is such a one.
	IsUnusable func(error) bool
}

// Cache implements controller-runtime's cache.Cache.
type Cache struct {
	options Options
	config  *rest.Config
	// stockOptions are the manager's, with the tap in their HTTP client.
	stockOptions cache.Options
	// shared is the result of NewCache. It holds every kind that needs no cache of its own; see [Kind.backend].
	shared cache.Cache
	// firstCatalog is the one that shared was built with.
	firstCatalog *discovery.Catalog
	client       *fluent.Client
	trackers     *track.Group
	// changed fires when anything changes that a read, a status or a controller depends on.
	changed track.Signal
	kinds   sync.Map // schema.GroupVersionKind → *Kind

	started, stopped chan struct{}
	tasks            sync.WaitGroup

	mutex      sync.Mutex
	isStarting bool
	ctx        context.Context         // nil before Start
	waiting    []func(context.Context) // for Start
}

// New calls NewCache once, and fails if that does.
func New(config *rest.Config, stockOptions cache.Options, options Options) (*Cache, error) {
	c := &Cache{
		options:      options,
		config:       config,
		stockOptions: stockOptions,
		firstCatalog: options.Cluster.Catalog(),
		client:       fluent.FromCluster(options.Cluster),
		trackers:     &track.Group{Cluster: options.Cluster, Grace: options.Grace},
		started:      make(chan struct{}),
		stopped:      make(chan struct{}),
	}
	c.stockOptions.HTTPClient = feed.Tap(stockOptions.HTTPClient)
	for object := range stockOptions.ByObject {
		k, err := c.Kind(object)
		if err != nil {
			return nil, fmt.Errorf("the cache's ByObject: %w", err)
		}
		k.hasByObject = true
	}
	var err error
	c.shared, err = c.buildShared()
	return c, err
}

// Kind returns the kind of an object or of a list.
func (c *Cache) Kind(object runtime.Object) (*Kind, error) {
	gvk, err := apiutil.GVKForObject(object, c.stockOptions.Scheme)
	if err != nil {
		return nil, err
	}
	if _, isList := object.(client.ObjectList); isList && meta.IsListType(object) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return c.KindFor(gvk), nil
}

// KindFor returns a kind by its name.
func (c *Cache) KindFor(gvk schema.GroupVersionKind) *Kind {
	if k := c.knownKind(gvk); k != nil {
		return k
	}
	c.kinds.LoadOrStore(gvk, newKind(c, gvk))
	return c.knownKind(gvk)
}

func (c *Cache) knownKind(gvk schema.GroupVersionKind) *Kind {
	stored, _ := c.kinds.Load(gvk)
	k, _ := stored.(*Kind)
	return k
}

// Kinds returns those that the cache has met, in the order of their names.
func (c *Cache) Kinds() []*Kind {
	byName := map[string]*Kind{}
	for _, stored := range c.kinds.Range {
		if k, ok := stored.(*Kind); ok {
			byName[k.GVK.String()] = k
		}
	}
	kinds := make([]*Kind, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		kinds = append(kinds, byName[name])
	}
	return kinds
}

// Changed returns a context that ends at the next change to any kind.
func (c *Cache) Changed() context.Context {
	return c.changed.Next()
}

// Go runs a task for as long as the cache runs.
func (c *Cache) Go(task func(context.Context)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch ctx := c.ctx; {
	case ctx == nil:
		c.waiting = append(c.waiting, task)
	case !isClosed(c.stopped):
		c.tasks.Go(func() { task(ctx) })
	}
}

// NeedLeaderElection is false, as for controller-runtime's cache.
func (c *Cache) NeedLeaderElection() bool {
	return false
}

// Start runs the cache until the context ends.
func (c *Cache) Start(ctx context.Context) error {
	c.mutex.Lock()
	isRepeat := c.isStarting
	c.isStarting = true
	c.mutex.Unlock()
	if isRepeat {
		return errors.New("informer already started") // in controller-runtime's words
	}
	for _, k := range c.Kinds() {
		k.warmUp(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	c.mutex.Lock()
	c.ctx = ctx
	for _, task := range c.waiting {
		c.tasks.Go(func() { task(ctx) })
	}
	c.waiting = nil
	close(c.started)
	c.mutex.Unlock()

	err := c.shared.Start(ctx)
	if err == nil {
		<-ctx.Done()
	}
	cancel()
	c.mutex.Lock()
	close(c.stopped)
	c.mutex.Unlock()
	c.changed.Fire()
	c.tasks.Wait()
	return err
}

// WaitForCacheSync waits for the informers that the manager requires. No other informer can hold it up.
func (c *Cache) WaitForCacheSync(ctx context.Context) bool {
	select {
	case <-c.started:
	case <-ctx.Done():
		return false
	}
	if !poll(ctx, func() bool { return !slices.ContainsFunc(c.Kinds(), (*Kind).holdsUpStart) }) {
		return false
	}
	// The shared cache may wait for more than its informers. It would wait for all of those, so it is asked
	// only while all have synced.
	for ctx.Err() == nil {
		waiting, release := track.Within(ctx, c.Changed())
		isSynced := slices.ContainsFunc(c.Kinds(), (*Kind).hasUnsyncedInformer) || c.shared.WaitForCacheSync(waiting)
		wasInterrupted := waiting.Err() != nil
		release()
		if isSynced || !wasInterrupted {
			return isSynced
		}
	}
	return false
}

// poll waits for a condition that nothing announces, such as the sync of an informer.
func poll(ctx context.Context, isDone func() bool) bool {
	for pause := time.Millisecond; !isDone(); pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
