package crd

import (
	"cmp"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/openapi"
)

// Defaulter fills in the defaults of a CRD's schema, as the server does. It is not safe for concurrent use.
//
// It remembers which properties of each schema have a default, because most have none.
type Defaulter map[*openapi.Schema][]string

// Object returns a copy of an object in which the defaults are filled in, and the nulls that the schema forbids are dropped.
func (d Defaulter) Object(object map[string]any, s *openapi.Schema) map[string]any {
	filled := make(map[string]any, len(object))
	for name, value := range object {
		property := cmp.Or(s.Properties[name], s.AdditionalProperties)
		if value = d.Value(value, property); value != nil || property == nil || property.Nullable {
			filled[name] = value
		}
	}
	for _, name := range d.defaulted(s) {
		if _, present := object[name]; !present {
			if value := d.defaultOf(s.Properties[name]); value != nil {
				filled[name] = value
			}
		}
	}
	return filled
}

// Value is like [Defaulter.Object], for any value and for a schema that may be nil. Nil gives the schema's own default.
func (d Defaulter) Value(value any, s *openapi.Schema) any {
	if s == nil || s.Target() != s { // a CRD has no references but the one to ObjectMeta
		return value
	}
	switch value := value.(type) {
	case nil:
		if !s.Nullable {
			return d.defaultOf(s)
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = d.Value(item, s.Items)
		}
		return items
	case map[string]any:
		return d.Object(value, s)
	}
	return value
}

func (d Defaulter) defaultOf(s *openapi.Schema) any {
	var value any
	if s.Default == nil || kjson.Unmarshal(s.Default, &value) != nil || value == nil {
		return nil
	}
	return d.Value(value, s)
}

func (d Defaulter) defaulted(s *openapi.Schema) []string {
	names, isKnown := d[s]
	if isKnown {
		return names
	}
	for name, property := range s.Properties {
		if property.Default != nil {
			names = append(names, name)
		}
	}
	d[s] = names
	return names
}
