package openapi

import (
	"encoding/json"
	"strconv"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

func (d *Document) schemaOf(component *index.Component) *Schema {
	if component == nil {
		return nil
	}
	return d.schemaAt(component.Ref)
}

func (d *Document) schemaAt(ref string) *Schema {
	cached, ok := d.schemas.Load(ref)
	if !ok {
		w := repair.NewWalker(d.index)
		schema := d.decodeSchema(w.Target(ref, w.Grammar.Schema))
		if schema == nil {
			return nil
		}
		if component := d.index.Component(ref); component != nil {
			schema.Name = component.Name
		}
		cached, _ = d.schemas.LoadOrStore(ref, schema)
	}
	schema, _ := cached.(*Schema)
	return schema
}

// decodeSchema takes a repaired node, so every keyword has the kind that it should.
func (d *Document) decodeSchema(n *jsontree.Node) *Schema {
	if n == nil {
		return nil
	}
	s := &Schema{
		Ref: n.Get("$ref").Text(), Type: n.Get("type").Text(), Format: n.Get("format").Text(), Description: n.Get("description").Text(),
		Nullable: n.Get("nullable").True() || n.Get("x-nullable").True(),

		Minimum: numberOf(n.Get("minimum")), ExclusiveMinimum: n.Get("exclusiveMinimum").True(),
		Maximum: numberOf(n.Get("maximum")), ExclusiveMaximum: n.Get("exclusiveMaximum").True(),
		MultipleOf: numberOf(n.Get("multipleOf")),
		MinLength:  countOf(n.Get("minLength")), MaxLength: countOf(n.Get("maxLength")), Pattern: n.Get("pattern").Text(),

		Items: d.decodeSchema(n.Get("items")), UniqueItems: n.Get("uniqueItems").True(),
		MinItems: countOf(n.Get("minItems")), MaxItems: countOf(n.Get("maxItems")),

		Required: textsOf(n.Get("required")), AdditionalProperties: d.decodeSchema(n.Get("additionalProperties")),
		MinProperties: countOf(n.Get("minProperties")), MaxProperties: countOf(n.Get("maxProperties")),

		AllOf: d.decodeSchemas(n.Get("allOf")), AnyOf: d.decodeSchemas(n.Get("anyOf")),
		OneOf: d.decodeSchemas(n.Get("oneOf")), Not: d.decodeSchema(n.Get("not")),

		IntOrString:           n.Get("x-kubernetes-int-or-string").True(),
		EmbeddedResource:      n.Get("x-kubernetes-embedded-resource").True(),
		PreserveUnknownFields: n.Get("x-kubernetes-preserve-unknown-fields").True(),
		ListType:              n.Get("x-kubernetes-list-type").Text(),
		ListMapKeys:           textsOf(n.Get("x-kubernetes-list-map-keys")),
		MapType:               n.Get("x-kubernetes-map-type").Text(),
		PatchStrategy:         n.Get("x-kubernetes-patch-strategy").Text(),
		PatchMergeKey:         n.Get("x-kubernetes-patch-merge-key").Text(),

		document: d,
	}
	if n.Kind == jsontree.Bool && !n.True() {
		s.Not = &Schema{}
	}
	if s.Type == "file" && n.Get("in") == nil { // a response of Swagger 2.0
		s.Type, s.Format = "string", "binary"
	}
	if value := n.Get("default"); value != nil {
		s.Default = value.Append(nil)
	}
	for value := range n.Get("enum").All {
		s.Enum = append(s.Enum, value.Append(nil))
	}
	if properties := n.Get("properties"); properties != nil {
		s.Properties = make(map[string]*Schema, len(properties.Children))
		for property := range properties.All {
			s.Properties[string(property.Name)] = d.decodeSchema(property)
		}
	}
	for kind := range n.Get(index.KindExtension).All {
		s.Kinds = append(s.Kinds, GroupVersionKind(index.KindOf(kind)))
	}
	if rules := n.Get("x-kubernetes-validations"); rules != nil {
		_ = json.Unmarshal(rules.Append(nil), &s.Validations) // a damaged part is left out
	}
	return s
}

func (d *Document) decodeSchemas(list *jsontree.Node) (schemas []*Schema) {
	for n := range list.All {
		schemas = append(schemas, d.decodeSchema(n))
	}
	return schemas
}

func numberOf(n *jsontree.Node) *float64 {
	if number, ok := n.Float(); ok {
		return &number
	}
	return nil
}

func countOf(n *jsontree.Node) *int64 {
	if n == nil {
		return nil
	}
	count, _ := strconv.ParseInt(string(n.Raw), 10, 64)
	return &count
}
