package manifest

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/openapi"
)

// This file compares a custom resource with the stored one, and merges the two, by their schema.

// keyOf names an item of a list of type map, as managedFields do.
func keyOf(item any, list *openapi.Schema) string {
	fields, _ := item.(map[string]any)
	key := make(map[string]any, len(list.ListMapKeys))
	for _, name := range list.ListMapKeys {
		if key[name] = fields[name]; key[name] == nil && list.Items != nil && list.Items.Properties[name] != nil {
			key[name] = list.Items.Properties[name].Default
		}
	}
	return "k:" + spell(key)
}

// itemsByKey indexes a list of type map. It returns nil for any other value,
// because the server matches items with their stored values only in such a list.
func itemsByKey(value any, list *openapi.Schema) map[string]any {
	items, _ := value.([]any)
	if list.ListType != "map" || len(items) == 0 {
		return nil
	}
	byKey := make(map[string]any, len(items))
	for _, item := range slices.Backward(items) {
		byKey[keyOf(item, list)] = item
	}
	return byKey
}

// schemaOf returns the schema of an object's field, or nil.
func schemaOf(name string, object *openapi.Schema) *openapi.Schema {
	return cmp.Or(object.Properties[name], object.AdditionalProperties)
}

// unchanged reports whether the server's validation ratcheting treats a value as unchanged.
// An object with an undeclared field always counts as changed.
func unchanged(value, old any, s *openapi.Schema) bool {
	if s == nil {
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		oldFields, isObject := old.(map[string]any)
		if !isObject || len(value) != len(oldFields) {
			return false
		}
		for name, inner := range value {
			if oldInner, present := oldFields[name]; !present || !unchanged(inner, oldInner, schemaOf(name, s)) {
				return false
			}
		}
		return true
	case []any:
		if oldItems := itemsByKey(old, s); len(oldItems) == len(value) && len(value) > 0 {
			for _, item := range value {
				if key := keyOf(item, s); unchanged(item, oldItems[key], s.Items) {
					delete(oldItems, key)
				}
			}
			return len(oldItems) == 0
		}
	}
	return reflect.DeepEqual(value, old)
}

// pruned returns a stored value as the server reads it under a schema that may be new,
// that is, without the fields that the schema lacks.
func (k *kindInfo) pruned(value any, s *openapi.Schema, isResource bool) any {
	if s == nil || k.keepsUnknown {
		return value
	}
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = k.pruned(item, s.Items, false)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, inner := range value {
			switch declared := schemaOf(name, s); {
			case (isResource || s.EmbeddedResource) && isTypeOrMetadata(name):
				fields[name] = inner
			case declared != nil || s.PreserveUnknownFields || k.leavesOpen(s):
				fields[name] = k.pruned(inner, declared, false)
			}
		}
		return fields
	}
	return value
}

// fieldSet is a node of managedFields.
type fieldSet map[string]fieldSet

// owners holds the field managers of a value. If exactly one manager applies the object,
// that manager is the applier, and the manifest is assumed to be its manifest.
type owners struct {
	applier fieldSet
	others  []fieldSet
}

func ownersOf(object *unstructured.Unstructured) owners {
	var appliers, others []fieldSet
	for _, entry := range object.GetManagedFields() {
		var fields fieldSet
		if data, err := json.Marshal(entry.FieldsV1); err != nil || json.Unmarshal(data, &fields) != nil {
			return owners{}
		}
		if entry.Subresource == "" &&
			(entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "kubectl-client-side-apply") {
			appliers = append(appliers, fields)
		} else {
			others = append(others, fields)
		}
	}
	if len(appliers) != 1 {
		return owners{}
	}
	return owners{appliers[0], others}
}

func (o owners) of(key string) owners {
	inner := owners{applier: o.applier[key]}
	for _, other := range o.others {
		if other[key] != nil {
			inner.others = append(inner.others, other[key])
		}
	}
	return inner
}

// mayKeep reports whether a value may stay when the manifest leaves it out.
func (o owners) mayKeep() bool {
	return o.applier == nil || len(o.others) > 0
}

// withKeptFields adds to a manifest the stored fields that applying it may leave in place.
func (k *kindInfo) withKeptFields(content, old map[string]any, o owners) map[string]any {
	old = maps.Clone(old)
	if delete(old, "metadata"); k.ignoresStatus {
		delete(old, "status")
	}
	whole, _ := merge(content, old, k.schema, o).(map[string]any)
	return whole
}

func merge(value, old any, s *openapi.Schema, o owners) any {
	if s = cmp.Or(s, &openapi.Schema{}); s.MapType == "atomic" {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		fields := maps.Clone(value)
		oldFields, _ := old.(map[string]any)
		for name, oldInner := range oldFields {
			if inner, present := value[name]; present {
				fields[name] = merge(inner, oldInner, schemaOf(name, s), o.of("f:"+name))
			} else if o.of("f:" + name).mayKeep() {
				fields[name] = oldInner
			}
		}
		return fields
	case []any:
		items, oldItems := slices.Clone(value), itemsByKey(old, s)
		for i := 0; i < len(items) && len(oldItems) > 0; i++ {
			key := keyOf(items[i], s)
			items[i] = merge(items[i], oldItems[key], s.Items, o.of(key))
			delete(oldItems, key)
		}
		for _, key := range slices.Sorted(maps.Keys(oldItems)) {
			if o.of(key).mayKeep() {
				items = append(items, oldItems[key])
			}
		}
		return items
	}
	return value
}
