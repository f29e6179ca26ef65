// Package skew knows when Kubernetes added and removed the versions of its built-in kinds.
//
// It only words advice. Discovery alone decides what is served.
package skew

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
)

// Fact is the life of one kind at one version. A release of 0 is unknown, or has not come.
type Fact struct {
	Kind           string
	Added, Removed uint // minor releases of Kubernetes 1
	// Change is what a manifest needs, besides its apiVersion, to move on from this version.
	Change string
}

// Lookup finds a kind at a version by its name, or by that of its resource.
func Lookup(gv schema.GroupVersion, name string) (Fact, bool) {
	for _, row := range table {
		if row.groupVersion != gv.String() {
			continue
		}
		for kind := range strings.FieldsSeq(row.kinds) {
			if plural, _ := meta.UnsafeGuessKindToResource(gv.WithKind(kind)); strings.EqualFold(name, kind) || strings.EqualFold(name, plural.Resource) {
				return Fact{Kind: kind, Added: row.added, Removed: row.removed, Change: row.change}, true
			}
		}
	}
	return Fact{}, false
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
		authorization certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node
		rbac.authorization resource scheduling settings storage storagemigration`)
)

var versionName = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// IsVersion reports whether a word is spelled as Kubernetes spells API versions.
func IsVersion(word string) bool {
	return versionName.MatchString(word)
}
