package openapi_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/roundtrip"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/kin"
)

var seededDocuments = flag.Int("seeded-documents", 60, "the number of seeded documents to convert")

func TestSeededDocumentsSurviveARoundTrip(t *testing.T) {
	t.Parallel()
	facts, kept := 0, 0
	for seed := range testkit.Cases(*seededDocuments) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			writer := author{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), isV2: seed%2 == 0}
			data, err := json.Marshal(writer.document())
			require.NoError(t, err)
			doc := parse(t, data)
			require.Empty(t, doc.Check(), "the document is meant to be valid")
			outcome := roundtrip.Check(t, doc)
			assert.Empty(t, outcome.Warnings.Without(diag.NotConvertible))
			facts, kept = facts+outcome.Facts, kept+outcome.Kept
			requireStableRepair(t, outcome.Converted)
			assertStrictLoadersAccept(t, outcome.Converted)
		})
	}
	assert.Greater(t, kept, facts*2/3, "a warning about everything would pass the round trip too")
}

// converted returns what `repair --to` prints for the other version, and its warnings.
func converted(t *testing.T, document string) (string, diag.Warnings) {
	t.Helper()
	outcome := roundtrip.Check(t, parse(t, []byte(document)))
	output, _ := outcome.Converted.Repair()
	return string(output), outcome.Warnings
}

func v3With(operation, components string) string {
	return fmt.Sprintf(`{"openapi":"3.0.3","paths":{"/a":{"post":{"operationId":"a",%s}}},
		"components":{"schemas":{"A":{"type":"string"}%s}}}`, operation, components)
}

func v2With(operation string) string {
	return fmt.Sprintf(`{"swagger":"2.0","paths":{"/a":{"post":{"operationId":"a",%s}}},
		"definitions":{"A":{"type":"string"}}}`, operation)
}

func TestWhatAConversionWrites(t *testing.T) {
	const (
		ok      = `"responses":{"200":{"description":""}}`
		a3, a2  = `{"$ref":"#/components/schemas/A"}`, `{"$ref":"#/definitions/A"}`
		strings = `"type":"array","items":{"type":"string"}`
	)
	content := func(media string) string { return `"responses":{"200":{"description":"","content":{` + media + `}}}` }
	query := func(fields string) string { return ok + `,"parameters":[{"name":"q","in":"query",` + fields + `}]` }
	for name, c := range map[string]struct{ document, want, warning string }{
		"oneOf":                {v3With(ok, `,"B":{"oneOf":[`+a3+`]}`), `"x-oneOf":[` + a2, `"oneOf"`},
		"additionalProperties": {v3With(ok, `,"B":{"additionalProperties":`+a3+`}`), `"additionalProperties":` + a2, ""},
		"an extension":         {v3With(ok+`,"x-like":`+a3, ""), `"x-like":` + a2, ""},
		"nothing behind it":    {v3With(ok+`,"x-like":{"$ref":"a.json"}`, ""), `"x-like":{"x-ref":"a.json"}`, "a.json"},
		"a schema named enum":  {v3With(ok, `,"enum":{"x-like":{"$ref":"a.json"}}`), `"x-like":{"x-ref":"a.json"}`, "a.json"},
		"data":                 {v3With(ok, `,"B":{"default":{"$ref":"a.json"}}`), `"default":{"$ref":"a.json"}`, ""},
		"JSON and YAML": {
			v3With(content(`"application/json":{"schema":`+a3+`},"application/yaml":{"schema":`+a3+`}`), ""),
			`"produces":["application/json","application/yaml"]`, "",
		},
		"two schemas": {
			v3With(content(`"text/csv":{"schema":{}},"application/json":{"schema":`+a3+`}`), ""),
			`"schema":` + a2, "text/csv",
		},
		"only a range":       {v3With(`"responses":{"2XX":{"description":"x"}}`, ""), `"default":{"description":"x"}`, "2XX"},
		"a repeated query":   {v3With(query(`"schema":{`+strings+`}`), ""), `"collectionFormat":"multi"`, ""},
		"a query of a type":  {v3With(query(`"schema":{"allOf":[`+a3+`],"default":"a"}`), ""), `"type":"string","default":"a"`, ""},
		"a query of objects": {v3With(query(`"schema":{"type":"object"}`), ""), `"x-schema":{"type":"object"}`, "simple types"},
		"commas":             {v2With(query(strings)), `"style":"form","explode":false`, ""},
		"tabs":               {v2With(query(strings + `,"collectionFormat":"tsv"`)), `"x-collectionFormat":"tsv"`, "tsv"},
		"no schema":          {v2With(ok + `,"produces":["image/png"]`), `"content":{"image/png":{}}`, ""},
		"a file": {
			v2With(ok + `,"parameters":[{"name":"f","in":"formData","type":"file"}]`),
			`"multipart/form-data":{"schema":{"type":"object","properties":{"f":{"type":"string","format":"binary"}}}}`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			output, warnings := converted(t, c.document)
			assert.Contains(t, output, c.want)
			if c.warning == "" {
				assert.Empty(t, warnings)
			} else if assert.Len(t, warnings, 1) {
				assert.Contains(t, warnings[0].Message, c.warning)
				assert.NotEmpty(t, warnings[0].Subject)
			}
		})
	}
}

func TestAConversionThatWouldGrowWithoutBoundIsRefused(t *testing.T) {
	mediaTypes := make([]string, 1000)
	for i := range mediaTypes {
		mediaTypes[i] = fmt.Sprintf(`"text/t%d"`, i)
	}
	document := v2With(`"produces":[` + strings.Join(mediaTypes, ",") + `],
		"responses":{"200":{"description":"","schema":{"description":"` + strings.Repeat("a", 1000) + `"}}}`)
	_, _, err := kin.ToV3(parse(t, []byte(document), openapi.WithLimits(diag.Limits{Expansion: 100_000})))
	require.ErrorAs(t, err, new(*diag.LimitError))
}

func TestManyLossesAreNoFault(t *testing.T) {
	document := v3With(`"responses":{"200":{"description":""}}`, `,"B":{"not":{},"oneOf":[{}],"anyOf":[{}]}`)
	_, warnings, err := kin.ToV2(parse(t, []byte(document), openapi.WithLimits(diag.Limits{Warnings: 1})))
	require.NoError(t, err)
	require.Len(t, warnings.Only(diag.NotConvertible), 2)
	assert.Contains(t, warnings[1].Message, "further warnings")
}

func TestARepairWritesNoRepeatAndNoUnfitDefault(t *testing.T) {
	for _, c := range []struct {
		keywords, want string
		warnings       int
	}{
		{`"type":"string","enum":["Cluster","Cluster","Local"]`, `"enum":["Cluster","Local"]`, 1},
		{`"type":"number","enum":[1,1.0,9007199254740992,9007199254740993]`, `[1,9007199254740992,9007199254740993]`, 1},
		{`"type":"string","enum":["a"],"default":""`, `"x-default":""`, 0},
		{`"type":"string","enum":["a"],"default":"b"`, `"x-default":"b"`, 1},
		{`"type":"string","enum":["a"],"default":"a"`, `"default":"a"`, 0},
	} {
		for _, layout := range []string{
			`{"openapi":"3.0.3","components":{"schemas":{"A":{%s}}}}`,
			`{"swagger":"2.0","definitions":{"A":{"additionalProperties":{%s}}}}`,
			`{"swagger":"2.0","parameters":{"A":{"name":"a","in":"query",%s}}}`,
			`{"swagger":"2.0","parameters":{"A":{"name":"a","in":"query","type":"array","items":{%s}}}}`,
			`{"swagger":"2.0","responses":{"A":{"description":"","headers":{"a":{%s}}}}}`,
		} {
			doc := parse(t, fmt.Appendf(nil, layout, c.keywords))
			repaired, warnings := doc.Repair()
			assert.Contains(t, string(repaired), c.want)
			assert.Len(t, warnings, c.warnings, string(repaired))
			assert.Empty(t, doc.Check(), "a server accepts such a CRD, and Kubernetes' clients read it")
		}
	}
}

func TestARepairKeepsTheReferencesWithinWhatItSetsAside(t *testing.T) {
	doc := parse(t, []byte(`{"openapi":"3.1.0",
		"webhooks":{"a":{"$ref":"#/components/pathItems/A"},"b":{"x-like":{"$ref":"#/components/schemas/a b/$defs/C"}}},
		"components":{"pathItems":{"A":{}},"schemas":{"a b":{"$defs":{"C":{}}}}}}`))
	repaired, _ := doc.Repair()
	assert.Contains(t, string(repaired), `"#/components/x-pathItems/A"`)
	assert.Contains(t, string(repaired), `"#/components/schemas/a_b/x-$defs/C"`)
	requireStableRepair(t, doc)
	roundtrip.Check(t, doc)
}

func TestARequiredNameThatIsNoPropertyStaysRequired(t *testing.T) {
	doc := parse(t, []byte(`{"swagger":"2.0","definitions":{"A":{"properties":{"a":{}}},
		"B":{"required":["a","b","c"],"properties":{"b":{}},"allOf":[{"$ref":"#/definitions/A"}]}}}`))
	repaired, warnings := doc.Repair()
	assert.Contains(t, string(repaired), `"required":["a","b"]`)
	assert.Contains(t, string(repaired), `"allOf":[{"$ref":"#/definitions/A"},{"required":["c"]}]`)
	assert.Len(t, warnings.Only(diag.NotConvertible), 1)
	requireStableRepair(t, doc)
}
