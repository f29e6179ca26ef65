package optional

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

// Option adjusts [NewManager].
type Option func(*settings)

type settings struct {
	grace time.Duration
}

// Grace sets how long a controller goes on while its API fails. Its cache may
// be stale for that long. The default is 30 seconds; with zero it stops at the first failure.
func Grace(period time.Duration) Option {
	return func(s *settings) { s.grace = max(period, time.Nanosecond) } // zero would mean the default
}

// NewManager is controller-runtime's NewManager, with the cache that optional controllers need.
// It reads discovery at once, so it fails if the API server cannot be reached.
//
// Unless the options have a MapperProvider, the mapper is package discovery's, and logs to the manager's logger.
// [discovery.ClusterOf] reaches its cluster.
func NewManager(config *rest.Config, options manager.Options, more ...Option) (manager.Manager, error) {
	var chosen settings
	for _, option := range more {
		option(&chosen)
	}
	log := options.Logger
	if log.GetSink() == nil {
		log = ctrllog.Log
	}
	log = log.WithName("kubefluent")
	ourMapper := discovery.MapperProvider(discovery.WithLogger(slog.New(logr.ToSlogHandler(log))))
	if options.MapperProvider == nil {
		options.MapperProvider = ourMapper
	}
	newCache, newClient := options.NewCache, options.NewClient
	if newCache == nil {
		newCache = cache.New
	}
	if newClient == nil {
		newClient = client.New
	}

	var all *kindCache
	options.NewCache = func(config *rest.Config, options cache.Options) (_ cache.Cache, err error) {
		cluster, isOurs := discovery.ClusterOf(options.Mapper)
		if !isOurs {
			mapper, err := ourMapper(config, options.HTTPClient)
			if err != nil {
				return nil, err
			}
			cluster, _ = discovery.ClusterOf(mapper)
		}
		all, err = newKindCache(config, options, newCache, &track.Group{Cluster: cluster, Grace: chosen.grace}, log)
		return all, err
	}
	options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
		inner, err := newClient(config, options)
		return gatedClient{inner, all}, err
	}
	return manager.New(config, options)
}

var errForeignManager = errors.New(
	"the manager must come from optional.NewManager: an ordinary manager's cache fails as a whole when one kind does",
)

func cacheOf(m manager.Manager) (*kindCache, error) {
	switch c := m.GetCache().(type) {
	case *kindCache:
		return c, nil
	case *runCache:
		return c.kindCache, nil
	}
	return nil, errForeignManager
}

// UnusableError means that a kind cannot be read now. It says nothing about any object.
type UnusableError struct {
	Kind schema.GroupVersionKind
	// Err is the answer of [fluent.Resource.Usable]. So meta.IsNoMatchError tells a kind that is not installed.
	Err error

	_ struct{}
}

func (e *UnusableError) Error() string {
	if meta.IsNoMatchError(e.Err) { // that names the kind
		return e.Err.Error()
	}
	return fmt.Sprintf("%s is not usable: %v", nameOf(e.Kind), e.Err)
}

func (e *UnusableError) Unwrap() error {
	return e.Err
}

func nameOf(kind schema.GroupVersionKind) string {
	return kind.GroupVersion().String() + " " + kind.Kind
}

// gatedClient extends [UnusableError] to the reads that do not go through the cache, as those of unstructured objects.
type gatedClient struct {
	client.Client
	cache *kindCache
}

func (c gatedClient) Get(
	ctx context.Context,
	key client.ObjectKey,
	object client.Object,
	options ...client.GetOption,
) error {
	if err := c.cache.refusal(object); err != nil {
		return err
	}
	return c.Client.Get(ctx, key, object, options...)
}

func (c gatedClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := c.cache.refusal(list); err != nil {
		return err
	}
	return c.Client.List(ctx, list, options...)
}
