package convert_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/convert"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

// What a conversion writes is tested through package openapi, which repairs the input first.

// Heal converts within a client's transport, where a panic would end the program.
func TestEvenADamagedInputGivesJSONAndIsNotChanged(t *testing.T) {
	for name, to := range map[string]func(*jsontree.Node, diag.Limits) (convert.Result, error){
		"v2.json": convert.ToV3, "v3.json": convert.ToV2,
	} {
		for _, mutant := range testkit.Mutants(testkit.Read(t, testkit.Path("valid/"+name))) {
			root := new(jsontree.Parser).Parse(mutant.Data)
			before := string(root.Append(nil))
			result, err := to(&root, diag.Limits{})
			require.NoError(t, err, mutant.String())
			require.True(t, json.Valid(result.JSON), mutant.String())
			require.Equal(t, before, string(root.Append(nil)), mutant.String())
		}
	}
}

func TestTheMediaTypesOfASharedResponseCountAsCopies(t *testing.T) {
	var mediaTypes, paths []string
	for i := range 500 {
		mediaTypes = append(mediaTypes, fmt.Sprintf(`"text/t%d":{}`, i))
		paths = append(paths, fmt.Sprintf(`"/%d":{"get":{"responses":{"200":{"$ref":"#/components/responses/A"}}}}`, i))
	}
	const layout = `{"paths":{%s},"components":{"responses":{"A":{"content":{%s}}}}}`
	written := fmt.Appendf(nil, layout, strings.Join(paths, ","), strings.Join(mediaTypes, ","))
	root := new(jsontree.Parser).Parse(written)
	_, err := convert.ToV2(&root, diag.Limits{Expansion: 100_000})
	assert.ErrorAs(t, err, new(*diag.LimitError))
}
