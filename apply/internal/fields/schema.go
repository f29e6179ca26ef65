package fields

import (
	"cmp"
	"encoding/json"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/openapi"
)

// Shape is what a schema says of one value. The zero Shape knows nothing: its maps merge, and its lists are replaced.
type Shape struct {
	// A reference has extensions of its own, beside its target's.
	declared, target *openapi.Schema
}

// ShapeOf takes a schema, or nil.
func ShapeOf(s *openapi.Schema) Shape {
	if s.Target() == nil {
		return Shape{}
	}
	return Shape{s, s.Target()}
}

// ShapeFrom infers a shape from the fields that managers own, for a kind whose schema is unavailable.
func ShapeFrom(owned *fieldpath.Set) Shape {
	return ShapeOf(schemaFrom(owned))
}

func schemaFrom(owned *fieldpath.Set) *openapi.Schema {
	if owned.Empty() {
		return &openapi.Schema{MapType: "atomic"}
	}
	s, inItems := &openapi.Schema{Properties: map[string]*openapi.Schema{}}, fieldpath.NewSet()
	for _, step := range steps(owned) {
		switch {
		case step.FieldName != nil:
			s.Properties[*step.FieldName] = schemaFrom(owned.WithPrefix(step))
		case step.Value != nil:
			s.ListType = "set"
		case step.Key != nil:
			s.ListType, s.ListMapKeys, inItems = "map", nil, inItems.Union(owned.WithPrefix(step))
			for _, key := range *step.Key {
				s.ListMapKeys = append(s.ListMapKeys, key.Name)
			}
		}
	}
	if !inItems.Empty() {
		s.Items = schemaFrom(inItems)
	}
	return s
}

// Field returns the shape of a field of a map.
func (s Shape) Field(name string) Shape {
	if s.target == nil {
		return Shape{}
	}
	return ShapeOf(cmp.Or(s.target.Properties[name], s.target.AdditionalProperties))
}

// IsKnown reports whether the schema declares the value.
func (s Shape) IsKnown() bool {
	return s.target != nil
}

// Declares reports whether the schema names a field of a map.
func (s Shape) Declares(name string) bool {
	return s.target != nil && s.target.Properties[name] != nil
}

func (s Shape) item() Shape {
	if s.target == nil {
		return Shape{}
	}
	return ShapeOf(s.target.Items)
}

func (s Shape) isAtomicMap() bool {
	return s.target != nil && cmp.Or(s.declared.MapType, s.target.MapType) == "atomic"
}

func (s Shape) hasStrategy(strategy string) bool {
	return s.target != nil && strings.Contains(s.declared.PatchStrategy, strategy)
}

// hasKeys reports whether the items of a list have owners of their own.
func (s Shape) hasKeys() bool {
	return s.target != nil && s.target.ListType != "atomic" && (s.target.ListType != "" || s.hasStrategy("merge"))
}

// identify returns the step that leads to each item of a list, or nil if the list is owned as a whole.
func (s Shape) identify(items []any) (all []fieldpath.PathElement) {
	if !s.hasKeys() {
		return nil
	}
	keys := s.target.ListMapKeys
	if len(keys) == 0 && s.target.PatchMergeKey != "" {
		keys = []string{s.target.PatchMergeKey}
	}
	for _, item := range items {
		if len(keys) == 0 {
			all = append(all, fieldpath.PathElement{Value: new(value.NewValueInterface(item))})
			continue
		}
		key := value.FieldList{}
		for _, name := range keys {
			content := keyField(item, name)
			if byDefault := s.item().Field(name).Default(); content == "" && byDefault != nil {
				content = byDefault
			}
			key = append(key, value.Field{Name: name, Value: value.NewValueInterface(content)})
		}
		key.Sort()
		all = append(all, fieldpath.PathElement{Key: &key})
	}
	return all
}

// Default returns the value's default, or nil.
func (s Shape) Default() (content any) {
	if s.target != nil {
		_ = kjson.Unmarshal(s.declared.Default, &content) // without a default it stays nil
	}
	return content
}

// HasNull reports whether any field is null.
func HasNull(content any) bool {
	found := false
	eachNull(content, Shape{}, func(map[string]any, string, Shape) { found = true })
	return found
}

// DropNulls removes the fields that are null, unless the schema says that they may be.
func DropNulls(content any, s Shape) {
	eachNull(content, s, func(parent map[string]any, name string, field Shape) {
		// /openapi/v2 has no word for nullable, and leaves out the type instead.
		if t := field.target; t == nil || !t.Nullable && (t.Type != "" || t.IntOrString) {
			delete(parent, name)
		}
	})
}

func eachNull(content any, s Shape, visit func(parent map[string]any, name string, field Shape)) {
	switch content := content.(type) {
	case map[string]any:
		for name, inner := range content {
			field := s.Field(name)
			if !field.IsKnown() && s.IsKnown() && s.target.PreserveUnknownFields && name != "metadata" {
				field = ShapeOf(&openapi.Schema{PreserveUnknownFields: true})
			}
			if inner == nil {
				visit(content, name, field)
			}
			eachNull(inner, field, visit)
		}
	case []any:
		item := s.item()
		if !item.IsKnown() && s.IsKnown() && s.target.PreserveUnknownFields {
			item = s
		}
		for _, inner := range content {
			eachNull(inner, item, visit)
		}
	}
}

// spell returns a string as it is, and anything else as JSON.
func spell(content any) string {
	if text, isText := content.(string); isText {
		return text
	}
	data, err := json.Marshal(content)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// WithDefaults returns a custom resource with the defaults of its CRD's schema. It may share memory with the object.
func WithDefaults(object map[string]any, s Shape) map[string]any {
	if s.target == nil {
		return object
	}
	return crd.Defaulter{}.Object(object, s.target)
}

// FullDefault returns what a CRD's schema makes of a field that is absent, or nil.
func (s Shape) FullDefault() any {
	return crd.Defaulter{}.Value(nil, s.target)
}
