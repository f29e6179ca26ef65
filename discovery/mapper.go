package discovery

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// MapperProvider returns a function for the MapperProvider option of
// controller-runtime's manager. It loads [OnDemand], since a mapper needs no schemas.
func MapperProvider(options ...Option) func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	return func(config *rest.Config, client *http.Client) (meta.RESTMapper, error) {
		c, err := Load(context.Background(), config, slices.Concat([]Option{OnDemand(), WithHTTPClient(client)}, options)...)
		if err != nil {
			return nil, err
		}
		return c.RESTMapper(), nil
	}
}

// RESTMapper returns the cluster as a mapper that rediscovers on a miss. Its
// errors are this package's four, so an outage never reads as "no match".
//
// A mapper's methods take no context, so only the timeouts of the options bound a miss.
func (c *Cluster) RESTMapper() meta.RESTMapper {
	return mapper{c}
}

type mapper struct {
	cluster *Cluster
}

// all returns every match, the best first.
func (m mapper) all(queries func(*Catalog) []query, _ string, _ bool) ([]*Resource, error) {
	find := func(c *Catalog) (found []*Resource, _ error) {
		asked := queries(c)
		for _, q := range asked {
			for _, r := range c.byName[strings.ToLower(q.name)] {
				if r.Kind != "" && q.matches(r) {
					found = append(found, r)
				}
			}
		}
		if found != nil {
			return found, nil
		}
		for _, q := range asked {
			if err := c.doubtAbout(q); err != nil {
				return nil, err
			}
		}
		return nil, c.notServed(asked[0])
	}
	if found, err := find(m.cluster.Catalog()); err == nil {
		return found, nil
	}
	return retry(context.Background(), m.cluster, find, queries(m.cluster.Catalog()))
}

// resourceQuery reads an empty group as any, as client-go's mapper does.
func (c *Catalog) resourceQuery(partial schema.GroupVersionResource) query {
	q := query{name: partial.Resource, version: partial.Version, group: partial.Group, hasGroup: partial.Group != ""}
	q.byPrefix = q.hasGroup && !c.groups[q.group]
	if !q.hasGroup {
		q.typed = strings.TrimSuffix(partial.Resource+"."+partial.Version, ".")
	}
	return q
}

func (m mapper) resources(partial schema.GroupVersionResource) ([]*Resource, error) {
	return m.all(func(c *Catalog) []query { return []query{c.resourceQuery(partial)} }, partial.Group, partial.Group != "")
}

func (m mapper) resource(partial schema.GroupVersionResource) (Resource, error) {
	if _, err := m.resources(partial); err != nil {
		return Resource{}, err
	}
	c := m.cluster.Catalog()
	return c.first(1, func(int) query { return c.resourceQuery(partial) })
}

func (m mapper) KindFor(partial schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	r, err := m.resource(partial)
	return r.GroupVersionKind(), err
}

func (m mapper) KindsFor(partial schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	found, err := m.resources(partial)
	return project(found, Resource.GroupVersionKind), err
}

func (m mapper) ResourceFor(partial schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	r, err := m.resource(partial)
	return r.GroupVersionResource(), err
}

func (m mapper) ResourcesFor(partial schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	found, err := m.resources(partial)
	return project(found, Resource.GroupVersionResource), err
}

func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	kinds := kindsAt(kind, versions)
	r, err := m.cluster.ResolveKind(context.Background(), kinds...)
	if err != nil {
		return nil, err
	}
	return mappingOf(r), nil
}

func (m mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	found, err := m.all(func(*Catalog) (queries []query) {
		for _, kind := range kindsAt(kind, versions) {
			queries = append(queries, kindQuery(kind))
		}
		return queries
	}, kind.Group, true)
	return project(found, mappingOf), err
}

func (m mapper) ResourceSingularizer(resource string) (string, error) {
	r, err := m.resource(schema.GroupVersionResource{Resource: resource})
	if tie := (*AmbiguousError)(nil); errors.As(err, &tie) {
		if !slices.ContainsFunc(tie.Matches, func(other Resource) bool { return other.Singular != tie.Matches[0].Singular }) {
			return tie.Matches[0].Singular, nil
		}
	}
	if err != nil {
		return resource, err
	}
	return r.Singular, nil
}

// Reset implements [meta.ResettableRESTMapper]. A failure shows in the next lookup.
func (m mapper) Reset() {
	_ = m.cluster.Refresh(context.Background())
}

func kindsAt(kind schema.GroupKind, versions []string) []schema.GroupVersionKind {
	kinds := make([]schema.GroupVersionKind, 0, max(len(versions), 1))
	for _, version := range versions {
		if version != "" {
			kinds = append(kinds, kind.WithVersion(version))
		}
	}
	if len(kinds) == 0 {
		kinds = append(kinds, kind.WithVersion(""))
	}
	return kinds
}

func mappingOf(r Resource) *meta.RESTMapping {
	scope := meta.RESTScopeRoot
	if r.Namespaced {
		scope = meta.RESTScopeNamespace
	}
	return &meta.RESTMapping{Resource: r.GroupVersionResource(), GroupVersionKind: r.GroupVersionKind(), Scope: scope}
}

func project[T any](resources []*Resource, to func(Resource) T) (projected []T) {
	for _, r := range resources {
		projected = append(projected, to(*r))
	}
	return projected
}
