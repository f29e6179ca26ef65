// Package skew knows Kubernetes' built-in kinds: their groups, and the releases that added and removed each version.
//
// Discovery alone decides what is served, but much else rests on this package.
// The releases word advice, tell the doctor what an upgrade removes, and tell
// which Go types are built-in kinds. The groups break ties between names, decide
// which rules validation applies and which APIs may be down on their own, and tell
// pruning that a kind that moves to another built-in group keeps its objects.
package skew

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
)

// Fact is the life of one kind at one version. A release of 0 is unknown, or is not planned.
type Fact struct {
	schema.GroupVersionKind
	// Added and Removed are minor releases of Kubernetes 1. A removal after [Newest] is only planned,
	// and for an alpha version there is no plan.
	Added, Removed uint
	// Change is what a manifest needs, besides its apiVersion, to move on from this version.
	Change string
}

// IsIn reports whether a release has this version of the kind, whether or not that is enabled.
func (f Fact) IsIn(release uint) bool {
	return f.Added <= release && (f.Removed == 0 || release < f.Removed)
}

type row struct {
	groupVersion, kinds string
	added, removed      uint
}

// Facts returns every version of the built-in kinds that have a name: a kind, a plural or a short name, in any case.
func Facts(name string) (facts []Fact) {
	name = cmp.Or(shortNames[strings.ToLower(name)], name)
	for _, row := range slices.Concat(marked, unmarked) {
		for kind := range strings.FieldsSeq(row.kinds) {
			gvk := schema.FromAPIVersionAndKind(row.groupVersion, kind)
			plural, _ := meta.UnsafeGuessKindToResource(gvk)
			if strings.EqualFold(name, kind) || strings.EqualFold(name, plural.Resource) {
				facts = append(facts, Fact{gvk, row.added, row.removed, changes[gvk.Version+" "+kind]})
			}
		}
	}
	return facts
}

// Lookup returns the life of one kind at one version, or a zero Fact.
func Lookup(kind schema.GroupVersionKind) Fact {
	for _, fact := range Facts(kind.Kind) {
		if fact.GroupVersionKind == kind {
			return fact
		}
	}
	return Fact{}
}

// Successor returns the most stable version of a kind that a release has, in the same group if it can. It is false if there is none.
func Successor(kind schema.GroupVersionKind, release uint) (schema.GroupVersionKind, bool) {
	facts := slices.DeleteFunc(Facts(kind.Kind), func(f Fact) bool { return f.Kind != kind.Kind || !f.IsIn(release) })
	sameGroup := slices.DeleteFunc(slices.Clone(facts), func(f Fact) bool { return f.Group != kind.Group })
	if len(sameGroup) > 0 {
		facts = sameGroup
	}
	if len(facts) == 0 {
		return schema.GroupVersionKind{}, false
	}
	return slices.MaxFunc(facts, func(a, b Fact) int {
		return apiversion.CompareKubeAwareVersionStrings(a.Version, b.Version)
	}).GroupVersionKind, true
}

// Minor returns the minor release in a server's version, or 0.
func Minor(serverVersion string) uint {
	parsed, err := version.ParseGeneric(serverVersion)
	if err != nil || parsed.Major() != 1 {
		return 0
	}
	return parsed.Minor()
}

// IsBuiltIn reports whether kube-apiserver itself serves a group. A suffix of
// k8s.io does not tell: the Gateway API and metrics are add-ons.
func IsBuiltIn(group string) bool {
	short, qualified := strings.CutSuffix(group, ".k8s.io")
	if qualified {
		return slices.Contains(qualifiedGroups, short)
	}
	return slices.Contains(plainGroups, group)
}

var (
	plainGroups     = []string{"", "apps", "autoscaling", "batch", "extensions", "policy"}
	qualifiedGroups = strings.Fields(
		`admissionregistration apiextensions apiregistration auditregistration authentication
		authorization certificates coordination discovery events flowcontrol.apiserver internal.apiserver lifecycle networking node
		rbac.authorization resource scheduling settings storage storagemigration`,
	)
)

var versionName = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// IsVersion reports whether a word is spelled as Kubernetes spells API versions.
func IsVersion(word string) bool {
	return versionName.MatchString(word)
}

// IsAlpha reports whether a version is an alpha, which any release may remove without notice.
func IsAlpha(version string) bool {
	return IsVersion(version) && strings.Contains(version, "alpha")
}
