package repair

import (
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func newSwagger2() *Grammar {
	g := &Grammar{PathItem: &Shape{}}
	g.defineSchema("#/definitions/")
	g.Schema.fields["discriminator"] = str

	items := object("items", nil).then(finishSimpleType).as(Items)
	items.fields = valueConstraints().and(fields{"type": str, "items": items, "collectionFormat": oneOf("csv", "ssv", "tsv", "pipes")})
	header := object("header", items.fields.and(fields{"description": str})).then(finishSimpleType).as(Header)

	g.Parameter = object("parameter", header.fields.and(fields{
		"name": str, "in": str, "required": boolean, "allowEmptyValue": boolean, "schema": g.Schema,
		"collectionFormat": oneOf("csv", "ssv", "tsv", "pipes", "multi"),
	}), "name", "in").then(finishParameterV2).reportedAs(diag.InvalidParameter).in("#/parameters/").as(Parameter)

	g.Response = responseShape(
		"#/responses/",
		fields{"schema": g.Schema.first(prepareResponseSchema), "headers": mapOf(header), "examples": mapOf(anything)},
	)
	mediaTypes, schemes := strs.as(Set).repeated(), arrayOf(oneOf("http", "https", "ws", "wss")).as(Set).repeated()
	g.definePaths(fields{"consumes": mediaTypes, "produces": mediaTypes, "schemes": schemes}, fields{})

	g.SecurityScheme = object("security scheme", fields{
		"type":             oneOf("basic", "apiKey", "oauth2"),
		"description":      str,
		"name":             str,
		"in":               oneOf("query", "header"),
		"flow":             oneOf("implicit", "password", "application", "accessCode"),
		"scopes":           {Role: Scopes, kind: jsontree.Object, Each: str, extensible: true},
		"authorizationUrl": str.then(checkURL),
		"tokenUrl":         str.then(checkURL),
	}, "type").then(finishSecuritySchemeV2).as(SecurityScheme)

	g.defineRoot(fields{
		"swagger": anything, "host": str.then(checkHost), "basePath": str,
		"schemes": schemes, "consumes": mediaTypes, "produces": mediaTypes,
		"definitions": namedSchemas, "parameters": mapOf(g.Parameter), "responses": mapOf(g.Response),
		"securityDefinitions": mapOf(g.SecurityScheme),
	})
	return g
}

func responseShape(section string, own fields) *Shape {
	response := object("response", own.and(fields{"description": str})).reportedAs(diag.InvalidResponse).
		in(section).
		as(Response)
	response.standIn = blankResponse
	return response
}

// prepareResponseSchema lets a response be a file, which no other schema may.
func prepareResponseSchema(w *Walker, n *jsontree.Node) bool {
	return n.Get("type").Text() == "file" || prepareSchema(w, n)
}

func finishParameterV2(w *Walker, n *jsontree.Node) bool {
	if !w.checkLocation(n, "path", "query", "header", "body", "formData") {
		return false
	}
	in := n.Get("in").Text()
	if in == "body" {
		w.keepOnly(n, "a body parameter", "name", "in", "description", "required", "schema")
		if n.Get("schema") == nil {
			w.Repaired("the body parameter has no schema, so it accepts anything")
			n.Set("schema", emptyObject())
		}
		return true
	}
	if schema := n.Get("schema"); schema != nil {
		w.Repaired("only a body parameter can have a schema; its type is kept")
		schemaType := w.parser.Unfold(schema).Get("type")
		schema.Drop()
		if schemaType != nil {
			n.Ensure("type", *schemaType)
		}
	}
	if in == "path" || in == "header" {
		n.Get("allowEmptyValue").Drop()
		if format := n.Get("collectionFormat"); format.Text() == "multi" {
			w.Skipped(`a %s parameter cannot be "multi"`, in)
			format.Drop()
		}
	}
	return in == "formData" && n.Get("type").Text() == "file" || finishSimpleType(w, n)
}

// finishSimpleType repairs the type of a parameter, a header or their items, which can only be sent as text.
func finishSimpleType(w *Walker, n *jsontree.Node) bool {
	written := n.Get("type").Text()
	name := typeNamed(written)
	if !slices.Contains([]string{"string", "number", "integer", "boolean", "array"}, name) {
		name = "string"
	}
	if name != written {
		w.Repaired("%q is not a type that can be sent here; it is read as %s", written, name)
		n.Set("type", jsontree.NewString(name))
	}
	if name == "array" && n.Get("items") == nil {
		w.Repaired("the array has no items; they are read as strings")
		n.Set("items", literal(`{"type":"string"}`))
	}
	return true
}

func finishSecuritySchemeV2(w *Walker, n *jsontree.Node) bool {
	var needs []string
	switch n.Get("type").Text() {
	case "apiKey":
		needs = []string{"name", "in"}
	case "oauth2":
		n.Ensure("scopes", emptyObject())
		needs = append([]string{"flow", "scopes"}, flowURLs[n.Get("flow").Text()]...)
	}
	w.keepOnly(n, "this kind of security scheme", append(needs, "type", "description")...)
	return w.requireFields(n, "security scheme", needs...)
}
