package discovery

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// MapperProvider returns a function for the MapperProvider option of
// controller-runtime's manager. It loads [OnDemand], since a mapper needs no schemas.
func MapperProvider(options ...Option) func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	return func(config *rest.Config, client *http.Client) (meta.RESTMapper, error) {
		c, err := Load(context.Background(), config,
			slices.Concat([]Option{OnDemand(), WithHTTPClient(client)}, options)...)
		if err != nil {
			return nil, err
		}
		return c.RESTMapper(), nil
	}
}

// RESTMapper returns a mapper that reads discovery again when it does not find a name. On a healthy cluster it behaves
// like client-go's mapper, except that a name that several add-ons have is ambiguous. It returns this package's
// errors, so an outage is not reported as "no match".
//
// A mapper's methods take no context, so only the timeouts in the options limit how long a lookup takes.
func (c *Cluster) RESTMapper() meta.RESTMapper {
	return mapper{c}
}

// ClusterOf returns the cluster behind a mapper, or false if the mapper is not this package's.
func ClusterOf(m meta.RESTMapper) (*Cluster, bool) {
	if wrapper, ok := m.(interface{ Unwrap() meta.RESTMapper }); ok { // as package optional's wrappers
		return ClusterOf(wrapper.Unwrap())
	}
	ours, ok := m.(mapper)
	return ours.cluster, ok
}

type mapper struct {
	cluster *Cluster
}

// ask looks in the catalog, and once more after a miss.
func ask[T any](m mapper, find func(*Catalog) (T, error), queries ...query) (T, error) {
	if found, err := find(m.cluster.Catalog()); !isMiss(err) {
		return found, err
	}
	return retry(context.Background(), m.cluster, find, queries)
}

// mappable returns the resources that a mapper knows by a name, in the server's order.
//
// client-go's mapper also invents one for each kind's list, and one for List.
// No server has them, but controller-runtime asks for them to learn a list's scope.
func (c *Catalog) mappable(name string) []*Resource {
	name = strings.ToLower(name)
	kind, isList := strings.CutSuffix(strings.TrimSuffix(name, "s"), "list")
	if !isList {
		return c.byName[name]
	}
	found := slices.Clone(c.byName[name])
	invent := func(gv schema.GroupVersion, item string, namespaced bool) {
		isOfVersion := func(r *Resource) bool { return r.Group == gv.Group && r.Version == gv.Version }
		if !slices.ContainsFunc(found, isOfVersion) {
			found = append(found, &Resource{
				Group:      gv.Group,
				Version:    gv.Version,
				Kind:       item + "List",
				Name:       kind + "lists",
				Singular:   kind + "list",
				Namespaced: namespaced,
			})
		}
	}
	for _, r := range c.byName[kind] {
		if strings.EqualFold(r.Kind, kind) {
			invent(r.GroupVersionKind().GroupVersion(), r.Kind, r.Namespaced)
		}
	}
	for _, a := range c.apis {
		if kind == "" && a.failure == nil {
			invent(a.gv, "", false)
		}
	}
	return found
}

// whyNone explains queries that nothing matched.
func (c *Catalog) whyNone(queries ...query) error {
	for _, q := range queries {
		if err := c.doubtAbout(q); err != nil {
			return err
		}
	}
	return c.notServed(queries[0])
}

// resourceQuery reads an empty group as any, as client-go's mapper does.
func (c *Catalog) resourceQuery(partial schema.GroupVersionResource) query {
	q := query{
		name:     partial.Resource,
		version:  externalVersion(partial.Version),
		group:    partial.Group,
		hasGroup: partial.Group != "",
	}
	q.byPrefix = q.hasGroup && q.version == "" && !c.groups[q.group]
	if !q.hasGroup {
		q.typed = strings.TrimSuffix(q.name+"."+q.version, ".")
	}
	return q
}

func externalVersion(version string) string {
	if version == runtime.APIVersionInternal {
		return ""
	}
	return version
}

// resources returns every match that has a kind.
func (m mapper) resources(partial schema.GroupVersionResource) ([]*Resource, error) {
	if partial.Resource == "" {
		return nil, errNoName
	}
	return ask(m, func(c *Catalog) (found []*Resource, _ error) {
		q := c.resourceQuery(partial)
		wide := q
		wide.byPrefix = q.hasGroup && q.version == "" // even if a group has that very name
		for _, r := range c.mappable(q.name) {
			if r.Kind != "" && wide.matches(r) {
				found = append(found, r)
			}
		}
		if found == nil {
			return nil, c.whyNone(q)
		}
		return found, nil
	}, m.cluster.Catalog().resourceQuery(partial))
}

func (m mapper) resource(partial schema.GroupVersionResource) (Resource, error) {
	found, err := m.resources(partial)
	if err != nil {
		return Resource{}, err
	}
	if i := slices.IndexFunc(found, func(r *Resource) bool { return r.Group == partial.Group }); i >= 0 {
		return *found[i], nil
	}
	best, tied := bestOf(found, func(*Resource) bool { return true })
	if tied != nil {
		return Resource{}, &AmbiguousError{Name: m.cluster.Catalog().resourceQuery(partial).String(), Matches: tied}
	}
	return *best, nil
}

func (m mapper) KindFor(partial schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	r, err := m.resource(partial)
	return r.GroupVersionKind(), err
}

func (m mapper) KindsFor(partial schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	found, err := m.resources(partial)
	return mapSlice(found, (*Resource).GroupVersionKind), err
}

func (m mapper) ResourceFor(partial schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	r, err := m.resource(partial)
	return r.GroupVersionResource(), err
}

func (m mapper) ResourcesFor(partial schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	found, err := m.resources(partial)
	return mapSlice(found, (*Resource).GroupVersionResource), err
}

func (m mapper) ResourceSingularizer(resource string) (string, error) {
	r, err := m.resource(schema.GroupVersionResource{Resource: resource})
	if tie := (*AmbiguousError)(nil); errors.As(err, &tie) {
		hasOtherSingular := func(other Resource) bool { return other.Singular != tie.Matches[0].Singular }
		if !slices.ContainsFunc(tie.Matches, hasOtherSingular) {
			return tie.Matches[0].Singular, nil
		}
	}
	if err != nil {
		return resource, err
	}
	return r.Singular, nil
}

// mappings returns those of a kind, which may be in lower case, that any of the queries admits.
func (c *Catalog) mappings(queries ...query) (found []*meta.RESTMapping) {
	kind := queries[0].name
	for _, r := range c.mappable(kind) {
		isKind := r.Kind == kind && kind != "" || r.Kind != "" && strings.ToLower(r.Kind) == kind
		if !isKind || !slices.ContainsFunc(queries, func(q query) bool { return q.admits(r.Group, r.Version) }) {
			continue
		}
		mapping := &meta.RESTMapping{
			Resource:         r.GroupVersionResource(),
			GroupVersionKind: r.GroupVersionKind(),
			Scope:            meta.RESTScopeRoot,
		}
		if mapping.GroupVersionKind.Kind = kind; r.Namespaced {
			mapping.Scope = meta.RESTScopeNamespace
		}
		found = append(found, mapping)
	}
	return found
}

func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	queries := kindQueries(kind, versions)
	return ask(m, func(c *Catalog) (*meta.RESTMapping, error) {
		for _, q := range queries {
			if found := c.mappings(q); found != nil {
				return found[0], nil
			}
			if err := c.doubtAbout(q); err != nil { // so that an outage never changes the choice
				return nil, err
			}
		}
		return nil, c.notServed(queries[0])
	}, queries...)
}

func (m mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	queries := kindQueries(kind, versions)
	return ask(m, func(c *Catalog) ([]*meta.RESTMapping, error) {
		if found := c.mappings(queries...); found != nil {
			return found, nil
		}
		return nil, c.whyNone(queries...)
	}, queries...)
}

// Reset implements [meta.ResettableRESTMapper]. A failure shows in the next lookup.
func (m mapper) Reset() {
	_ = m.cluster.Refresh(context.Background())
}

func kindQueries(kind schema.GroupKind, versions []string) (queries []query) {
	for _, version := range versions {
		if externalVersion(version) != "" {
			queries = append(queries, kindQuery(kind.WithVersion(version)))
		}
	}
	if queries == nil {
		return []query{kindQuery(kind.WithVersion(""))}
	}
	return queries
}
