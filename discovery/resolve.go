package discovery

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/skew"
)

var errNoName = errors.New("no resource was named")

// query is a name, taken apart.
type query struct {
	name     string
	version  string // "" is any
	group    string
	hasGroup bool
	// byPrefix lets the group be the start of one, as kubectl does when no version is given.
	byPrefix bool
	// isKind asks for a kind by its exact name, and for no other name.
	isKind bool
	typed  string // for messages
}

// Resolve finds a resource by any name that kubectl accepts: a plural, singular, kind or short name, in upper or lower
// case, alone or as name.group or name.version.group. If the name has no version, Resolve uses the most preferred
// version that serves the resource.
//
// If several resources match, a full name is preferred to a short name, and a built-in group to any other group. If
// two resources have the same kind, the resource with more verbs is preferred. Any other tie is an [*AmbiguousError].
//
// Given several names, Resolve returns the first that is served. It skips a name only if that name is certainly not
// served, so an outage does not change the choice.
func (c *Catalog) Resolve(names ...string) (Resource, error) {
	return c.first(len(names), func(i int) query { return c.parseName(names[i]) })
}

// ResolveKind finds the resource of a kind. An empty version means the preferred version. Given several kinds, it
// returns the first that is served, as [Catalog.Resolve] does.
func (c *Catalog) ResolveKind(kinds ...schema.GroupVersionKind) (Resource, error) {
	return c.first(len(kinds), func(i int) query { return kindQuery(kinds[i]) })
}

func kindQuery(kind schema.GroupVersionKind) query {
	return query{name: kind.Kind, version: kind.Version, group: kind.Group, hasGroup: true, isKind: true}
}

func (c *Catalog) first(count int, queryAt func(int) query) (Resource, error) {
	if count == 0 {
		return Resource{}, errNoName
	}
	for i := range count {
		q := queryAt(i)
		best, tied := c.choose(q)
		if tied != nil {
			return Resource{}, &AmbiguousError{Name: q.String(), Matches: tied}
		}
		if best != nil {
			return *best, nil
		}
		if err := c.doubtAbout(q); err != nil {
			return Resource{}, err
		}
	}
	absent := c.notServed(queryAt(0))
	for i := 1; i < count; i++ {
		absent.Name += " or " + queryAt(i).String()
	}
	return Resource{}, absent
}

func (c *Catalog) parseName(typed string) query {
	q := query{typed: typed}
	q.name, q.group, q.hasGroup = strings.Cut(strings.ToLower(typed), ".")
	if !q.hasGroup {
		return q
	}
	version, group, hasGroup := strings.Cut(q.group, ".")
	if c.byGV[schema.GroupVersion{Group: group, Version: version}] != nil ||
		!c.groups[q.group] && skew.IsVersion(version) {
		q.version, q.group, q.hasGroup = version, group, hasGroup
	}
	q.byPrefix = q.group != "" && q.version == "" && !c.groups[q.group]
	return q
}

func (q query) String() string {
	switch {
	case q.typed == "" && !q.hasGroup:
		return "an empty name"
	case q.typed != "":
		return q.typed
	case q.version != "":
		return q.groupVersion().String() + " " + q.name
	case q.group != "":
		return q.name + "." + q.group
	}
	return q.name
}

func (q query) isMalformed() bool {
	return strings.ContainsAny(q.typed, "/, ") || q.typed == "" && !q.hasGroup
}

func (q query) groupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: q.group, Version: q.version}
}

func (q query) admits(group, version string) bool {
	return (q.version == "" || q.version == version) && q.admitsGroup(group)
}

func (q query) admitsGroup(group string) bool {
	return !q.hasGroup || q.group == group || q.byPrefix && strings.HasPrefix(group, q.group)
}

func (q query) matches(r *Resource) bool {
	if r.isPlaceholder() && (!q.hasGroup || q.group != r.Group) { // it often bears the name of another group's resource
		return false
	}
	return q.admits(r.Group, r.Version) && (!q.isKind || r.Kind == q.name)
}

// choose returns the one best match, or those that tie, or neither.
func (c *Catalog) choose(q query) (best *Resource, tied []Resource) {
	name := strings.ToLower(q.name)
	candidates := c.byName[name]
	switch i := slices.IndexFunc(candidates, q.matches); {
	case i >= 0 && q.isKind:
		return candidates[i], nil
	case i < 0 && !q.isKind:
		candidates = c.byShortName[name]
	}
	return bestOf(candidates, q.matches)
}

func bestOf(candidates []*Resource, matches func(*Resource) bool) (best *Resource, tied []Resource) {
	for _, r := range candidates {
		switch {
		case !matches(r):
		case skew.IsBuiltIn(r.Group):
			return r, nil
		case best == nil:
			best = r
		case r.Group != best.Group || r.Name != best.Name:
			if !slices.ContainsFunc(tied, func(t Resource) bool { return t.Group == r.Group && t.Name == r.Name }) {
				tied = append(tied, *r)
			}
		}
	}
	if tied != nil {
		return nil, slices.Insert(tied, 0, *best)
	}
	return best, nil
}

// doubtAbout returns why a name that nothing matched may be served all the same, or nil.
func (c *Catalog) doubtAbout(q query) error {
	if q.isMalformed() {
		return nil
	}
	name := func() string {
		if q.hasGroup && !q.byPrefix {
			return q.String()
		}
		return "cannot tell whether " + q.String() + " is served" + c.suggestion(q)
	}
	for _, a := range c.apis {
		if a.failure != nil && c.failed[rootOf(a.gv.Group)] == nil && q.admits(a.gv.Group, a.gv.Version) {
			return couldNotAsk(name(), a.gv, a.failure)
		}
	}
	for root, doubt := range c.doubts {
		if doubt != nil && (!q.hasGroup || rootOf(q.group) == root) {
			return couldNotAsk(name(), schema.GroupVersion{}, doubt)
		}
	}
	return nil
}
