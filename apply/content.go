package apply

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/skew"
)

// ownable leaves out what identifies an object, which no manager owns.
func ownable(object map[string]any) map[string]any {
	content := withoutMetadata(
		object,
		"name",
		"namespace",
		"uid",
		"resourceVersion",
		"creationTimestamp",
		"generation",
		"selfLink",
		"managedFields",
	)
	maps.DeleteFunc(content, func(name string, value any) bool {
		return slices.Contains([]string{"apiVersion", "kind"}, name) || name == "metadata" && isBlank(value)
	})
	return content
}

// substance leaves out the server's bookkeeping: what changes without an apply, or what a dry run does not compute.
func substance(object *unstructured.Unstructured, withStatus bool) map[string]any {
	content := withoutMetadata(
		object.Object,
		"managedFields",
		"resourceVersion",
		"generation",
		"selfLink",
		"uid",
		"creationTimestamp",
	)
	if !withStatus {
		delete(content, "status")
	}
	return content
}

func (it *item) substance(object *unstructured.Unstructured) map[string]any {
	return substance(object, it.setsStatus())
}

// setsStatus holds for the few kinds whose status is a field like any other.
func (it *item) setsStatus() bool {
	return it.object.Object["status"] != nil && !skew.IsBuiltIn(it.identity().kind.Group)
}

// withoutMetadata returns a shallow copy.
func withoutMetadata(object map[string]any, names ...string) map[string]any {
	content := maps.Clone(object)
	if metadata := maps.Clone(mapAt(content, "metadata")); metadata != nil {
		for _, name := range names {
			delete(metadata, name)
		}
		content["metadata"] = metadata
	}
	return content
}

func isBlank(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == "" || value == int64(0)
}

// mapAt returns the map at a path itself, not a copy, or nil.
func mapAt(content map[string]any, path ...string) map[string]any {
	for _, name := range path {
		content, _ = content[name].(map[string]any)
	}
	return content
}
