package repair

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func visitNamedSchema(w *walker, n *jsontree.Node) bool {
	if w.purpose != surveying {
		w.visit(n, w.grammar.schema)
		n.Fold()
	}
	return true
}

func visitBooleanOrSchema(w *walker, n *jsontree.Node) bool {
	return n.Kind == jsontree.Bool || w.visit(n, w.grammar.schema)
}

func refuseBooleanRequired(w *walker, n *jsontree.Node) bool {
	return n.Kind != jsontree.Bool || w.skipped(`"required" is a boolean; it belongs in the enclosing schema, as a list of names`)
}

// prepareSchema restates the idioms of JSON Schema in those of OpenAPI 3.0,
// so that the rest of the walk, and the model, know only one dialect.
func prepareSchema(w *walker, n *jsontree.Node) bool {
	if n.Kind == jsontree.Bool && w.is31 {
		accepts := n.True()
		n.Replace(emptyObject())
		if !accepts {
			n.Set("not", emptyObject())
		}
	}
	if n.Kind != jsontree.Object {
		return true
	}
	if w.purpose == exporting && w.grammar.v3 {
		w.demoteUnfitValues(n)
	}
	for i := 0; i < len(n.Children); i++ { // the cases may add members
		child := &n.Children[i]
		if child.Kind == jsontree.Dropped {
			continue
		}
		switch string(child.Name) {
		case "type":
			w.mendType(n, child)
		case "const":
			w.noteDialect(`"const"`)
			value := *child
			child.Drop()
			n.Set("enum", jsontree.NewArray(value))
		case "exclusiveMinimum":
			w.restateBound(n, child, "minimum", 1)
		case "exclusiveMaximum":
			w.restateBound(n, child, "maximum", -1)
		case "items":
			w.mendTuple(child)
		case "patternProperties": // these two are not applied, so what they qualify would be too strict
			n.Get("additionalProperties").Drop()
		case "prefixItems":
			n.Get("items").Drop()
		}
	}
	return true
}

func (w *walker) noteDialect(what string) {
	if !w.is31 {
		w.repaired("%s does not belong in a document of version %s", what, w.Version)
	}
}

func (w *walker) restateBound(schema, exclusive *jsontree.Node, inclusiveName string, stricter float64) {
	if exclusive.Kind != jsontree.Number {
		return
	}
	w.noteDialect("a number as an exclusive bound")
	bound := *exclusive
	if inclusive, ok := numberOf(schema.Get(inclusiveName)); ok {
		if value, _ := numberOf(&bound); (inclusive-value)*stricter > 0 {
			exclusive.Drop()
			return
		}
	}
	exclusive.Replace(jsontree.NewBool(true))
	schema.Set(inclusiveName, bound)
}

func numberOf(n *jsontree.Node) (float64, bool) {
	if !n.Is(jsontree.Number) {
		return 0, false
	}
	number, err := strconv.ParseFloat(string(n.Raw), 64)
	return number, err == nil
}

func (w *walker) mendTuple(items *jsontree.Node) {
	if items.Kind != jsontree.Array {
		return
	}
	if w.parser.Unfold(items).Len() == 1 {
		w.repaired(`"items" is a list of one schema, not a schema`)
		items.Replace(items.Children[0])
		return
	}
	w.repaired(`"items" is a list, not a schema; the items may be anything`)
	items.Replace(emptyObject())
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

func (w *walker) mendType(schema, member *jsontree.Node) {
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
			schema.Set("format", jsontree.NewString("binary"))
		case meant == "":
			w.skipped("%s is not a type; the value may be of any", written[i].Raw)
			return
		case meant != name:
			w.repaired("%q is not a type; it is read as %s", name, meant)
		}
		if !slices.Contains(types, meant) {
			types = append(types, meant)
		}
	}
	w.setTypes(schema, types, nullable)
}

func (w *walker) setTypes(schema *jsontree.Node, types []string, nullable bool) {
	if nullable {
		name := "x-nullable"
		if w.grammar.v3 {
			name = "nullable"
		}
		schema.Set(name, jsontree.NewBool(true))
	}
	switch {
	case len(types) == 1:
		schema.Set("type", jsontree.NewString(types[0]))
	case len(types) == 0 && nullable:
		schema.Ensure("enum", jsontree.NewArray(jsontree.Node{Kind: jsontree.Null, Raw: []byte("null")}))
	case len(types) > 1 && w.grammar.v3 && schema.Get("anyOf") == nil:
		alternatives := make([]jsontree.Node, len(types))
		for i, name := range types {
			alternatives[i] = jsontree.NewObject(jsontree.NewString(name).Named("type"))
			if name == "array" {
				alternatives[i].Set("items", emptyObject())
			}
		}
		schema.Set("anyOf", jsontree.NewArray(alternatives...))
	case len(types) > 1:
		w.lose("a list of types cannot be written here; the value may be of any")
	}
}

func finishSchema(w *walker, n *jsontree.Node) bool {
	var ref, listType, writeOnly *jsontree.Node
	isArray := false
	for child := range n.All {
		switch string(child.Name) {
		case "$ref":
			ref = child
		case "type":
			isArray = string(child.Raw) == `"array"`
		case "writeOnly":
			writeOnly = child
		case "x-kubernetes-list-type":
			listType = child
		}
	}
	if writeOnly.True() && n.Get("readOnly").True() {
		w.skipped("a value cannot be both read-only and write-only")
		writeOnly.Drop()
	}
	if listType != nil && listType.Text() == "map" && n.Get("x-kubernetes-list-map-keys") == nil {
		w.skipped(`a list of type "map" has no x-kubernetes-list-map-keys`)
		listType.Drop()
	}
	if w.converting && w.grammar.v3 && n.Get("format").Text() == "binary" && !w.inForm() {
		w.lose("Swagger 2.0 has files only in forms; this is a plain string")
		w.demote(n, n.Get("format"))
	}
	if ref != nil {
		w.mendSchemaReference(n, ref)
	}
	if isArray && n.Get("items") == nil {
		if !w.is31 {
			w.repaired("the array has no items, so they may be anything")
		}
		n.Set("items", emptyObject())
	}
	return true
}

func (w *walker) inForm() bool {
	return slices.ContainsFunc(w.position, func(s step) bool { return string(s.name) == "multipart/form-data" })
}

func (w *walker) mendSchemaReference(schema, member *jsontree.Node) {
	ref := w.resolve(member, w.grammar.schema, "the field accepts anything")
	if ref == "" || w.mayLoop(ref) && !w.terminates(ref) {
		member.Drop()
		return
	}
	if w.purpose == exporting {
		member.Replace(jsontree.NewString(w.exporter.schemaReference(ref)))
		w.isolateReference(schema, member)
	} else if string(member.Bytes()) != ref {
		member.Replace(jsontree.NewString(ref))
	}
}

// mayLoop spares a survey from opening named schemas, whose loops Check finds.
func (w *walker) mayLoop(ref string) bool {
	return w.purpose != surveying || w.components[ref] == nil
}

func checkMapping(w *walker, n *jsontree.Node) bool {
	ref, _ := w.canonical(n.Text(), w.grammar.schema.section)
	if ref == "" {
		w.warn(diag.DanglingReference, diag.Skipped, "the discriminator maps to %q, which is not a schema here", n.Text())
		return false
	}
	if w.purpose == exporting {
		n.Replace(jsontree.NewString(w.exporter.schemaReference(ref)))
	}
	return true
}
