package discovery

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// notServed says why a name is missing, and what serves the same kind.
func (c *Catalog) notServed(q query) *NotServedError {
	e := &NotServedError{Name: q.String(), Alternatives: c.alternatives(q)}
	e.noMatch = &meta.NoResourceMatchError{PartialResource: q.groupVersion().WithResource(q.name)}
	if q.isKind {
		e.noMatch = &meta.NoKindMatchError{
			GroupKind:        schema.GroupKind{Group: q.group, Kind: q.name},
			SearchedVersions: strings.Fields(q.version),
		}
	}
	if q.isMalformed() {
		e.Alternatives, e.Advice = nil, "a name is one RESOURCE, RESOURCE.GROUP or RESOURCE.VERSION.GROUP"
		return e
	}
	release := skew.Minor(c.EffectiveVersion())
	fact := factAbout(q, cmp.Or(release, skew.Newest))

	var advice []string
	switch {
	case fact.Removed > 0 && cmp.Or(release, skew.Newest) >= fact.Removed:
		e.RemovedIn = fmt.Sprintf("1.%d", fact.Removed)
		advice = append(advice, "it was removed in Kubernetes "+e.RemovedIn)
	case release > 0 && release < fact.Added && q.version != "":
		advice = append(advice, fmt.Sprintf("the cluster is too old: it runs %s, and this version came in 1.%d",
			c.EffectiveVersion(), fact.Added))
	case release > 0 && release < fact.Added:
		advice = append(advice, fmt.Sprintf("the cluster is too old: it runs %s, and %s came in 1.%d, as %s",
			c.EffectiveVersion(), fact.Kind, fact.Added, fact.GroupVersion()))
	case fact.Kind != "":
		advice = append(advice, fmt.Sprintf(
			"%s is built in, but not enabled here: the API server needs --runtime-config=%[1]s=true, and perhaps a feature gate",
			fact.GroupVersion(),
		))
	case isNewerThanAll(q, e.Alternatives) && skew.IsBuiltIn(q.group):
		advice = append(advice, "the cluster is too old for this version")
	case isNewerThanAll(q, e.Alternatives):
		advice = append(advice, "the installed CRD or add-on is older than this version")
	}
	sameKind := slices.DeleteFunc(slices.Clone(e.Alternatives), q.isNamesake)
	switch {
	case len(sameKind) > 0:
		advice = append(advice, servedAs(sameKind))
	case fact.Kind != "":
		advice = append(advice, "no other version of "+fact.Kind+" is served")
	case len(e.Alternatives) > 0:
		advice = append(advice, c.onlyInOtherGroups(q, e.Alternatives))
	default:
		advice = append(advice, c.unknownName(q))
	}
	if e.RemovedIn != "" && fact.Change != "" {
		advice = append(advice, fact.Change)
	}
	e.Advice = strings.Join(advice, "; ")
	return e
}

// factAbout returns the version of a built-in kind that best explains a query:
// the most stable that the release has, or else the first to come, or else the last to go.
func factAbout(q query, release uint) skew.Fact {
	facts := slices.DeleteFunc(skew.Facts(q.name), func(f skew.Fact) bool {
		return !q.admits(f.Group, f.Version) || q.isKind && f.Kind != q.name
	})
	if len(facts) == 0 {
		return skew.Fact{}
	}
	distance := func(f skew.Fact) uint {
		switch {
		case f.IsIn(release):
			return 0
		case f.Added > release:
			return f.Added - release
		}
		return math.MaxUint - f.Removed
	}
	return slices.MinFunc(facts, func(a, b skew.Fact) int {
		return cmp.Or(
			cmp.Compare(distance(a), distance(b)),
			version.CompareKubeAwareVersionStrings(b.Version, a.Version),
		)
	})
}

// alternatives returns the resources of the same name: in the group that was asked for first, then in built-in ones.
func (c *Catalog) alternatives(q query) []Resource {
	name := strings.ToLower(q.name)
	candidates := c.byName[name]
	if candidates == nil && !q.isKind {
		candidates = c.byShortName[name]
	}
	var found []Resource
	for _, r := range candidates {
		if !r.isPlaceholder() && (!q.isKind || r.Kind == q.name) {
			found = append(found, *r)
		}
	}
	rank := func(r Resource) int {
		switch {
		case r.Group == q.group:
			return 0
		case skew.IsBuiltIn(r.Group):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(found, func(a, b Resource) int { return cmp.Compare(rank(a), rank(b)) })
	return found
}

func isNewerThanAll(q query, alternatives []Resource) bool {
	return q.version != "" && len(alternatives) > 0 && alternatives[0].Group == q.group &&
		!slices.ContainsFunc(alternatives, func(r Resource) bool {
			return r.Group == q.group && version.CompareKubeAwareVersionStrings(q.version, r.Version) < 0
		})
}

// isNamesake reports whether a resource may share only its name with the query, as Knative's Service does with
// Kubernetes' own. Only built-in kinds are known to move between groups.
func (q query) isNamesake(r Resource) bool {
	return q.hasGroup && r.Group != q.group && (!skew.IsBuiltIn(q.group) || !skew.IsBuiltIn(r.Group))
}

func apiVersionsOf(resources []Resource) string {
	versions := make([]string, len(resources))
	for i, r := range resources {
		versions[i] = r.GroupVersionKind().GroupVersion().String()
	}
	return text.List(versions, 6)
}

func servedAs(alternatives []Resource) string {
	first := alternatives[0]
	return fmt.Sprintf("%s is served as %s, so change the apiVersion to %s",
		cmp.Or(first.Kind, first.Name), apiVersionsOf(alternatives), apiVersionsOf(alternatives[:1]))
}

func (c *Catalog) onlyInOtherGroups(q query, namesakes []Resource) string {
	elsewhere := "the name exists in " + apiVersionsOf(namesakes) + ", but that may be a different kind"
	switch {
	case !c.groups[q.group]:
		return c.unknownName(q) + "; " + elsewhere
	case skew.IsBuiltIn(q.group):
		return elsewhere
	}
	return elsewhere + installFirst
}

const installFirst = "; if it is a custom resource, install its CRD first"

func (c *Catalog) unknownName(q query) string {
	switch {
	case !q.isKind && len(c.Category(q.name)) > 0:
		return "that is a category of resources, not one"
	case q.isKind && strings.HasSuffix(q.name, "List") && len(c.byName[strings.ToLower(strings.TrimSuffix(q.name, "List"))]) > 0:
		return "it is a list of objects, not one; in a manifest, a list has no metadata.name"
	case q.hasGroup && !c.groups[q.group] && skew.IsBuiltIn(q.group):
		return fmt.Sprintf("the built-in group %q is not served by this cluster", q.group)
	case q.hasGroup && !c.groups[q.group]:
		if near := text.Nearest(q.group, maps.Keys(c.groups)); near != "" {
			return fmt.Sprintf("there is no group %q (did you mean %q?)", q.group, near) + installFirst
		}
		return fmt.Sprintf("there is no group %q", q.group) + installFirst
	case q.hasGroup && skew.IsBuiltIn(q.group):
		return "nothing has that name" + c.suggestion(q)
	}
	return "nothing has that name" + c.suggestion(q) + installFirst
}

// suggestion returns the nearest spelling as an aside, or "".
func (c *Catalog) suggestion(q query) string {
	near := text.Nearest(q.name, func(yield func(string) bool) {
		for name, resources := range c.byName {
			if q.isKind {
				name = resources[0].Kind
			}
			if !yield(name) {
				return
			}
		}
	})
	if near == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", near)
}
