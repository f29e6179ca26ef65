// Package fields works on the content of objects by the paths of managedFields.
//
// It does on the client what server-side apply does on the server, for the cases in which the server cannot be asked.
// Content is what JSON decodes to: maps, slices and scalars.
package fields

import (
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Get returns the value at a path.
func Get(content any, path fieldpath.Path) (_ any, found bool) {
	for _, step := range path {
		if content, found = child(content, step); !found {
			return nil, false
		}
	}
	return content, true
}

// Equal reports whether two objects have the same value at a path, or both have none.
func Equal(a, b any, path fieldpath.Path) bool {
	inA, _ := Get(a, path)
	inB, _ := Get(b, path)
	return reflect.DeepEqual(inA, inB)
}

// Delete removes the value at a path, if there is one.
func Delete(object map[string]any, path fieldpath.Path) {
	parentPath, last := path[:len(path)-1], path[len(path)-1]
	switch parent, _ := Get(object, parentPath); parent := parent.(type) {
	case map[string]any:
		if last.FieldName != nil {
			delete(parent, *last.FieldName)
		}
	case []any:
		rest := []any{}
		for i, item := range parent {
			if !selects(last, i, item) {
				rest = append(rest, item)
			}
		}
		Put(object, parentPath, rest)
	}
}

// Put sets the value at a path. It makes the maps on the way, but no item of a list: without that item it does nothing.
func Put(object map[string]any, path fieldpath.Path, content any) {
	parentPath, last := path[:len(path)-1], path[len(path)-1]
	switch parent, _ := Get(object, parentPath); parent := parent.(type) {
	case map[string]any:
		if last.FieldName != nil {
			parent[*last.FieldName] = content
		}
	case []any:
		if i := indexOf(parent, last); i >= 0 {
			parent[i] = content
		}
	case nil:
		if last.FieldName != nil {
			Put(object, parentPath, map[string]any{*last.FieldName: content})
		}
	}
}

func child(content any, step fieldpath.PathElement) (_ any, found bool) {
	switch content := content.(type) {
	case map[string]any:
		if step.FieldName != nil {
			inner, found := content[*step.FieldName]
			return inner, found
		}
	case []any:
		if i := indexOf(content, step); i >= 0 {
			return content[i], true
		}
	}
	return nil, false
}

func indexOf(items []any, step fieldpath.PathElement) int {
	for i, item := range items {
		if selects(step, i, item) {
			return i
		}
	}
	return -1
}

// selects reports whether a step leads to the item at an index of a list.
func selects(step fieldpath.PathElement, index int, item any) bool {
	switch {
	case step.Index != nil:
		return *step.Index == index
	case step.Value != nil:
		return value.Equals(*step.Value, value.NewValueInterface(item))
	case step.Key != nil:
		return !slices.ContainsFunc(*step.Key, func(key value.Field) bool {
			return !value.Equals(key.Value, value.NewValueInterface(keyField(item, key.Name)))
		})
	}
	return false
}

// keyField returns one of the fields that identify an item. A port's protocol is the one that manifests leave to its default.
func keyField(item any, name string) any {
	object, _ := item.(map[string]any)
	switch {
	case object[name] != nil:
		return object[name]
	case name == "protocol":
		return "TCP"
	}
	return "" // which a server leaves out
}

func named(name string) fieldpath.PathElement {
	return fieldpath.PathElement{FieldName: &name}
}

// extend returns a longer path that shares no memory with others.
func extend(path fieldpath.Path, step fieldpath.PathElement) fieldpath.Path {
	return append(slices.Clip(path), step)
}
