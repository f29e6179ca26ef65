package repair

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

func visitBooleanOrSchema(w *Walker, n *jsontree.Node) bool {
	return n.Kind == jsontree.Bool || w.Visit(n, w.Grammar.Schema)
}

func refuseBooleanRequired(w *Walker, n *jsontree.Node) bool {
	return n.Kind != jsontree.Bool ||
		w.Skipped(`"required" is a boolean; it belongs in the enclosing schema, as a list of names`)
}

// prepareSchema restates the idioms of JSON Schema in those of OpenAPI 3.0,
// so that the rest of the walk, and the model, know only one dialect.
func prepareSchema(w *Walker, n *jsontree.Node) bool {
	if n.Kind == jsontree.Bool && w.Doc.Release >= index.V31 {
		accepts := n.True()
		n.Replace(emptyObject())
		if !accepts {
			n.Set("not", emptyObject())
		}
	}
	if n.Kind != jsontree.Object {
		return true
	}
	for i := 0; i < len(n.Children); i++ { // the cases may add members
		child := &n.Children[i]
		if child.Kind == jsontree.Dropped {
			continue
		}
		switch string(child.Name) {
		case "type":
			w.repairType(n, child)
		case "const":
			w.noteDialect(`"const"`)
			if n.Get("enum") != nil {
				w.unapplied++
			}
			value := *child
			child.Drop()
			n.Set("enum", jsontree.NewArray(value))
		case "exclusiveMinimum":
			w.restateBound(n, child, "minimum", 1)
		case "exclusiveMaximum":
			w.restateBound(n, child, "maximum", -1)
		case "items":
			if child.Kind == jsontree.Array { // each of its schemas is for one item only
				w.Repaired(`"items" is a list, not a schema; the items may be anything`)
				child.Replace(emptyObject())
			}
		case "properties":
			if child.Kind != jsontree.Object { // it is left out, so each of them would count as additional
				n.Get("additionalProperties").Drop()
			}
		case "patternProperties": // these two are not applied, so what they qualify would be too strict
			n.Get("additionalProperties").Drop()
		case "prefixItems":
			n.Get("items").Drop()
		}
	}
	return true
}

func (w *Walker) noteDialect(what string) {
	if w.Doc.Release < index.V31 {
		w.restate(w.Code, diag.Repaired, "%s does not belong in a document of version %s", what, w.Doc.Version)
	}
}

func (w *Walker) restateBound(schema, exclusive *jsontree.Node, inclusiveName string, stricter float64) {
	if exclusive.Kind != jsontree.Number {
		return
	}
	w.noteDialect("a number as an exclusive bound")
	bound := *exclusive
	if inclusive, ok := schema.Get(inclusiveName).Float(); ok {
		if value, _ := bound.Float(); (inclusive-value)*stricter > 0 {
			exclusive.Drop()
			return
		}
	}
	exclusive.Replace(jsontree.NewBool(true))
	schema.Set(inclusiveName, bound)
}

// typeNamed returns the type that a name stands for, or "".
func typeNamed(name string) string {
	switch name = strings.ToLower(name); name {
	case "string", "number", "integer", "boolean", "array", "object":
		return name
	case "int", "int32", "int64", "long":
		return "integer"
	case "float", "float32", "float64", "double":
		return "number"
	case "bool":
		return "boolean"
	}
	return ""
}

func (w *Walker) repairType(schema, member *jsontree.Node) {
	switch string(member.Raw) {
	case `"string"`, `"object"`, `"array"`, `"integer"`, `"boolean"`, `"number"`:
		return
	}
	written := []jsontree.Node{*member}
	if member.Kind == jsontree.Array {
		w.noteDialect("a list of types")
		written = w.parser.Unfold(member).Children
	}
	member.Drop()
	var types []string
	nullable := false
	for i := range written {
		name := written[i].Text()
		meant := typeNamed(name)
		switch {
		case name == "null":
			w.noteDialect(`the type "null"`)
			nullable = true
			continue
		case name == "file":
			meant = "string"
			w.restate(w.Code, diag.Repaired, `"file" is not a type here; it is read as a binary string`)
			schema.Set("format", jsontree.NewString("binary"))
		case meant == "":
			w.Skipped("%s is not a type; the value may be of any", written[i].Raw)
			return
		case meant != name:
			w.restate(w.Code, diag.Repaired, "%q is not a type; it is read as %s", name, meant)
		}
		if !slices.Contains(types, meant) {
			types = append(types, meant)
		}
	}
	w.setTypes(schema, types, nullable)
}

func (w *Walker) setTypes(schema *jsontree.Node, types []string, nullable bool) {
	if nullable {
		name := "x-nullable"
		if w.Doc.Release > index.V20 {
			name = "nullable"
		}
		schema.Set(name, jsontree.NewBool(true))
	}
	switch {
	case len(types) == 1:
		schema.Set("type", jsontree.NewString(types[0]))
	case len(types) == 0 && nullable:
		if schema.Get("enum") != nil {
			w.unapplied++
		}
		schema.Ensure("enum", literal(`[null]`))
	case len(types) > 1 && w.Doc.Release > index.V20 && schema.Get("anyOf") == nil:
		alternatives := make([]jsontree.Node, len(types))
		for i, name := range types {
			alternatives[i] = jsontree.NewObject(jsontree.NewString(name).Named("type"))
			if name == "array" {
				alternatives[i].Set("items", emptyObject())
			}
			if nullable {
				alternatives[i].Set("nullable", jsontree.NewBool(true))
			}
		}
		schema.Set("anyOf", jsontree.NewArray(alternatives...))
	case len(types) > 1:
		w.unapplied++
		w.Lose("a list of types cannot be written here; the value may be of any")
	}
}

func finishSchema(w *Walker, n *jsontree.Node) bool {
	if ref := n.Get("$ref"); ref != nil {
		w.repairSchemaReference(ref)
	}
	if writeOnly := n.Get("writeOnly"); writeOnly.True() && n.Get("readOnly").True() && w.Doc.Release < index.V31 {
		w.Skipped("a value cannot be both read-only and write-only")
		writeOnly.Drop()
	}
	listType := n.Get("x-kubernetes-list-type")
	if listType.Text() == "map" && n.Get("x-kubernetes-list-map-keys") == nil {
		w.Skipped(`a list of type "map" has no x-kubernetes-list-map-keys`)
		listType.Drop()
	}
	if alternatives := n.Get(""); alternatives != nil { // see visitOneOf
		list := *alternatives
		alternatives.Drop()
		addAnyOf(n, list)
	}
	if string(n.Get("type").Bytes()) == "array" && n.Get("items") == nil {
		if w.Doc.Release < index.V31 {
			w.restate(w.Code, diag.Repaired, "the array has no items, so they may be anything")
		}
		n.Set("items", emptyObject())
	}
	return true
}
