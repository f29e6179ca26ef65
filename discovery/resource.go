package discovery

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
)

// Resource is one resource at one version. Its slices are shared: do not change them.
type Resource struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	// Kind is "" if the server names none.
	Kind string `json:"kind"`
	// Name is the plural, as it appears in URL paths.
	Name         string        `json:"resource"`
	Singular     string        `json:"singular,omitempty"`
	Namespaced   bool          `json:"namespaced"`
	Verbs        []string      `json:"verbs"`
	ShortNames   []string      `json:"shortNames,omitempty"`
	Categories   []string      `json:"categories,omitempty"`
	Subresources []Subresource `json:"subresources,omitempty"`
	// Stale is set if the resource's group did not respond. The other fields then hold the last known values.
	Stale bool `json:"stale,omitempty"`

	_ struct{}
}

// Subresource is a path below an object, such as "status" or "scale".
type Subresource struct {
	Name string `json:"name"`
	// Kind may belong to another group, as Scale does. It is zero if the server names none.
	Kind  schema.GroupVersionKind `json:"-"`
	Verbs []string                `json:"verbs"`

	_ struct{}
}

// GroupVersionKind returns the type of the resource's objects.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// GroupVersionResource returns the resource as client-go names it.
func (r Resource) GroupVersionResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Name}
}

// String returns the full name, resource.version.group, which resolves to this resource alone.
func (r Resource) String() string {
	return r.Name + "." + r.Version + "." + r.Group
}

// isPlaceholder reports whether the resource is listed only as the parent of subresources, as custom metrics are.
func (r *Resource) isPlaceholder() bool {
	return r.Kind == "" && len(r.Verbs) == 0 && len(r.Subresources) > 0
}

// holderOf returns the resource that stores a kind. Another may only take it, as OpenShift's processedtemplates does.
func (a *api) holderOf(kind string) (holder *Resource) {
	usual, _ := meta.UnsafeGuessKindToResource(a.gv.WithKind(kind))
	rank := func(r *Resource) (rank int) {
		for _, verb := range []string{"get", "list", "watch", "create", "update", "patch", "delete"} {
			if slices.Contains(r.Verbs, verb) {
				rank += 2
			}
		}
		if r.Name == usual.Resource {
			rank++
		}
		return rank
	}
	for i := range a.resources {
		if r := &a.resources[i]; r.Kind == kind && (holder == nil || rank(r) > rank(holder)) {
			holder = r
		}
	}
	return holder
}

// api is what is known of one group-version. It does not change once it is in a catalog.
type api struct {
	gv        schema.GroupVersion
	resources []Resource
	// unread is set in a listing if the resources must be asked for at the group-version's own URL.
	unread bool
	// markedStale is set if that is because aggregated discovery could not reach it.
	markedStale bool
	// listedAt is when a listing first had this entry as it is now.
	listedAt time.Time
	// failure is why the resources may not be all that there are.
	failure error
	faults  diag.Warnings
}

func (a *api) isSameEntry(other *api) bool {
	return other != nil && a.unread == other.unread && reflect.DeepEqual(a.resources, other.resources) &&
		reflect.DeepEqual(a.faults, other.faults)
}

// resourceNamed returns a resource of an api that is being built, which it adds if need be.
func (a *api) resourceNamed(name string) *Resource {
	for i := range slices.Backward(a.resources) {
		if a.resources[i].Name == name {
			return &a.resources[i]
		}
	}
	a.resources = append(a.resources, Resource{Group: a.gv.Group, Version: a.gv.Version, Name: name, Verbs: []string{}})
	return &a.resources[len(a.resources)-1]
}
