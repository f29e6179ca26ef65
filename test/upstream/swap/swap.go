// Package swap has the constructors of controller-runtime, with package optional's parts behind them.
// The suites in package upstream call these in place of the originals.
package swap

import (
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/optional"
)

// NewManager stands for manager.New.
func NewManager(config *rest.Config, options manager.Options) (manager.Manager, error) {
	return optional.NewManager(config, options)
}

// NewCache stands for cache.New.
func NewCache(config *rest.Config, options cache.Options) (cache.Cache, error) {
	m, err := newQuietManager(config, options.Mapper, manager.Options{Scheme: options.Scheme, Cache: options})
	if err != nil {
		return nil, err
	}
	return m.GetCache(), nil
}

// NewClient stands for client.New. Like that, it reads from a cache only if the options have one.
func NewClient(config *rest.Config, options client.Options) (client.Client, error) {
	withCallersCache := func(config *rest.Config, defaulted client.Options) (client.Client, error) {
		defaulted.Cache = options.Cache
		return client.New(config, defaulted)
	}
	withoutCache := options
	withoutCache.Cache = nil
	m, err := newQuietManager(config, options.Mapper,
		manager.Options{Scheme: options.Scheme, Client: withoutCache, NewClient: withCallersCache})
	if err != nil {
		return nil, err
	}
	return m.GetClient(), nil
}

func newQuietManager(config *rest.Config, mapper meta.RESTMapper, options manager.Options) (manager.Manager, error) {
	options.Metrics.BindAddress = "0"
	if config != nil && config.Host == "" {
		// Some tests have no API server, and NewManager reads discovery. An empty host would mean localhost.
		var err error
		if config, err = discovery.OpenSnapshot(fluenttest.Sample()); err != nil {
			return nil, err
		}
	}
	if mapper != nil {
		options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil }
	}
	return optional.NewManager(config, options)
}
