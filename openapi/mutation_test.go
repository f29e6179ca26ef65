package openapi_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/roundtrip"
	"github.com/kubefluent/kubefluent/openapi"
)

var strictShare = flag.Float64("strict-share", 0.05,
	"the share of mutants to hand to the strict loaders, which are slow")

// inventory spells out every operation and schema under the place that defines it.
func inventory(t *testing.T, doc *openapi.Document) map[string]string {
	t.Helper()
	pieces := map[string]string{}
	add := func(place string, parts ...any) {
		spelled, err := json.Marshal(parts)
		require.NoError(t, err)
		pieces[place] = string(spelled)
	}
	for _, operation := range doc.Operations() {
		add("paths\x00"+operation.Path+"\x00"+strings.ToLower(operation.Method), operation, operation.Details())
	}
	section := "definitions\x00"
	if !doc.Info().IsV2() {
		section = "components\x00schemas\x00"
	}
	for _, name := range doc.SchemaNames() {
		add(section+name, doc.Schema(name))
	}
	return pieces
}

func TestOneFaultCostsOnlyItsOwnPiece(t *testing.T) {
	for _, name := range []string{"v2.json", "v3.json"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data := testkit.Read(t, testkit.Path("valid/"+name))
			valid, err := openapi.Parse(data)
			require.NoError(t, err)
			require.Empty(t, valid.Check())
			before, random := inventory(t, valid), rand.New(rand.NewPCG(1, 2))
			mutants := testkit.Mutants(data)
			t.Logf("%d mutants", len(mutants))
			for _, mutant := range mutants {
				strict := random.Float64() < *strictShare
				t.Run(mutant.String(), func(t *testing.T) { checkMutant(t, before, mutant, strict) })
			}
		})
	}
}

func checkMutant(t *testing.T, before map[string]string, mutant testkit.Mutant, strict bool) {
	t.Helper()
	doc, err := openapi.Parse(mutant.Data)
	if mutant.Fault == testkit.Cut && !bytes.Contains(mutant.Data, []byte(`",`)) {
		return // it ends before it has said what it is
	}
	require.NoError(t, err)
	warnings, after := doc.Check(), inventory(t, doc)

	if mutant.Fault == testkit.Cut {
		assert.NotEmpty(t, warnings.Only(diag.TruncatedDocument))
		assert.GreaterOrEqual(t, len(doc.Operations()), bytes.Count(mutant.Data, []byte(`"operationId":"`))-2,
			"complete operations are kept")
	} else {
		assertContained(t, before, after, mutant, warnings)
	}
	again, err := openapi.Parse(mutant.Data)
	require.NoError(t, err)
	assert.Equal(t, warnings, again.Check())
	if strict {
		requireStableRepair(t, doc)
		assertStrictLoadersAccept(t, doc)
		roundtrip.Check(t, doc)
	}
}

func assertContained(t *testing.T, before, after map[string]string, mutant testkit.Mutant, warnings diag.Warnings) {
	t.Helper()
	damaged := strings.Join(mutant.Place, "\x00") + "\x00"
	for place, was := range before {
		now, survives := after[place]
		holdsPiece, inPiece := strings.HasPrefix(place+"\x00", damaged), strings.HasPrefix(damaged, place+"\x00")
		if !holdsPiece {
			assert.True(t, survives, "%q is outside the damage, but was lost", place)
		}
		if !holdsPiece && !inPiece && !isShared(mutant.Place) {
			assert.Equal(t, was, now, "%q is outside the damage, but changed", place)
		}
		if now != was && mutant.Fault != testkit.Dropped && !isFreeForm(mutant.Place) && mutant.Fault != "doubled" {
			assert.NotEmpty(t, warnings, "%q changed without a warning", place)
		}
	}
}

// isShared tells the places that other pieces draw on, so that damage to them rightly shows there.
func isShared(place []string) bool {
	switch place[0] {
	case "paths":
		return len(place) > 2 && place[2] == "parameters"
	case "definitions":
		return len(place) <= 2
	case "components":
		return len(place) <= 3 || place[1] != "schemas"
	}
	return slices.Contains([]string{"parameters", "responses", "consumes", "produces"}, place[0])
}

// isFreeForm tells the places where another value is no fault.
func isFreeForm(place []string) bool {
	last := place[len(place)-1]
	return last == "default" || last == "additionalProperties" || slices.Contains(place, "enum")
}
