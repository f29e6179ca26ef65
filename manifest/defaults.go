package manifest

import (
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/openapi"
)

// withDefaults returns a custom resource as the server validates it: nulls
// that the schema does not allow are dropped, and defaults are filled in.
func (c *checker) withDefaults(value any, s *openapi.Schema) any {
	if s == nil || s.Target() != s { // a CRD has no references but the one to ObjectMeta
		return value
	}
	switch value := value.(type) {
	case nil:
		if !s.Nullable {
			return c.defaultOf(s)
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = c.withDefaults(item, s.Items)
		}
		return items
	case map[string]any:
		return c.objectWithDefaults(value, s)
	}
	return value
}

func (c *checker) objectWithDefaults(object map[string]any, s *openapi.Schema) map[string]any {
	filled := make(map[string]any, len(object))
	for name, value := range object {
		property := schemaOf(name, s)
		if value = c.withDefaults(value, property); value != nil || property == nil || property.Nullable {
			filled[name] = value
		}
	}
	for _, name := range c.constraints.of(s).defaulted {
		if _, present := object[name]; !present {
			if value := c.defaultOf(s.Properties[name]); value != nil {
				filled[name] = value
			}
		}
	}
	return filled
}

func (c *checker) defaultOf(s *openapi.Schema) any {
	var value any
	if s.Default == nil || kjson.Unmarshal(s.Default, &value) != nil || value == nil {
		return nil
	}
	return c.withDefaults(value, s)
}
