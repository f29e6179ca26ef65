package openapi_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/roundtrip"
	"github.com/kubefluent/kubefluent/openapi"
)

func parse(t *testing.T, data []byte, options ...openapi.Option) *openapi.Document {
	t.Helper()
	doc, err := openapi.Parse(data, options...)
	require.NoError(t, err)
	return doc
}

func fixture(t *testing.T, name string) *openapi.Document {
	t.Helper()
	return parse(t, testkit.Read(t, testkit.Path(name)))
}

func faultyDocuments(tb testing.TB) []string {
	tb.Helper()
	paths, err := filepath.Glob(testkit.Path("documents/*.[jy][sa][om][nl]"))
	require.NoError(tb, err)
	require.NotEmpty(tb, paths)
	return paths
}

func TestFaultyDocuments(t *testing.T) {
	for _, path := range faultyDocuments(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			doc := parse(t, testkit.Read(t, path))
			var got strings.Builder
			for _, operation := range doc.Operations() {
				fmt.Fprintln(&got, operation.Method, operation.Path, operation.ID)
			}
			for _, name := range doc.SchemaNames() {
				schema, err := json.Marshal(doc.Schema(name))
				require.NoError(t, err)
				fmt.Fprintf(&got, "%s = %s\n", name, schema)
			}
			for _, w := range doc.Check() {
				assert.NotEmpty(t, w.Remedy)
				fmt.Fprintf(&got, "\n%s, %s, at %q, of %q\n  %s\n", w.Code, w.Action, w.Pointer, w.APIService,
					w.Message)
			}
			testkit.Golden(t, path+".want", got.String())
			requireStableRepair(t, doc)
			assertStrictLoadersAccept(t, doc)
			roundtrip.Check(t, doc)
		})
	}
}

func TestBothVersionsGiveOneModel(t *testing.T) {
	for _, name := range []string{"valid/v2.json", "valid/v3.json"} {
		doc := fixture(t, name)
		list, create := doc.Operations()[0], doc.Operations()[1].Details()
		kind := openapi.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Box"}
		assert.Equal(t, "list", list.Action)
		assert.Equal(t, kind, list.Kind)

		details := list.Details()
		assert.Equal(t, "Lists boxes.", details.Description)
		assert.Equal(t, []string{"namespace", "limit"},
			[]string{details.Parameters[0].Name, details.Parameters[1].Name})
		assert.True(t, details.Parameters[0].Required)
		assert.Equal(t, "500", string(details.Parameters[1].Schema.Default))
		assert.Equal(t, []string{"application/json"}, details.Responses[0].MediaTypes)

		box := doc.SchemaFor(kind)
		assert.Equal(t, "Box", box.Name)
		assert.Same(t, box, details.Responses[0].Schema.Items.Target())
		assert.Same(t, box, create.Body.Schema.Target())
		assert.Same(t, box, box.Properties["inner"].Items.Target(), "true recursion")
		assert.Equal(t, "Lid", box.Properties["lid"].Target().Name)
		assert.Nil(t, doc.Schema("absent").Target())
	}
}

func TestSchemasAreCheckedOnlyWhenAsked(t *testing.T) {
	doc := fixture(t, "documents/broken-schemas.json")
	assert.Empty(t, doc.Warnings())
	assert.NotEmpty(t, doc.Check())
}

func TestRepairKeepsAllThatWasValid(t *testing.T) {
	for _, name := range []string{"valid/v2.json", "valid/v3.json"} {
		repaired, warnings := fixture(t, name).Repair()
		assert.Empty(t, warnings)
		assert.JSONEq(t, string(testkit.Read(t, testkit.Path(name))), string(repaired))
	}
}

func TestWhatIsNoDocumentIsRefusedByName(t *testing.T) {
	for input, want := range map[string]string{
		"":                            "it is empty",
		"# only a comment":            "it is empty",
		"<html>Sign in</html>":        "HTML",
		"```yaml\nswagger: 2\n```":    "Markdown code fence",
		"swagger:\u00a02":             "no-break",
		"[1]":                         "not an object",
		"service unavailable":         "not an object",
		`{"kind":"Status"}`:           `no "swagger" or "openapi"`,
		`{"paths":{"apis/a/v1":{}}}`:  `no "swagger" or "openapi"`,
		`{"swaggerVersion":"1.2"}`:    "Swagger 1",
		`{"swag`:                      "ends in the middle, at offset 6",
		"swagger: '2.0'\tx\n\tpaths:": "line 2: invalid YAML",
	} {
		doc, err := openapi.Parse([]byte(input))
		require.ErrorContains(t, err, want, input)
		assert.Nil(t, doc)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	asJSON := testkit.Read(t, testkit.Path("valid/v2.json"))
	asYAML, err := yaml.JSONToYAML(asJSON)
	require.NoError(t, err)
	want := inventory(t, parse(t, asJSON))
	for _, clean := range [][]byte{asJSON, asYAML, bytes.ReplaceAll(asJSON, []byte("  "), []byte("\t")), append([]byte("# A comment\n---\n"), asYAML...)} {
		for name, saved := range testkit.AsSaved(clean) {
			doc := parse(t, saved)
			assert.Empty(t, doc.Check(), name)
			assert.Equal(t, want, inventory(t, doc), name)
		}
	}
	latin1 := parse(t, bytes.Replace(asJSON, []byte("A box."), []byte("A b\xf6x."), 1))
	assert.Len(t, latin1.Check().Only(diag.InvalidEncoding), 1)
	assert.Equal(t, "A b\ufffdx.", latin1.Schema("Box").Description)
}

func TestParseLeavesItsInputAlone(t *testing.T) {
	for _, path := range faultyDocuments(t) {
		data := testkit.Read(t, path)
		doc := parse(t, data)
		doc.Repair()
		inventory(t, doc)
		assert.Equal(t, testkit.Read(t, path), data)
	}
}

func FuzzParse(f *testing.F) {
	for _, path := range append(faultyDocuments(f), testkit.Path("valid/v2.json"), testkit.Path("valid/v3.json")) {
		f.Add(testkit.Read(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := openapi.Parse(data)
		if err != nil {
			return
		}
		doc.Check()
		inventory(t, doc)
		for _, name := range doc.SchemaNames() {
			require.NotNil(t, doc.Schema(name).Target())
		}
		repaired, _ := doc.Repair()
		require.True(t, json.Valid(repaired), "%s", repaired)
		twice, _ := parse(t, repaired).Repair()
		require.Equal(t, string(repaired), string(twice))
	})
}

func TestTextThatRepeatsIsJudgedInEachPlace(t *testing.T) {
	const (
		name  = `{"name":"name","in":"path","required":true,"type":"string"}`
		limit = `{"$ref":"#/parameters/limit"}`
	)
	var paths []string
	for i, item := range [][2]string{
		{"/valid/{name}", name + "," + limit},
		{"/same/{name}", name + "," + limit},
		{"/unused", name + "," + limit},
		{"/undeclared/{other}/{name}", name + "," + limit},
		{"/twice/{name}", limit + "," + name + "," + limit},
		{"/twice-again/{name}", limit + "," + name + "," + limit},
		{"/valid-again/{name}", name + "," + limit},
	} {
		paths = append(paths, fmt.Sprintf(`%q:{"get":{"operationId":"id%d","parameters":[%s],"responses":{"200":{}}}}`,
			item[0], i, item[1]))
	}
	doc := parse(t, []byte(
		`{"swagger":"2.0","parameters":{"limit":{"name":"limit","in":"query","type":"integer"}},"paths":{`+
			strings.Join(paths, ",")+`}}`,
	))
	var got []string
	for _, w := range doc.Warnings() {
		got = append(got, w.Subject+": "+w.Message)
	}
	assert.Equal(t, []string{
		`GET /unused: the path parameter "name" is not in the path`,
		`GET /undeclared/{other}/{name}: the path has {other}, but no such parameter is declared`,
		`GET /twice/{name}: the query parameter limit is declared twice; the last one counts`,
		`GET /twice-again/{name}: the query parameter limit is declared twice; the last one counts`,
	}, got)
}

func TestTextThatRepeatsIsHeldToTheLimitAtEachDepth(t *testing.T) {
	const list = `"parameters":[{"name":"limit","in":"query","type":"integer","required":true}]`
	data := `{"swagger":"2.0","paths":{"/a":{` + list + `,"get":{"operationId":"a","responses":{"200":{}},` + list + `}}}}`
	doc, err := openapi.Parse([]byte(data), openapi.WithLimits(diag.Limits{Depth: 5}))
	require.NoError(t, err)
	require.Len(t, doc.Warnings(), 1)
	assert.Equal(t, diag.LimitExceeded, doc.Warnings()[0].Code)
	assert.Equal(t, "/paths/~1a/get/parameters/0/required", doc.Warnings()[0].Pointer)
}

func TestALoopIsFoundInTextThatIsValidElsewhere(t *testing.T) {
	const item = `{"parameters":[{"name":"s","in":"query","schema":{"$ref":"#/paths/~1b/parameters/0/schema"}}]}`
	warnings := parse(t, []byte(`{"openapi":"3.0.0","paths":{"/a":`+item+`,"/b":`+item+`}}`)).Warnings()
	require.Len(t, warnings, 1)
	assert.Equal(t, diag.ReferenceLoop, warnings[0].Code)
	assert.Equal(t, "/b", warnings[0].Subject)
}

func TestALoopIsFoundHoweverItsPlaceIsSpelled(t *testing.T) {
	for _, ref := range []string{"#/components/schemas/A/properties/a~0b", "#/components/schemas/A/properties/a~b", "#/components/schemas/A/properties/a%7Eb", "urn:a#/properties/a~b"} {
		id := "x-id"
		if ref[0] != '#' {
			id = "$id"
		}
		doc := parse(t, []byte(
			`{"openapi":"3.1.0","components":{"schemas":{"A":{"`+id+`":"urn:a","properties":{"a~b":{"$ref":"`+ref+`"}}}}}}`,
		))
		require.Len(t, doc.Check().Only(diag.ReferenceLoop), 1, ref)
		assert.Empty(t, doc.Schema("A").Properties["a~b"].Target().Ref, ref)
	}
}

func TestAValueThatIsDroppedIsNotOnlyCalledRepaired(t *testing.T) {
	doc := parse(t, []byte(`{"swagger":"2.0","definitions":{"A":{"x-kubernetes-list-type":7}}}`))
	warnings := doc.Check()
	require.NotEmpty(t, warnings)
	assert.Equal(t, diag.Skipped, warnings[len(warnings)-1].Action)
	assert.Empty(t, doc.Schema("A").ListType)
}

func TestTheOrderOfMediaTypesDoesNotChooseTheSchema(t *testing.T) {
	const xml, bare, typed = `"application/xml":{"schema":{"type":"string"}}`, `"application/json":{}`, `"application/json":{"schema":{"type":"object"}}`
	for content, want := range map[string]string{xml + "," + bare: "string", bare + "," + xml: "string", xml + "," + typed: "object", typed + "," + xml: "object"} {
		doc := parse(t, []byte(`{"openapi":"3.0.3","paths":{"/a":{"put":{"requestBody":{"content":{`+content+`}}}}}}`))
		schema := doc.Operations()[0].Details().Body.Schema
		require.NotNil(t, schema, content)
		assert.Equal(t, want, schema.Type, content)
	}
}
