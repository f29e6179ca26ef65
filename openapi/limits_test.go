package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/openapi"
)

func withDefinitions(count int, definition func(i int) string) []byte {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(`"D%d":%s`, i, definition(i))
	}
	return []byte(`{"swagger":"2.0","definitions":{` + strings.Join(parts, ",") + `}}`)
}

func nested(depth int) []byte {
	return withDefinitions(1, func(int) string {
		return strings.Repeat(`{"items":`, depth) + "{}" + strings.Repeat("}", depth)
	})
}

func TestPastALimitTheWholeFileIsRefused(t *testing.T) {
	for limit, data := range map[string][]byte{
		"Bytes":     make([]byte, 1<<20+1),
		"Depth":     nested(20_000),
		"Nodes":     []byte("{swagger: '2.0', x-list: [" + strings.Repeat("1,", 1000) + "]}"),
		"Expansion": []byte("swagger: '2.0'\n" + testkit.AliasBomb),
	} {
		_, err := openapi.Parse(data, openapi.WithLimits(diag.Limits{Bytes: 1 << 20, Nodes: 1000}))
		var refusal *diag.LimitError
		require.ErrorAs(t, err, &refusal, limit)
		assert.Equal(t, limit, refusal.Limit)
	}
}

func TestPastALimitOnePieceIsLeftOut(t *testing.T) {
	for limit, data := range map[string][]byte{
		"Depth": nested(300),
		"FanOut": withDefinitions(60, func(i int) string {
			return fmt.Sprintf(`{"allOf":[{"$ref":"#/definitions/D%[1]d"},{"$ref":"#/definitions/D%[1]d"}]}`, i+1)
		}),
		"FanOut limit of 1000": withDefinitions(20_000, func(i int) string { return fmt.Sprintf(`{"$ref":"#/definitions/D%d"}`, (i+1)%20_000) }),
		"Warnings":             withDefinitions(10_050, func(int) string { return "7" }),
	} {
		doc := parse(t, data)
		warnings := doc.Check()
		assert.Contains(t, warnings.Only(diag.LimitExceeded)[0].Message, "the "+limit)
		assert.LessOrEqual(t, len(warnings), 10_001)
		assert.NotNil(t, doc.Schema("D0").Target())
	}
	assert.Empty(t, parse(t, nested(300), openapi.WithLimits(diag.Limits{Depth: 400})).Check(), "a limit can be raised")
}

func TestParseAllocatesNothingForTheInsideOfASchema(t *testing.T) {
	allocations := func(properties int) float64 {
		data := withDefinitions(20, func(i int) string {
			if i == 0 { // not a schema at all
				return `[` + strings.Repeat(`[0],`, 100*properties) + `0]`
			}
			return `{"properties":{` + strings.Repeat(`"a":{"type":"string"},`, properties) + `"b":{}}}`
		})
		return testing.AllocsPerRun(5, func() { parse(t, data) })
	}
	assert.InDelta(t, allocations(1), allocations(1000), 20)
}

func TestManyPathsKeepTheirOrderAndTheLimitOnWarnings(t *testing.T) {
	const count = 3000
	var paths, want []string
	for i := range count {
		paths, want = append(paths, fmt.Sprintf(`"/p%d":{"get":{"responses":{"200":{"description":""}}}}`, i)), append(
			want,
			fmt.Sprintf("GET /p%d", i),
		)
	}
	for _, limit := range []int{10, count / 2, count - 1, count} {
		doc, err := openapi.Parse(
			[]byte(`{"swagger":"2.0","info":{"title":"t","version":"1"},"paths":{`+strings.Join(paths, ",")+`}}`),
			openapi.WithLimits(diag.Limits{Warnings: limit}),
		)
		require.NoError(t, err)
		var operations, subjects []string
		for _, operation := range doc.Operations() {
			operations = append(operations, operation.Method+" "+operation.Path)
		}
		for _, w := range doc.Warnings().Only(diag.MissingOperationID) {
			subjects = append(subjects, w.Subject)
		}
		assert.Equal(t, want, operations)
		assert.Equal(t, want[:limit], subjects)
		assert.Len(t, doc.Warnings().Only(diag.LimitExceeded), min(count-limit, 1))
	}
}
