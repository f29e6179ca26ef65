package export

import (
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// moveUndeclaredRequired takes a schema of Swagger 2.0. swagger-parser refuses a definition or a body that requires
// a property which it does not declare. Within an allOf, the same requirement passes.
func (e *exporter) moveUndeclaredRequired(schema *jsontree.Node) {
	isChecked := e.Depth() == 2 || string(schema.Name) == "schema" && !e.Within("definitions", "responses")
	required := schema.Get("required")
	if !isChecked || required == nil || schema.Get("$ref") != nil {
		return
	}
	declared, undeclared := map[string]bool{}, jsontree.NewArray()
	e.collectProperties(schema, declared, map[*jsontree.Node]bool{})
	for name := range required.All {
		if !declared[name.Text()] {
			e.Adjust(
				`strict loaders refuse the required name %q, which is no property; it moves into "allOf"`,
				name.Text(),
			)
			undeclared.Children = append(undeclared.Children, *name)
			name.Drop()
		}
	}
	if required.Len() == 0 {
		required.Drop()
	}
	if undeclared.Len() > 0 {
		all := schema.Ensure("allOf", jsontree.NewArray())
		all.Children = append(all.Children, jsontree.NewObject(undeclared.Named("required")))
	}
}

// collectProperties adds the names of a schema's properties, and of those that it inherits through allOf.
func (e *exporter) collectProperties(schema *jsontree.Node, names map[string]bool, seen map[*jsontree.Node]bool) {
	if schema == nil || seen[schema] {
		return
	}
	seen[schema] = true
	e.collectProperties(e.Behind(schema, e.Grammar.Schema), names, seen)
	for property := range schema.Get("properties").All {
		names[string(property.Name)] = true
	}
	for part := range schema.Get("allOf").All {
		e.collectProperties(part, names, seen)
	}
}
