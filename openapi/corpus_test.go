package openapi_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/roundtrip"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/openapi"
)

func TestCorpusLoadsWithEveryOperationAndRepairs(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(string(testkit.Read(t, testkit.Corpus(t, "specs/operations.tsv")))), "\n")[1:]
	require.NotEmpty(t, rows)
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		t.Run(columns[0], func(t *testing.T) {
			t.Parallel()
			doc, err := openapi.Parse(testkit.Read(t, testkit.Corpus(t, "specs/"+columns[0])))
			require.NoError(t, err)
			assert.Equal(t, columns[2], strconv.Itoa(len(doc.Operations())))
			requireStableRepair(t, doc)
			assertStrictLoadersAccept(t, doc)
			outcome := roundtrip.Check(t, doc)
			assertStrictLoadersAccept(t, outcome.Converted)
			t.Logf("%d of %d facts came back", outcome.Kept, outcome.Facts)
		})
	}
}

// The schemas of each CRD stand in one document, as an API server would publish them in /openapi/v3.
func TestTheCorpusCRDsSurviveARoundTrip(t *testing.T) {
	definitions, err := manifest.Read(testkit.Corpus(t, "crds"))
	require.NoError(t, err)
	require.NotEmpty(t, definitions)
	facts, kept := 0, 0
	for _, definition := range definitions {
		schemas := map[string]json.RawMessage{}
		for _, version := range crd.From(definition.Object).Versions() {
			if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
				schemas[version.Name] = version.Schema.OpenAPIV3Schema
			}
		}
		data, err := json.Marshal(object{"openapi": "3.0.0", "components": object{"schemas": schemas}})
		require.NoError(t, err)
		t.Run(definition.Object.GetName(), func(t *testing.T) {
			outcome := roundtrip.Check(t, parse(t, data))
			facts, kept = facts+outcome.Facts, kept+outcome.Kept
		})
	}
	t.Logf("%d of %d facts came back", kept, facts)
}
