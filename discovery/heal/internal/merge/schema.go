package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// converter writes the schemas of one document as Swagger 2.0. It does not change the document.
type converter struct {
	root     *jsontree.Node
	newNames map[string]string // of schemas
}

func (c converter) nameOf(schema string) string {
	return cmp.Or(c.newNames[schema], schema)
}

var schemaFields = []string{
	"type", "format", "enum", "pattern", "multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
	"minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "required",
	"title", "description", "readOnly", "example", "externalDocs",
}

// pick returns an object with some members of another, and its extensions.
func pick(from *jsontree.Node, names ...string) jsontree.Node {
	picked := jsontree.NewObject()
	for member := range from.All {
		if name := string(member.Name); slices.Contains(names, name) || strings.HasPrefix(name, "x-") {
			picked.Children = append(picked.Children, *member)
		}
	}
	return picked
}

// definition returns the text of a named schema, without its kinds.
func (c converter) definition(from *jsontree.Node) []byte {
	schema := c.schema(from)
	if schema.Get(kindsExtension) != nil && schema.Get("$ref") == nil && from.Get("type").Text() == "object" {
		schema.Set("type", jsontree.NewString("object")) // even if it keeps unknown fields
	}
	schema.Get(kindsExtension).Drop()
	return schema.Append(nil)
}

// schema drops what kubectl would read as stricter than it is, as the API server does for a CRD.
func (c converter) schema(from *jsontree.Node) jsontree.Node {
	schema := pick(from, schemaFields...)
	schema.Get("x-default").Drop() // what a repair made of a default; v2 has none
	nullable, open := from.Get("nullable").True(), from.Get("x-kubernetes-preserve-unknown-fields").True()
	if name, ok := referenceOf(from); ok && !nullable {
		schema.Get("type").Drop()
		schema.Set("$ref", jsontree.NewString("#/definitions/"+c.nameOf(name)))
		return schema
	}
	if written := from.Get("type").Text(); nullable || open && (written == "object" || written == "array") {
		schema.Get("type").Drop()
	} else if written == "" && isStringOrNumber(from) {
		schema.Set("type", jsontree.NewString("string")) // for which kubectl accepts any scalar
	}
	if values := from.Get("additionalProperties"); values.Is(jsontree.Object) {
		schema.Set("additionalProperties", c.schema(values))
	} else if values != nil {
		schema.Set("additionalProperties", *values)
	}
	if !nullable && !open {
		c.addChildren(&schema, from)
	}
	return schema
}

func (c converter) addChildren(schema, from *jsontree.Node) {
	if items := from.Get("items"); items != nil {
		schema.Set("items", c.schema(items))
	}
	properties, nullable := jsontree.NewObject(), map[string]bool{}
	for property := range from.Get("properties").All {
		properties.Children = append(properties.Children, c.schema(property).Named(string(property.Name)))
		if property.Get("nullable").True() {
			nullable[string(property.Name)] = true
		}
	}
	if len(properties.Children) > 0 {
		schema.Set("properties", properties)
	}
	// kubectl takes a null for a missing field.
	if required := schema.Get("required"); required != nil {
		required.Children = slices.DeleteFunc(slices.Clone(required.Children), func(name jsontree.Node) bool {
			return nullable[name.Text()]
		})
		if required.Len() == 0 || from.Get("additionalProperties").Get("nullable").True() {
			required.Drop()
		}
	}
}

// referenceOf sees through the allOf in which Kubernetes wraps a reference that has a description.
func referenceOf(schema *jsontree.Node) (name string, ok bool) {
	all := schema.Get("allOf")
	if all.Is(jsontree.Array) && all.Len() == 1 && schema.Get("$ref") == nil &&
		schema.Get("properties") == nil {
		schema = &all.Children[0]
	}
	return strings.CutPrefix(schema.Get("$ref").Text(), "#/components/schemas/")
}

// isStringOrNumber recognises IntOrString and Quantity.
func isStringOrNumber(schema *jsontree.Node) bool {
	var types []string
	for alternative := range schema.Get("oneOf").All {
		types = append(types, alternative.Get("type").Text())
	}
	slices.Sort(types)
	return slices.Equal(types, []string{"integer", "string"}) || slices.Equal(types, []string{"number", "string"})
}
