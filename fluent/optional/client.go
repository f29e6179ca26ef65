package optional

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/kindcache"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// Complete is a list option for code that deletes what is not listed:
//
//	err := mgr.GetClient().List(ctx, &routes, optional.Complete())
//
// Without it, a cached list leaves out an object that does not fit its Go type, or has an older version of it.
// With it, the list fails with a [*fluent.DecodeError] if there is such an object in its namespace and with its labels.
// Pass it to List itself, and not through client.ListOptions.ApplyOptions.
func Complete() client.ListOption {
	return kindcache.Complete{}
}

func (c *managerCache) newClient(
	newInner client.NewClientFunc,
	config *rest.Config,
	options client.Options,
) (client.Client, error) {
	mapper := options.Mapper
	if cluster, ok := discovery.ClusterOf(mapper); ok {
		options.Mapper = scopeFollowingMapper{RESTMapper: mapper, cluster: cluster}
	}
	if options.Cache != nil && options.Cache.Reader == client.Reader(c) {
		options.Cache = new(*options.Cache)
		options.Cache.Reader = c.ForClient()
	}
	inner, err := newInner(config, options)
	if err != nil || inner == nil {
		return nil, err
	}
	return managerClient{Client: inner, cache: c.Cache}, nil
}

// managerClient extends [UnusableError] to the reads that do not go through the cache, as those of unstructured objects.
type managerClient struct {
	client.Client
	cache *kindcache.Cache
}

func (c managerClient) Get(
	ctx context.Context,
	key client.ObjectKey,
	object client.Object,
	options ...client.GetOption,
) error {
	return c.cache.ReadThrough(ctx, object, func() error { return c.Client.Get(ctx, key, object, options...) })
}

func (c managerClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.cache.ReadThrough(ctx, list, func() error { return c.Client.List(ctx, list, options...) })
}

// RESTMapper returns the manager's own mapper, whose scopes can be compared with meta.RESTScopeNamespace.
func (c managerClient) RESTMapper() meta.RESTMapper {
	mapper := c.Client.RESTMapper()
	if following, ok := mapper.(scopeFollowingMapper); ok {
		return following.RESTMapper
	}
	return mapper
}

// scopeFollowingMapper is for controller-runtime's client, which keeps the mapping of a kind for ever.
// A CRD can be replaced by one of the other scope, so the scope in such a mapping looks at the catalog each time.
type scopeFollowingMapper struct {
	meta.RESTMapper
	cluster *discovery.Cluster
}

func (m scopeFollowingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if err == nil && !skew.IsBuiltIn(kind.Group) {
		mapping.Scope = currentScope{cluster: m.cluster, kind: mapping.GroupVersionKind, first: mapping.Scope}
	}
	return mapping, err
}

// Unwrap lets [discovery.ClusterOf] reach the manager's mapper.
func (m scopeFollowingMapper) Unwrap() meta.RESTMapper {
	return m.RESTMapper
}

type currentScope struct {
	cluster *discovery.Cluster
	kind    schema.GroupVersionKind
	first   meta.RESTScope
}

func (s currentScope) Name() meta.RESTScopeName {
	switch resource, err := s.cluster.Catalog().ResolveKind(s.kind); {
	case err != nil:
		return s.first.Name()
	case resource.Namespaced:
		return meta.RESTScopeNameNamespace
	}
	return meta.RESTScopeNameRoot
}
