package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

var serviceKind = schema.GroupKind{Kind: "Service"}

// holderOfAddress names the Service that has a node port or an IP address which the server says is taken, or returns "".
// If that one has left the set, no run would ever succeed: it is pruned only after the new one is applied.
func (w *write) holderOfAddress(ctx context.Context, err error) string {
	if w.it.identity().kind != serviceKind || !serverSays(err, "already allocated") {
		return ""
	}
	namespaces := sets.New(w.it.Namespace)
	if w.set != nil {
		namespaces = namespaces.Union(w.set.opened.namespaces)
	}
	for _, namespace := range sets.List(namespaces) {
		for other, err := range w.client.Kind(w.object.GroupVersionKind()).Namespace(namespace).List(ctx, quiet()) {
			if err != nil {
				break
			}
			shared, holder := addressesOf(
				other,
			).Intersection(addressesOf(w.object)),
				identity{
					serviceKind,
					namespace,
					other.GetName(),
				}
			if len(shared) == 0 || holder == w.it.identity() {
				continue
			}
			held := fmt.Sprintf(
				"The Service %s/%s holds %s",
				namespace,
				holder.name,
				strings.Join(sets.List(shared), " and "),
			)
			if w.set != nil && !w.isInInput(holder) &&
				standingOf(other, serviceKind, w.set.id, w.FieldManager) == member {
				return held + ". It has left the set, but is pruned only after all else is applied: delete it first, or choose another"
			}
			return held
		}
	}
	return ""
}

func (r *run) isInInput(object identity) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.ContainsFunc(r.items, func(it *item) bool { return it.identity() == object })
}

func addressesOf(service *unstructured.Unstructured) sets.Set[string] {
	spec := mapAt(service.Object, "spec")
	addresses := sets.New[string]()
	add := func(what string, value any) {
		if value != nil && value != "None" {
			addresses.Insert(fmt.Sprintf("the %s %v", what, value))
		}
	}
	add("IP address", spec["clusterIP"])
	add("node port", spec["healthCheckNodePort"])
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		fields, _ := port.(map[string]any)
		add("node port", fields["nodePort"])
	}
	return addresses
}
