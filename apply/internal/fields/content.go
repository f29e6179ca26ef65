package fields

import (
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// bookkeeping is the metadata that only the server writes.
var bookkeeping = []string{"uid", "resourceVersion", "creationTimestamp", "generation", "selfLink", "managedFields"}

// Ownable returns a shallow copy of an object without what identifies it, which no manager owns.
func Ownable(object map[string]any) map[string]any {
	content := withoutMetadata(object, append([]string{"name", "namespace"}, bookkeeping...))
	delete(content, "apiVersion")
	delete(content, "kind")
	if IsBlank(content["metadata"]) {
		delete(content, "metadata")
	}
	return content
}

// Substance returns a shallow copy of an object without what changes with no apply, or what a dry run does not compute.
func Substance(object map[string]any, withStatus bool) map[string]any {
	content := withoutMetadata(object, bookkeeping)
	if !withStatus {
		delete(content, "status")
	}
	return content
}

func withoutMetadata(object map[string]any, names []string) map[string]any {
	content := maps.Clone(object)
	if metadata := maps.Clone(MapAt(content, "metadata")); metadata != nil {
		for _, name := range names {
			delete(metadata, name)
		}
		content["metadata"] = metadata
	}
	return content
}

// IsBlank reports whether a value is an empty string, map or list, or zero.
func IsBlank(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == "" || value == int64(0)
}

// MapAt returns the map at a path itself, not a copy, or nil.
func MapAt(content map[string]any, path ...string) map[string]any {
	for _, name := range path {
		content, _ = content[name].(map[string]any)
	}
	return content
}

// MapsIn returns the items of a list that are maps.
func MapsIn(list any) (found []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if item, isMap := item.(map[string]any); isMap {
			found = append(found, item)
		}
	}
	return found
}

// Has reports whether there is a value at a path.
func Has(content any, path fieldpath.Path) bool {
	_, found := Get(content, path)
	return found
}

// Names returns paths as people write them, sorted.
func Names(paths ...fieldpath.Path) (names []string) {
	for _, path := range paths {
		names = append(names, strings.TrimPrefix(path.String(), "."))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
