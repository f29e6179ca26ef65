package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// addParameters gives a path or an operation its parameters. A body parameter, or a form's, become the request body.
func (u upgrade) addParameters(owner *jsontree.Node, list *value) {
	var parameters []jsontree.Node
	var body *value
	var form []*value
	for item := range list.children {
		name, isShared := strings.CutPrefix(item.get("$ref").text(), parametersV2)
		switch in := u.follow(item).get("in").text(); {
		case in == "body":
			body = item
		case in == "formData":
			form = append(form, u.inlined(item))
		case isShared:
			parameters = append(parameters, newReference(parametersV3+name))
		default:
			parameters = append(parameters, u.simpleValue(item))
		}
	}
	setIfAny(owner, "parameters", jsontree.NewArray(parameters...))
	switch {
	case body != nil:
		owner.Set("requestBody", u.requestBodyOrReference(body, u.mediaTypes(list.parent, "consumes")))
	case form != nil:
		owner.Set("requestBody", u.formBody(form, list.parent))
	}
}

// simpleValue converts a parameter or a header, whose keywords go into a schema.
func (u upgrade) simpleValue(from *value) jsontree.Node {
	converted := jsontree.NewObject()
	for member := range from.children {
		if !belongsInSchema(member) && member.name != "collectionFormat" {
			u.carry(&converted, member, append([]string{"allowEmptyValue"}, parameterFields...)...)
		}
	}
	if !addStyle(&converted, from, from.get("in").text() == "query") {
		u.setAsideFormat(&converted, from)
	}
	converted.Set("schema", u.simpleSchema(from))
	return converted
}

func belongsInSchema(member *value) bool {
	return member.name == "items" || member.name == "x-nullable" || slices.Contains(valueKeywords, member.name)
}

// simpleSchema collects the keywords of a parameter, a header or their items.
func (u upgrade) simpleSchema(from *value) jsontree.Node {
	schema := jsontree.NewObject()
	for member := range from.children {
		switch {
		case member.name == "items":
			schema.Set(member.name, u.wholeSchema(member))
		case member.name == "x-nullable" && member.Kind == jsontree.Bool:
			schema.Set("nullable", *member.Node)
		case belongsInSchema(member):
			schema.Set(member.name, *member.Node)
		}
	}
	fileToBinary(&schema)
	return schema
}

// wholeSchema is simpleSchema for items and for a form's field, whose other members have no place but the schema.
func (u upgrade) wholeSchema(from *value, handled ...string) jsontree.Node {
	schema := u.simpleSchema(from)
	for member := range from.children {
		if !belongsInSchema(member) && !slices.Contains(handled, member.name) {
			u.carry(&schema, member, "description")
		}
	}
	return schema
}

// addStyle restates the collectionFormat of a parameter, on that parameter or on the encoding of a form's field.
// It reports false if OpenAPI 3.0 has no such style.
func addStyle(to *jsontree.Node, from *value, inQueryOrForm bool) bool {
	switch format := cmp.Or(from.get("collectionFormat").text(), "csv"); {
	case from.get("type").text() != "array": // the format has no effect
	case inQueryOrForm && format == "multi", !inQueryOrForm && format == "csv": // the defaults of OpenAPI 3.0
	case inQueryOrForm && delimiterStyles[format] != "":
		to.Set("style", jsontree.NewString(delimiterStyles[format]))
		to.Set("explode", jsontree.NewBool(false))
	default:
		return false
	}
	return true
}

func (u upgrade) setAsideFormat(to *jsontree.Node, parameter *value) {
	format := parameter.get("collectionFormat")
	name := addExtension(to, format, *format.Node)
	u.lose(format, "OpenAPI 3.0 has no style for the collectionFormat %q here; it is kept as %q", format.text(), name)
}

func (u upgrade) formBody(fields []*value, operation *value) jsontree.Node {
	properties, encodings := jsontree.NewObject(), jsontree.NewObject()
	var required []string
	hasFile := false
	for _, field := range fields {
		name, encoding := field.get("name").text(), jsontree.NewObject()
		schema := u.wholeSchema(field, "name", "in", "required", "collectionFormat")
		if !addStyle(&encoding, field, true) { // swagger-parser allows no extension on an encoding
			u.setAsideFormat(&schema, field)
		}
		properties.Children = append(properties.Children, schema.Named(name))
		setIfAny(&encodings, name, encoding)
		if field.get("required").isTrue() {
			required = append(required, name)
		}
		hasFile = hasFile || field.get("type").text() == "file"
	}
	schema := jsontree.NewObject(newString("type", "object"), properties.Named("properties"))
	setIfAny(&schema, "required", newStrings(required))

	content := u.content(u.formMediaTypes(operation, hasFile), schema)
	for media := range content.All {
		if isForm(string(media.Name)) {
			setIfAny(media, "encoding", encodings)
		}
	}
	body := jsontree.NewObject(content.Named("content"))
	if len(required) > 0 {
		body.Set("required", jsontree.NewBool(true))
	}
	return body
}

// formMediaTypes puts a form first. It adds the media type of one if the operation lists none.
func (u upgrade) formMediaTypes(operation *value, hasFile bool) []string {
	listed, form := u.mediaTypes(operation, "consumes"), mediaURLEncoded
	if i := slices.IndexFunc(listed, isForm); i >= 0 {
		form = listed[i]
	} else if hasFile {
		form = mediaMultipart
	}
	return distinct(append([]string{form}, listed...))
}
