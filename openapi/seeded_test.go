package openapi_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

type object = map[string]any

// author writes a valid document of either version, with a random choice of all that the version allows.
type author struct {
	*rand.Rand
	isV2 bool
}

func (a author) pick(choices ...any) any {
	return choices[a.IntN(len(choices))]
}

// some returns the required members, and about a third of the optional ones.
func (a author) some(required, optional object) object {
	chosen := maps.Clone(required)
	for _, name := range slices.Sorted(maps.Keys(optional)) {
		if a.IntN(3) == 0 {
			chosen[name] = optional[name]
		}
	}
	return chosen
}

// ref refers to a component, by the name of its section in OpenAPI 3.
func (a author) ref(section, name string) object {
	if a.isV2 {
		return object{"$ref": "#/" + strings.Replace(section, "schemas", "definitions", 1) + "/" + name}
	}
	return object{"$ref": "#/components/" + section + "/" + name}
}

func (a author) schemaRef() object {
	return a.ref("schemas", a.pick("Box", "Color", "a~1b", "Form", "Box/properties/size").(string))
}

func (a author) simpleType(depth int) object {
	if depth > 0 && a.IntN(3) == 0 {
		return a.some(
			object{"type": "array", "items": a.simpleType(depth - 1)},
			object{"minItems": 1, "uniqueItems": true},
		)
	}
	return a.pick(
		a.some(object{"type": "string"}, object{"enum": []any{"a", "b", "a"}, "default": a.pick("", "a"), "maxLength": 9}),
		a.some(object{"type": "integer"}, object{"format": "int32", "minimum": 0, "default": a.pick(1, -1)}),
		object{"type": "number", "maximum": 1.5, "exclusiveMaximum": true},
		object{"type": "boolean"},
	).(object)
}

func (a author) schema(depth int) object {
	if depth == 0 {
		return a.pick(a.schemaRef(), a.simpleType(0), object{}, object{"type": "string", "format": "binary"}).(object)
	}
	next := func() object { return a.schema(a.IntN(depth)) }
	optional := object{"description": "Text.", "readOnly": true, "x-like": a.schemaRef(), "x-nullable": true}
	choices := []any{
		object{"type": "array", "items": next()},
		object{"type": "object", "additionalProperties": a.pick(next(), true, false)},
		object{
			"type":       "object",
			"required":   []any{"a"},
			"properties": object{"a": next(), "default": next(), "$ref": next()},
		},
		object{"allOf": []any{a.schemaRef()}},
		object{"allOf": []any{next(), next()}},
	}
	if !a.isV2 {
		delete(optional, "x-nullable")
		optional["nullable"], optional["deprecated"] = true, true
		mapping := object{"box": a.ref("schemas", "Box")["$ref"]}
		choices = append(choices, object{"anyOf": []any{next(), next()}}, object{"not": next()}, object{
			"oneOf":         []any{a.schemaRef(), next()},
			"discriminator": object{"propertyName": "kind", "mapping": mapping},
		})
	}
	return a.some(a.pick(choices...).(object), optional)
}

// value returns a header, or a parameter without its name and location.
func (a author) value(in string) object {
	optional := object{"description": "Text.", "x-like": a.schemaRef()}
	if a.isV2 {
		value := a.simpleType(2)
		if value["type"] == "array" {
			optional["collectionFormat"] = a.pick("csv", "ssv", "tsv", "pipes")
		}
		if value["type"] == "array" && (in == "query" || in == "formData") && a.IntN(2) == 0 {
			optional["collectionFormat"] = "multi"
		}
		return a.some(value, optional)
	}
	if a.IntN(8) == 0 {
		return object{"content": object{"application/json": object{"schema": a.schema(1)}}}
	}
	optional["deprecated"], optional["explode"] = a.pick(true, false), a.pick(true, false)
	switch in {
	case "query":
		optional["style"] = a.pick("form", "spaceDelimited", "pipeDelimited", "deepObject")
	case "path":
		optional["style"] = a.pick("simple", "label", "matrix")
	}
	return a.some(object{"schema": a.pick(a.simpleType(2), a.simpleType(2), a.schema(1))}, optional)
}

func (a author) parameter(in, name string) object {
	parameter := a.value(in)
	parameter["in"], parameter["name"], parameter["required"] = in, name, in == "path" || a.IntN(2) == 0
	return parameter
}

func (a author) mediaTypes() []any {
	return a.pick(
		[]any{"application/json"}, []any{"application/json", "application/yaml"}, []any{"text/plain", "*/*"},
		[]any{"multipart/form-data"}, []any{"application/x-www-form-urlencoded", "multipart/form-data"},
		[]any{"application/x-www-form-urlencoded", "application/json"},
	).([]any)
}

func (a author) content() object {
	content, usual := object{}, a.pick(a.schema(2), a.ref("schemas", "Form"))
	for _, name := range a.mediaTypes() {
		content[name.(string)] = a.pick(
			object{"schema": usual},
			object{"schema": usual},
			object{"schema": a.schema(1)},
			object{},
		)
	}
	return content
}

func (a author) body() object {
	optional := object{"required": true, "description": "Text."}
	if a.isV2 {
		return a.some(object{"in": "body", "name": a.pick("body", "box"), "schema": a.schema(2)}, optional)
	}
	return a.some(object{"content": a.content()}, optional)
}

func (a author) response() object {
	optional := object{"headers": object{"X-Total": a.value("header")}}
	if a.isV2 {
		optional["schema"] = a.pick(a.schema(2), object{"type": "file"})
	} else {
		optional["headers"].(object)["X-Shared"] = a.ref("headers", "Shared")
		optional["content"], optional["links"] = a.content(), object{"next": object{"operationId": "get0"}}
	}
	return a.some(object{"description": "Text."}, optional)
}

func (a author) operation(id string) object {
	parameters := []any{a.parameter("query", "q"), a.parameter("header", "X-Note"), a.ref("parameters", "Shared")}
	parameters = parameters[a.IntN(4):]
	responses := object{"200": a.response(), "404": a.ref("responses", "Shared"), "default": a.response()}
	optional := object{
		"tags": []any{
			"a",
			"b",
			"a",
		},
		"deprecated": true,
		"x-like":     a.pick(a.ref("parameters", "Shared"), a.schemaRef()),
		"security":   a.pick([]any{}, []any{object{"Key": []any{}}, object{"OAuth": []any{"read"}}}),
	}
	first := "201"
	if a.isV2 {
		optional["consumes"], optional["produces"], optional["schemes"] = a.mediaTypes(), a.mediaTypes(), []any{"wss"}
		parameters = append(parameters, a.pick(
			[]any{}, []any{a.body()}, []any{a.ref("parameters", "Body")},
			[]any{a.parameter("formData", "f"), a.ref("parameters", "File")},
		).([]any)...)
	} else {
		first = a.pick("201", "2XX").(string)
		parameters = append(parameters, []any{a.parameter("cookie", "c"), a.ref("parameters", "Cookie")}[a.IntN(3):]...)
		optional["requestBody"] = a.pick(a.body(), a.ref("requestBodies", "Shared"))
		callback := object{"requestBody": a.ref("requestBodies", "Shared"), "responses": object{"200": a.response()}}
		optional["callbacks"] = object{"done": object{"{$request.body#/url}": object{"post": callback}}}
	}
	required := object{
		"operationId": id,
		"parameters":  parameters,
		"responses":   a.some(object{first: a.response()}, responses),
	}
	return a.some(required, optional)
}

func (a author) document() object {
	paths := object{}
	for i := range 2 {
		item := object{"parameters": []any{a.parameter("path", "name")}}
		methods := []string{"trace", "get", "post"}
		if a.isV2 {
			methods[0] = "put"
		}
		for _, method := range methods[a.IntN(2):] {
			item[method] = a.operation(fmt.Sprint(method, i))
		}
		paths[fmt.Sprintf("/boxes%d/{name}", i)] = item
	}
	form := object{"file": object{"type": "string", "format": "binary"}, "list": a.simpleType(1), "any": a.schema(1)}
	schemas := object{
		"Box":   object{"type": "object", "properties": object{"size": a.simpleType(0), "more": a.schema(3)}},
		"Color": a.simpleType(0),
		"a/b":   object{"type": "array", "items": a.schema(2)},
		"Form":  object{"type": "object", "required": []any{"file"}, "properties": form},
	}
	root := object{"info": object{"title": "Boxes", "version": "v1"}, "paths": paths}
	if a.isV2 {
		return a.completeV2(root, schemas)
	}
	return a.completeV3(root, schemas)
}

func (a author) flow() object {
	return object{"tokenUrl": "https://example.com/token", "scopes": object{"read": "Read boxes."}}
}

func (a author) completeV2(root, schemas object) object {
	oauth := a.flow()
	oauth["type"], oauth["flow"] = "oauth2", a.pick("password", "application")
	key := a.pick(object{"type": "basic"}, object{"type": "apiKey", "in": "query", "name": "key"})
	maps.Copy(root, object{
		"swagger": "2.0", "definitions": schemas, "responses": object{"Shared": a.response()},
		"securityDefinitions": object{"Key": key, "OAuth": oauth},
		"parameters": object{
			"Shared": a.parameter("query", "shared"), "Body": a.body(),
			"File": object{"in": "formData", "name": "file", "type": "file"},
		},
	})
	return a.some(root, object{
		"host": "example.com:8443", "basePath": a.pick("/", "/a b/{c}"), "schemes": []any{"http", "https"},
		"consumes": a.mediaTypes(), "produces": a.mediaTypes(),
	})
}

func (a author) completeV3(root, schemas object) object {
	key := a.pick(
		object{"type": "http", "scheme": a.pick("basic", "bearer")},
		object{"type": "apiKey", "in": a.pick("header", "cookie"), "name": "key"},
	)
	oauth := a.pick(
		object{"type": "oauth2", "flows": a.some(object{"password": a.flow()}, object{"clientCredentials": a.flow()})},
		object{"type": "openIdConnect", "openIdConnectUrl": "https://example.com"},
	)
	root["openapi"], root["components"] = "3.0.3", object{
		"schemas": schemas, "responses": object{"Shared": a.response()}, "requestBodies": object{"Shared": a.body()},
		"parameters":      object{"Shared": a.parameter("query", "shared"), "Cookie": a.parameter("cookie", "shared")},
		"headers":         object{"Shared": a.value("header")},
		"securitySchemes": object{"Key": key, "OAuth": oauth},
	}
	url := a.pick("/v1", "v1", "https://example.com/v1", "https://[::1]", "ftp://example.com")
	return a.some(root, object{"servers": []any{object{"url": url}, object{"url": "http://example.com/v1"}}})
}
