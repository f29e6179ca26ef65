package openapi_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi/kin"
)

func TestAValidDocumentIsNotBlamed(t *testing.T) {
	for name, losses := range map[string][]string{
		"valid-2.0.yaml": {`"x-audit"`},
		"valid-3.1.yaml": {`"suffix"`, `"unused"`, "empty URL", "deepObject", "without a value", "64 bits", "writeOnly", `empty "name"`, `"$anchor"`},
		"valid-3.2.yaml": {`"query"`, `"additionalOperations"`, "whole query string", `"itemSchema"`, `style "cookie"`},
	} {
		doc := fixture(t, "documents/"+name)
		assert.Empty(t, doc.Check(), name)
		_, warnings := doc.Repair()
		assert.Empty(t, warnings.Without(diag.NotConvertible), name)
		for _, loss := range losses {
			assert.Contains(t, fmt.Sprint([]diag.Warning(warnings)), loss, name)
		}
	}
}

func TestAFileResponseStaysOne(t *testing.T) {
	doc := fixture(t, "documents/valid-2.0.yaml")
	repaired, _ := doc.Repair()
	assert.Contains(t, string(repaired), `"schema":{"type":"file"}`)
	assert.Equal(t, "binary", doc.Operations()[0].Details().Responses[0].Schema.Format)
}

func TestOpenAPI32IsRead(t *testing.T) {
	doc := fixture(t, "documents/valid-3.2.yaml")
	watch := doc.Operations()[0].Details()
	assert.Equal(t, "querystring", watch.Parameters[2].In)
	assert.Equal(t, "Box", watch.Responses[0].Schema.Items.Target().Name)
	assert.Equal(t, "COPY", doc.Operations()[2].Method)
	assert.Equal(t, "name", doc.Operations()[2].Details().Parameters[0].Name)
}

func TestARepairNeverNarrowsASchema(t *testing.T) {
	const others = `"Has":{"contains":{"const":1}},"ViaHas":{"properties":{"a":{"$ref":"#/components/schemas/Has"}},"required":["a"]},` +
		`"Ring":{"properties":{"next":{"$ref":"#/components/schemas/Ring"}},"required":["next"]},"Any":{}`
	for _, c := range []struct{ version, schema, accepts, refuses string }{
		{"3.1.0", `{"not":{"contains":{"const":1}}}`, `[2]`, ""},
		{"3.1.0", `{"not":{"if":{"type":"string"},"then":false}}`, `"a"`, ""},
		{"3.1.0", `{"not":{"$ref":"#/components/schemas/Has"}}`, `[2]`, ""},
		{"3.1.0", `{"not":{"$ref":"#/components/schemas/ViaHas"}}`, `{"a":[2]}`, ""},
		{"3.1.0", `{"not":{"not":{"not":{"propertyNames":{"maxLength":1}}}}}`, `{"long":1}`, ""},
		{"3.1.0", `{"not":{"enum":[]}}`, `1`, ""},
		{"3.1.0", `{"not":{"type":"string","$comment":"x","vendor":1}}`, `1`, `"a"`},
		{"3.1.0", `{"not":{"type":"string","allOf":[{"$ref":"#/components/schemas/Ring"}]}}`, `1`, `"a"`},
		{"3.1.0", `{"oneOf":[{"type":"array","contains":{"const":1}},{"type":"array","maxItems":1}]}`, `[2]`, `1`},
		{"3.1.0", `{"anyOf":[{"type":"array"}],"oneOf":[{"$ref":"#/components/schemas/Has"},{"maxItems":1}]}`, `[2]`, `1`},
		{"3.1.0", `{"oneOf":[{"type":"integer"},{"minimum":2}]}`, `1`, `3`},
		{"3.1.0", `{"type":["string","integer","null"]}`, `null`, `true`},
		{"3.1.0", `{"type":"array","prefixItems":[{"type":"string"}],"items":false}`, `["a"]`, `1`},
		{"3.0.3", `{"oneOf":[{"type":"string","pattern":"^(?!a)"},{"type":"string","pattern":"^a"}]}`, `"a"`, `1`},
		{"3.0.3", `{"oneOf":[{"$ref":"#/components/schemas/Gone"},{"type":"string"}]}`, `"a"`, ""},
		{"3.0.3", `{"$ref":"#/components/schemas/Any","type":"string","maxLength":1}`, `12`, ""},
		{"3.1.0", `{"$ref":"#/components/schemas/Any","type":"string"}`, `"a"`, `12`},
		{"3.0.3", `{"properties":["a"],"additionalProperties":false}`, `{"a":1}`, ""},
		{"3.0.3", `{"type":"array","items":[{"type":"string"}]}`, `["a",1]`, `1`},
		{"3.0.3", `{"oneOf":[{"const":1},{"minimum":0}]}`, `2`, `1`},
		{"3.0.3", `{"oneOf":[{"type":["integer","null"]},{"type":"number","exclusiveMinimum":0}]}`, `0`, `1`},
		{"3.0.3", `{"oneOf":[{"type":"int"},{"$ref":"#/definitions/Any"}]}`, `"a"`, `1`},
		{"3.0.3", `{"not":{"type":"array","minItems":"1"}}`, `[]`, `[1]`},
		{"3.0.3", `{"not":{"const":1,"enum":[2]}}`, `1`, ""},
		{"3.0.3", `{"not":{"contains":{"const":1}}}`, `[2]`, ""},
		{"3.0.3", `{"enum":[1e999,1]}`, `2`, ""},
	} {
		t.Run(c.schema, func(t *testing.T) {
			doc := parse(t,
				fmt.Appendf(nil, `{"openapi":%q,"components":{"schemas":{"S":%s,%s}}}`, c.version, c.schema, others))
			loaded, _, err := kin.Load(doc)
			require.NoError(t, err)
			judge := func(text string) error {
				var value any
				require.NoError(t, json.Unmarshal([]byte(text), &value))
				return loaded.Components.Schemas["S"].Value.VisitJSON(value)
			}
			assert.NoError(t, judge(c.accepts))
			if c.refuses != "" {
				assert.Error(t, judge(c.refuses), "what could be kept is kept")
			}
			requireStableRepair(t, doc)
		})
	}
}

func TestAPropertyNamedResponsesIsNoResponse(t *testing.T) {
	v2 := parse(t, []byte(
		`{"swagger":"2.0","definitions":{"A":{"properties":{"responses":{"properties":{"schema":{"type":"file"}}}}}}}`,
	))
	assert.Len(t, v2.Check().Only(diag.InvalidSchema), 1)

	const secret = `{"default":{"key":"a"},"properties":{"key":{"type":"string","writeOnly":true}}}`
	v3 := parse(t, []byte(`{"openapi":"3.0.3","components":{"schemas":{"A":{"properties":{"responses":`+secret+`}}}}}`))
	_, warnings := v3.Repair()
	assert.Empty(t, warnings, "the default fits")
	assertStrictLoadersAccept(t, v3)
}

func TestPathsOfOneShapeAreJoinedWithoutALoss(t *testing.T) {
	doc := parse(t, []byte(`{"openapi":"3.0.3","paths":{
		"/a/{x}":{"servers":[{"url":"/first"}],"get":{}},
		"/a/{y}":{"servers":[{"url":"/second"}],"summary":"Second","x-team":"blue","put":{},"post":{"servers":[{"url":"/own"}]}},
		"/a/{z}":{"delete":{}}}}`))
	loaded, warnings, err := kin.Load(doc)
	require.NoError(t, err)
	joined := loaded.Paths.Value("/a/{x}")
	assert.Empty(t, joined.Servers)
	for method, url := range map[string]string{"GET": "/first", "PUT": "/second", "POST": "/own"} {
		servers := joined.GetOperation(method).Servers
		require.NotNil(t, servers, method)
		assert.Equal(t, url, (*servers)[0].URL)
	}
	assert.Nil(t, joined.Delete.Servers)
	assert.Equal(t, map[string]any{"x-summary": "Second", "x-team": "blue"}, joined.Extensions)
	assert.Len(t, warnings.Only(diag.NotConvertible), 2)
	requireStableRepair(t, doc)
}

func TestAValidReferenceToAnotherFileGetsAWarning(t *testing.T) {
	doc := parse(t, []byte(`{"swagger": "2.0", "info": {"title": "a", "version": "1"}, "paths": {},
		"definitions": {"A": {"$ref": "other.json#/definitions/A"}}}`))
	warnings := doc.Check()
	require.Len(t, warnings, 1)
	assert.Equal(t, diag.ExternalReference, warnings[0].Code)
}
