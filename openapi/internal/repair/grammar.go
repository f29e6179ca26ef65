package repair

import (
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// Grammar holds the shapes of one release of OpenAPI. This file defines the shapes that all releases share.
type Grammar struct {
	Root, PathItem, Parameter, RequestBody, Response, MediaType, Example, Schema, SecurityScheme *Shape

	schemas *Shape
}

var grammars = map[index.Release]func() *Grammar{
	index.V20: sync.OnceValue(newSwagger2),
	index.V30: sync.OnceValue(newOpenAPI3),
	index.V31: sync.OnceValue(newOpenAPI3),
	index.V32: sync.OnceValue(newOpenAPI32),
}

var (
	anything = &Shape{Role: FreeForm}
	piece    = &Shape{Role: Piece}
	str      = &Shape{kind: jsontree.String}
	boolean  = &Shape{kind: jsontree.Bool}
	strs     = arrayOf(str)
)

func emptyObject() jsontree.Node { return jsontree.NewObject() }

// literal reads constant JSON.
func literal(text string) jsontree.Node { return new(jsontree.Parser).Parse([]byte(text)) }

func externalDocsShape() *Shape {
	return object("externalDocs", fields{"description": str, "url": str.then(checkURL)}).with("url")
}

func kindShape() *Shape {
	return object("group-version-kind", fields{"group": str, "version": str, "kind": str}, "version", "kind")
}

// valueConstraints are the keywords that schemas share with Swagger 2.0's parameters and headers.
func valueConstraints() fields {
	number := &Shape{kind: jsontree.Number, after: checkNumber}
	count := number.then(checkCount)
	return fields{
		"format":           str,
		"default":          anything,
		"enum":             arrayOf(anything).then(dropEmptyEnum),
		"pattern":          str.then(checkPattern),
		"maximum":          number,
		"minimum":          number,
		"exclusiveMaximum": boolean,
		"exclusiveMinimum": boolean,
		"multipleOf":       number.then(checkPositive),
		"uniqueItems":      boolean,
		"maxLength":        count,
		"minLength":        count,
		"maxItems":         count,
		"minItems":         count,
	}
}

func (g *Grammar) defineSchema(section string) {
	schema := &Shape{
		Noun:       "schema",
		Role:       Schema,
		Code:       diag.InvalidSchema,
		kind:       jsontree.Object,
		extensible: true,
		Section:    section,
		before:     prepareSchema,
		after:      finishSchema,
		standIn:    emptyObject,
	}
	constraints, schemas := valueConstraints(), arrayOf(schema).then(dropIfEmpty)
	schema.fields = constraints.and(fields{
		"$ref":                 {},
		"type":                 {}, // judged by the schema's rules
		"title":                str,
		"description":          str,
		"example":              anything,
		"readOnly":             boolean,
		"externalDocs":         externalDocsShape(),
		"properties":           mapOf(schema),
		"required":             strs.first(refuseBooleanRequired).then(dropRepeats),
		"additionalProperties": &Shape{Via: schema, before: visitBooleanOrSchema},
		"items":                schema,
		"allOf":                schemas,
		"maxProperties":        constraints["maxItems"],
		"minProperties":        constraints["minItems"],
		"xml": object(
			"xml",
			fields{"name": str, "namespace": str, "prefix": str, "attribute": boolean, "wrapped": boolean},
		),

		index.KindExtension:                    arrayOf(kindShape()),
		"x-nullable":                           boolean,
		"x-kubernetes-int-or-string":           boolean,
		"x-kubernetes-embedded-resource":       boolean,
		"x-kubernetes-preserve-unknown-fields": boolean,
		"x-kubernetes-list-type":               oneOf("atomic", "set", "map"),
		"x-kubernetes-list-map-keys":           strs.then(dropIfEmpty),
		"x-kubernetes-map-type":                oneOf("atomic", "granular"),
		"x-kubernetes-patch-merge-key":         str,
		"x-kubernetes-patch-strategy": oneOf(
			"merge",
			"replace",
			"retainKeys",
			"merge,retainKeys",
			"retainKeys,merge",
		),
	})
	for name, field := range (fields{
		"anyOf": schemas, "oneOf": {Via: schemas, before: visitOneOf}, "not": {Via: schema, before: visitNot},
		"nullable": boolean, "writeOnly": boolean, "deprecated": boolean,
	}) {
		schema.fields[name] = field.since(index.V30)
	}
	for _, annotation := range []string{
		"$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "$comment", "$vocabulary", "definitions", "examples",
		"contentMediaType", "contentEncoding", "contentSchema",
	} {
		schema.fields[annotation] = anything.since(index.V31)
	}
	for _, assertion := range []string{
		"$dynamicRef", "prefixItems", "contains", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties",
		"if", "then", "else", "patternProperties", "propertyNames", "dependentSchemas", "dependentRequired",
	} {
		schema.fields[assertion] = anything.since(index.V31).first(leaveUnapplied)
	}
	g.Schema, g.schemas = schema, schemas
}

// definePaths defines operations and path items. Its arguments are the fields that only this version has.
func (g *Grammar) definePaths(operationFields, itemFields fields) {
	parameters := arrayOf(g.Parameter).then(dropRepeatedParameters).reportedAs(diag.InvalidParameter).repeated()
	responses := &Shape{
		Noun:       "responses",
		Code:       diag.InvalidResponse,
		kind:       jsontree.Object,
		Each:       g.Response,
		extensible: true,
		repeats:    true,
		after:      finishResponses,
	}
	operation := object("operation", operationFields.and(fields{
		"operationId":         str,
		"summary":             str,
		"description":         str,
		"deprecated":          boolean,
		"tags":                strs.as(Set).repeated(),
		"parameters":          parameters,
		"responses":           responses,
		"security":            securityShape(),
		"externalDocs":        externalDocsShape(),
		"x-kubernetes-action": str,
		index.KindExtension:   kindShape().repeated(),
	})).then(finishOperation).reportedAs(diag.InvalidOperation)

	*g.PathItem = *object("path item", itemFields.and(fields{"parameters": parameters})).first(inlinePathItem).reportedAs(diag.InvalidPath)
	for _, method := range []string{"get", "put", "post", "delete", "options", "head", "patch"} {
		g.PathItem.fields[method] = operation
	}
	g.PathItem.fields["trace"] = operation.since(index.V30)
}

func securityShape() *Shape {
	return arrayOf(mapOf(strs.as(Set)).then(checkSecurityRequirement).as(Requirement)).then(dropIfEmptied).
		as(Requirements)
}

// defineRoot defines the document itself. Its argument is the fields that only this version has.
func (g *Grammar) defineRoot(own fields) {
	info := object("info", fields{
		"title": str, "version": str, "description": str, "termsOfService": str, "summary": str.since(index.V31),
		"contact": object("contact", fields{"name": str, "url": str, "email": str}),
		"license": object("license", fields{"name": str, "url": str, "identifier": str.since(index.V31)}).with("name"),
	})
	tag := object("tag", fields{"name": str, "description": str, "externalDocs": externalDocsShape()}).with("name")
	paths := &Shape{Noun: "paths", Code: diag.InvalidPath, kind: jsontree.Object, Each: piece, extensible: true}
	g.Root = object("document", own.and(fields{
		"info": info, "paths": paths, "security": securityShape(), "externalDocs": externalDocsShape(),
		"tags": arrayOf(tag).then(dropRepeatedTags),
	})).reportedAs(diag.InvalidField)
}

var namedSchemas = mapOf(piece).reportedAs(diag.InvalidSchema)
