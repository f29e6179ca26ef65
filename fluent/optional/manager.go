package optional

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/kindcache"
)

// Option adjusts [NewManager].
type Option func(*settings)

type settings struct {
	grace time.Duration
}

// Grace sets how long a controller goes on while its API fails. Its cache may
// be stale for that long. The default is 30 seconds; with zero it stops at the first failure.
func Grace(period time.Duration) Option {
	return func(s *settings) { s.grace = max(period, 0) }
}

// NewManager is controller-runtime's NewManager, with the cache that optional controllers need.
// It reads discovery at once, so it fails if the API server cannot be reached.
//
// Unless the options have a MapperProvider, the mapper is package discovery's, and logs to the manager's logger.
// [discovery.ClusterOf] reaches its cluster.
func NewManager(config *rest.Config, options manager.Options, more ...Option) (manager.Manager, error) {
	chosen := settings{grace: track.DefaultGrace}
	for _, option := range more {
		option(&chosen)
	}
	log := cmp.Or(options.Logger, ctrllog.Log).WithName("kubefluent")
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

	ours := &managerCache{log: log}
	options.NewCache = func(config *rest.Config, options cache.Options) (_ cache.Cache, err error) {
		var isOurs bool
		if ours.cluster, isOurs = discovery.ClusterOf(options.Mapper); !isOurs {
			mapper, err := ourMapper(config, options.HTTPClient)
			if err != nil {
				return nil, err
			}
			ours.cluster, _ = discovery.ClusterOf(mapper)
		}
		ours.Cache, err = kindcache.New(config, options, kindcache.Options{
			NewCache:   newCache,
			Cluster:    ours.cluster,
			Grace:      chosen.grace,
			Log:        log,
			Unusable:   newUnusableError,
			IsUnusable: func(err error) bool { return errors.As(err, new(*UnusableError)) },
		})
		if err != nil {
			return nil, err
		}
		ours.Go(ours.publishMetrics)
		return ours, nil
	}
	options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
		return ours.newClient(newClient, config, options)
	}
	return manager.New(config, options)
}

// managerCache is the manager's cache. The optional controllers are kept here, because a manager has no other place.
type managerCache struct {
	*kindcache.Cache
	cluster *discovery.Cluster
	log     logr.Logger

	mutex       sync.Mutex
	controllers []*controller
}

var errForeignManager = errors.New(
	"the manager must come from optional.NewManager: an ordinary manager's cache fails as a whole when one kind does",
)

func cacheOf(m manager.Manager) (*managerCache, error) {
	switch c := m.GetCache().(type) {
	case *managerCache:
		return c, nil
	case *runCache:
		return c.managerCache, nil
	}
	return nil, errForeignManager
}
