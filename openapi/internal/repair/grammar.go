package repair

import (
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// grammar is the shapes of one major version. This file has what the two share.
type grammar struct {
	v3       bool
	sections []string // of components

	root, paths, pathItem, parameter, schema, securityScheme *shape
}

var (
	swagger2 = sync.OnceValue(newSwagger2)
	openAPI3 = sync.OnceValue(newOpenAPI3)
)

var (
	anything = &shape{}
	str      = &shape{kind: jsontree.String}
	boolean  = &shape{kind: jsontree.Bool}
	strs     = arrayOf(str)

	combinators = []string{"allOf", "anyOf", "oneOf", "not"}
	httpMethods = map[string]string{
		"get": "GET", "put": "PUT", "post": "POST", "delete": "DELETE",
		"options": "OPTIONS", "head": "HEAD", "patch": "PATCH", "trace": "TRACE",
	}
)

func emptyObject() jsontree.Node { return jsontree.NewObject() }

func externalDocsShape() *shape {
	return object("externalDocs", fields{"description": str, "url": str.then(checkURL)}, "url")
}

func kindShape() *shape {
	return object("group-version-kind", fields{"group": str, "version": str, "kind": str}, "version", "kind")
}

// valueConstraints are the keywords that schemas share with Swagger 2.0's parameters and headers.
func valueConstraints() fields {
	number := &shape{kind: jsontree.Number, after: checkNumber}
	count := number.then(checkCount)
	return fields{
		"format": str, "default": anything, "enum": arrayOf(anything).then(dropIfEmpty), "pattern": str.then(checkPattern),
		"maximum": number, "minimum": number, "exclusiveMaximum": boolean, "exclusiveMinimum": boolean,
		"multipleOf": number.then(checkPositive), "uniqueItems": boolean,
		"maxLength": count, "minLength": count, "maxItems": count, "minItems": count,
	}
}

func (g *grammar) defineSchema(section string) {
	schema := &shape{
		noun: "schema", code: diag.InvalidSchema, kind: jsontree.Object, extensible: true, section: section,
		before: prepareSchema, after: finishSchema, standIn: emptyObject,
	}
	constraints, schemas := valueConstraints(), arrayOf(schema).then(dropIfEmpty)
	schema.fields = constraints.and(fields{
		"$ref": anything, "type": anything, // judged by the schema's rules
		"title": str, "description": str, "example": anything, "readOnly": boolean, "externalDocs": externalDocsShape(),
		"properties": mapOf(schema), "required": strs.first(refuseBooleanRequired).then(dropRepeats),
		"additionalProperties": anything.first(visitBooleanOrSchema), "items": schema, "allOf": schemas,
		"maxProperties": constraints["maxItems"], "minProperties": constraints["minItems"],
		"xml": object("xml", fields{"name": str, "namespace": str, "prefix": str, "attribute": boolean, "wrapped": boolean}),

		kindExtension:                          arrayOf(kindShape()),
		"x-nullable":                           boolean,
		"x-kubernetes-int-or-string":           boolean,
		"x-kubernetes-embedded-resource":       boolean,
		"x-kubernetes-preserve-unknown-fields": boolean,
		"x-kubernetes-list-type":               oneOf("atomic", "set", "map"),
		"x-kubernetes-list-map-keys":           strs.then(dropIfEmpty),
		"x-kubernetes-map-type":                oneOf("atomic", "granular"),
		"x-kubernetes-patch-merge-key":         str,
		"x-kubernetes-patch-strategy":          oneOf("merge", "replace", "retainKeys", "merge,retainKeys", "retainKeys,merge"),
	})
	for name, field := range (fields{
		"anyOf": schemas, "oneOf": schemas, "not": schema.withoutStandIn(), "nullable": boolean, "writeOnly": boolean, "deprecated": boolean,
	}) {
		if !g.v3 {
			field = field.fromElsewhere()
		} else if name != "nullable" { // which converts to x-nullable
			field = field.newInV3()
		}
		schema.fields[name] = field
	}
	for _, name := range []string{
		"$schema", "$id", "$anchor", "$dynamicRef", "$dynamicAnchor", "$defs", "$comment", "$vocabulary", "definitions", "examples",
		"prefixItems", "contains", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties", "if", "then", "else",
		"patternProperties", "propertyNames", "dependentSchemas", "dependentRequired", "contentMediaType", "contentEncoding", "contentSchema",
	} {
		schema.fields[name] = anything.fromElsewhere()
	}
	g.schema = schema
}

// withoutStandIn is for "not", where a stand-in that accepts anything would refuse everything.
func (s *shape) withoutStandIn() *shape {
	return anything.first(func(w *walker, n *jsontree.Node) bool {
		faults := w.faultCount
		return w.visit(n, s) && w.faultCount == faults
	})
}

// definePaths takes the fields that operations and path items have in this version only.
func (g *grammar) definePaths(response *shape, operationFields, itemFields fields) {
	parameters := arrayOf(g.parameter).then(dropRepeatedParameters).reportedAs(diag.InvalidParameter).repeated()
	g.parameter.repeats, g.parameter.gist, parameters.gist = true, parameterGist, parameterListGist
	responses := &shape{
		noun: "responses", code: diag.InvalidResponse, kind: jsontree.Object, each: response, extensible: true, repeats: true,
		after: finishResponses,
	}
	operation := object("operation", operationFields.and(fields{
		"operationId": str, "summary": str, "description": str, "deprecated": boolean, "tags": strs.repeated(),
		"parameters": parameters, "responses": responses, "security": securityShape(), "externalDocs": externalDocsShape(),
		"x-kubernetes-action": str, kindExtension: kindShape().repeated(),
	})).then(finishOperation).reportedAs(diag.InvalidOperation)

	*g.pathItem = *object("path item", itemFields.and(fields{"parameters": parameters})).first(inlinePathItem).reportedAs(diag.InvalidPath)
	for method := range httpMethods {
		g.pathItem.fields[method] = operation
	}
	if g.pathItem.fields["trace"] = operation.newInV3(); !g.v3 {
		g.pathItem.fields["trace"] = operation.fromElsewhere()
	}
	g.paths = &shape{noun: "paths", code: diag.InvalidPath, kind: jsontree.Object, each: anything.first(visitPath), extensible: true}
}

func securityShape() *shape {
	return arrayOf(mapOf(strs).then(checkSecurityRequirement)).then(dropIfEmptied)
}

// defineRoot takes the fields that the document has in this version only.
func (g *grammar) defineRoot(own fields) {
	info := object("info", fields{
		"title": str, "version": str, "description": str, "termsOfService": str, "summary": str.fromElsewhere(),
		"contact": object("contact", fields{"name": str, "url": str, "email": str}),
		"license": object("license", fields{"name": str, "url": str, "identifier": str.fromElsewhere()}, "name"),
	})
	tag := object("tag", fields{"name": str, "description": str, "externalDocs": externalDocsShape()}, "name")
	g.root = object("document", own.and(fields{
		"info": info, "paths": g.paths, "security": securityShape(), "externalDocs": externalDocsShape(),
		"tags": arrayOf(tag).then(dropRepeatedTags),
	})).reportedAs(diag.InvalidField)
}

func (g *grammar) namedSchemas() *shape {
	return mapOf(anything.first(visitNamedSchema)).reportedAs(diag.InvalidSchema)
}
