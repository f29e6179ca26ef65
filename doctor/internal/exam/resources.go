package exam

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
)

// Preferred keeps the first version of each resource.
func Preferred(resources []discovery.Resource) []discovery.Resource {
	seen := map[schema.GroupResource]bool{}
	return slices.DeleteFunc(resources, func(r discovery.Resource) bool {
		key := r.GroupVersionResource().GroupResource()
		isRepeat := seen[key]
		seen[key] = true
		return isRepeat
	})
}

// Can reports whether a resource has all the verbs.
func Can(r discovery.Resource, verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(r.Verbs, verb) })
}
