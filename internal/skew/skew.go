// Package skew knows Kubernetes' built-in kinds: their groups, and the releases that added and removed each version.
//
// Discovery alone decides what is served. The releases word advice and tell what
// an upgrade removes. The groups break ties between names, and tell pruning that
// a built-in kind that moves to another built-in group keeps its objects.
package skew

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
)

// Fact is the life of one kind at one version. A release of 0 is unknown, or is not planned.
type Fact struct {
	schema.GroupVersionKind
	// Added and Removed are minor releases of Kubernetes 1. A removal after [Newest] is only planned.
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
			if plural, _ := meta.UnsafeGuessKindToResource(gvk); strings.EqualFold(name, kind) || strings.EqualFold(name, plural.Resource) {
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
	qualifiedGroups = strings.Fields(`admissionregistration apiextensions apiregistration auditregistration authentication
		authorization certificates coordination discovery events flowcontrol.apiserver internal.apiserver lifecycle networking node
		rbac.authorization resource scheduling settings storage storagemigration`)
)

var versionName = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// IsVersion reports whether a word is spelled as Kubernetes spells API versions.
func IsVersion(word string) bool {
	return versionName.MatchString(word)
}
