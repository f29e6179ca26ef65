package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func isCookie(parameter *value) bool {
	return parameter.get("in").text() == "cookie"
}

func (d downgrade) parameters(list *value) (parameters []jsontree.Node) {
	for item := range list.children {
		target := d.follow(item)
		name, isShared := strings.CutPrefix(item.get("$ref").text(), parametersV3)
		switch {
		case isCookie(target):
			d.lose(item, "Swagger 2.0 has no cookie parameters; %q is left out", target.get("name").text())
		case isShared && !d.inlines:
			parameters = append(parameters, newReference(parametersV2+name))
		default:
			parameters = append(parameters, d.parameter(d.inlined(item)))
		}
	}
	return parameters
}

func (d downgrade) parameter(from *value) jsontree.Node {
	if from.get("in").text() == "query" {
		return d.simpleValue(from, append([]string{"allowEmptyValue"}, parameterFields...)...)
	}
	return d.simpleValue(from, parameterFields...)
}

func (d downgrade) header(from *value) jsontree.Node {
	return d.simpleValue(d.inlined(from), "description")
}

// simpleValue converts a parameter or a header, which in Swagger 2.0 has the keywords of its schema as its own fields.
func (d downgrade) simpleValue(from *value, common ...string) jsontree.Node {
	converted := jsontree.NewObject()
	for member := range from.children {
		switch {
		case member.name == "schema" || member.name == "style" || member.name == "explode":
		case member.Kind == jsontree.Bool && !member.isTrue() && !member.isExtension() &&
			!slices.Contains(common, member.name): // false is the default of every flag
		default:
			d.carry(&converted, member, common...)
		}
	}
	d.addSimpleType(&converted, from.get("schema"))
	d.addCollectionFormat(&converted, from, from.get("in").text() == "query")
	return converted
}

// addSimpleType writes a schema's keywords on a parameter. If some do not fit there, the whole schema is set aside too.
func (d downgrade) addSimpleType(parameter *jsontree.Node, schema *value) {
	if d.copyKeywords(parameter, schema, 0) {
		return
	}
	name := addExtension(parameter, &value{name: "schema"}, d.schema(schema))
	d.lose(schema, "outside of a body, Swagger 2.0 has only simple types; the whole schema is kept as %q", name)
}

// maxNesting bounds the schemas within that of a parameter, which may refer to itself.
const maxNesting = 8

// copyKeywords writes a simple type, and reports whether that type asserts all that the schema does.
func (d downgrade) copyKeywords(to *jsontree.Node, schema *value, depth int) (complete bool) {
	keywords, complete := d.keywordsOf(schema)
	kind := keywords.get("type").text()
	if kind == "object" || depth > maxNesting {
		to.Set("type", jsontree.NewString("string"))
		return false
	}
	to.Set("type", jsontree.NewString(cmp.Or(kind, "string")))
	for member := range keywords.children {
		switch {
		case member.name == "items" && kind == "array":
		case member.isExtension(), slices.Contains(valueKeywords, member.name):
			to.Ensure(member.name, *member.Node)
		case member.name == "description" && depth == 0 && to.Get(member.name) == nil:
			to.Set(member.name, *member.Node)
		case member.name == "nullable", slices.Contains(annotations, member.name):
			to.Ensure("x-"+member.name, *member.Node)
		default:
			complete = false
		}
	}
	if kind == "array" {
		items := jsontree.NewObject()
		complete = d.copyKeywords(&items, keywords.get("items"), depth+1) && complete
		to.Set("items", items)
	}
	return complete
}

// keywordsOf joins the keywords of a schema with those behind its reference, or behind its allOf of one schema.
// It reports false if two of them assert different things under one keyword.
func (d downgrade) keywordsOf(schema *value) (keywords *value, agree bool) {
	keywords, agree = &value{Node: new(jsontree.NewObject())}, true
	for depth := 0; schema != nil; depth++ {
		var next *value
		for member := range d.inlined(schema).children {
			earlier := keywords.get(member.name)
			switch {
			case member.name == "allOf" && member.Len() == 1 && depth < maxNesting:
				next = d.child(member, "0")
			case earlier == nil:
				keywords.Set(member.name, *member.Node)
			case !member.isExtension() && !slices.Contains(annotations, member.name):
				agree = agree && sameJSON(earlier, member)
			}
		}
		schema = next
	}
	return keywords, agree
}

// addCollectionFormat restates the style of a parameter, or of the encoding of a form's field.
func (d downgrade) addCollectionFormat(parameter *jsontree.Node, from *value, inQueryOrForm bool) {
	style := "simple"
	if inQueryOrForm {
		style = "form"
	}
	style = cmp.Or(from.get("style").text(), style)
	explodes := from.get("explode").isTrue() || from.get("explode") == nil && style == "form"
	switch format := keyOf(delimiterStyles, style); {
	case format == "" && style != "simple":
		name := addExtension(parameter, from.get("style"), *from.get("style").Node)
		d.lose(from.get("style"), "Swagger 2.0 has no style %q; it is kept as %q", style, name)
	case parameter.Get("type").Text() != "array" || style == "simple": // a header's or a path's default is the same
	case explodes:
		parameter.Set("collectionFormat", jsontree.NewString("multi"))
	default:
		parameter.Set("collectionFormat", jsontree.NewString(format))
	}
}
