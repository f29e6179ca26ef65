package heal

import (
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// describeEmptySchemas takes a repaired OpenAPI 3 document. The repair of a broken field can leave an empty schema,
// and `kubectl explain` fails on a kind that has one. A description fills the schema, and changes no meaning.
func describeEmptySchemas(root *jsontree.Node) {
	for schema := range root.Get("components").Get("schemas").All {
		describeIfEmpty(schema)
	}
}

func describeIfEmpty(schema *jsontree.Node) {
	if !schema.Is(jsontree.Object) {
		return
	}
	if schema.Len() == 0 {
		schema.Set("description", jsontree.NewString("Any value."))
	}
	for _, keyword := range []string{"properties", "allOf"} {
		for inner := range schema.Get(keyword).All {
			describeIfEmpty(inner)
		}
	}
	describeIfEmpty(schema.Get("items"))
	describeIfEmpty(schema.Get("additionalProperties"))
}
