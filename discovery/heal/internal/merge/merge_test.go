package merge_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery/heal/internal/merge"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func withSchemas(schemas string) merge.Part {
	return merge.Part{JSON: fmt.Appendf(nil, `{"components": {"schemas": {%s}}}`, schemas)}
}

func section(name string, parts ...merge.Part) string {
	merged, _ := merge.ToV2(parts, diag.Limits{})
	root := new(jsontree.Parser).Shallow(merged)
	return string(root.Get(name).Raw)
}

func TestASchemaIsNoStricterForKubectlThanInV3(t *testing.T) {
	const kinds = `"x-kubernetes-group-version-kind": [{"group": "g", "kind": "A", "version": "v1"}]`
	const open = `"x-kubernetes-preserve-unknown-fields": true`
	for _, tc := range [][2]string{
		{`"allOf": [{"$ref": "#/components/schemas/A"}], "default": {}, "description": "d"`, `"$ref": "#/definitions/A", "description": "d"`},
		{`"oneOf": [{"type": "string"}, {"type": "number"}]`, `"type": "string"`},
		{`"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true`, `"x-kubernetes-int-or-string": true`},
		{`"type": "object", "required": ["a", "b"], "properties": {"a": {"type": "array", "items": {}, "nullable": true}, "b": {"type": "string", "not": {}}}`,
			`"type": "object", "required": ["b"], "properties": {"a": {}, "b": {"type": "string"}}`},
		{`"type": "object", "required": ["a"], "additionalProperties": {"type": "string", "nullable": true}`, `"type": "object", "additionalProperties": {}`},
		{`"type": "object", "properties": {"a": {}}, ` + open, open},
		{`"type": "array", "items": {}, ` + open, open},
		{`"type": "object", "required": ["a"], "properties": {"a": {}}, ` + open + `, ` + kinds, `"type": "object", "required": ["a"], ` + open + `, ` + kinds},
		{`"properties": {"default": {"type": "string"}, "nullable": {"type": "boolean"}}`, `"properties": {"default": {"type": "string"}, "nullable": {"type": "boolean"}}`},
	} {
		assert.JSONEq(t, `{"A": {`+tc[1]+`}}`, section("definitions", withSchemas(`"A": {`+tc[0]+`}`)))
	}
}

func TestSchemasOfOneNameAreSharedOnlyIfTheyAgree(t *testing.T) {
	document := func(group, size string) merge.Part {
		return withSchemas(fmt.Sprintf(`"Options": {"x-kubernetes-group-version-kind": [{"group":""}, {"group":%q}]},
			"Box": {"items": {"$ref": "#/components/schemas/Size"}}, "Size": {"type": %q}`, group, size))
	}
	assert.JSONEq(
		t,
		`{"Options": {"x-kubernetes-group-version-kind": [{"group": ""}, {"group": "a"}, {"group": "b"}, {"group": "c"}]},
		"Box": {"items": {"$ref": "#/definitions/Size"}}, "Size": {"type": "integer"},
		"Box_v2": {"items": {"$ref": "#/definitions/Size_v2"}}, "Size_v2": {"type": "string"}}`,
		section("definitions", document("a", "integer"), document("b", "integer"), document("c", "string")),
	)
}

func TestOperationsAreConvertedAndStayWithTheirOwner(t *testing.T) {
	addOn := merge.Part{
		Root: "/apis/a/v1",
		JSON: []byte(`{"paths": {"/apis/apps/v1/deployments": {}, "/apis/a/v1/boxes": {
		"parameters": [{"$ref": "#/components/parameters/tags"}, {"name": "session", "in": "cookie"}],
		"patch": {"operationId": "patchBox", "x-kubernetes-action": "patch",
			"parameters": [{"name": "dryRun", "in": "query", "schema": {"type": "string", "uniqueItems": true}}],
			"requestBody": {"required": true, "content": {"application/merge-patch+json": {"schema": {"$ref": "#/components/schemas/Patch"}}}},
			"responses": {"200": {"description": "OK", "headers": {"ETag": {"schema": {"type": "string"}}}, "content": {"text/plain": {"schema": {"type": "string"}}, "application/json": {"schema": {"type": "object"}}}},
				"4XX": {"description": "Refused"}}}}},
		"security": [{"Token": []}],
		"components": {"securitySchemes": {"Token": {"type": "http", "scheme": "basic"}}, "parameters": {"tags": {"name": "tags", "in": "query", "schema": {"type": "array", "items": {"type": "object"}}}}}}`),
	}
	assert.JSONEq(t, `{"/apis/a/v1/boxes": {
		"parameters": [{"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}, "collectionFormat": "multi",
			"x-schema": {"type": "array", "items": {"type": "object"}}}],
		"patch": {"operationId": "patchBox", "x-kubernetes-action": "patch",
			"parameters": [{"name": "body", "in": "body", "required": true, "schema": {"$ref": "#/definitions/Patch"}}, {"name": "dryRun", "in": "query", "type": "string", "uniqueItems": true}],
			"consumes": ["application/merge-patch+json"], "produces": ["text/plain", "application/json"], "security": [{"Token": []}],
			"responses": {"200": {"description": "OK", "schema": {"type": "object"}, "headers": {"ETag": {"type": "string"}}},
				"x-4XX": {"description": "Refused"}}}}}`, section("paths", addOn, addOn))
	assert.JSONEq(t, `{"Token": {"type": "basic"}}`, section("securityDefinitions", addOn))

	_, losses := merge.ToV2([]merge.Part{addOn}, diag.Limits{})
	for _, lost := range []string{"session", "simple types", "text/plain", "4XX"} {
		assert.Contains(t, fmt.Sprint([]diag.Warning(losses)), lost)
	}
	assert.Len(t, losses.Only(diag.NotConvertible), 4)
}
