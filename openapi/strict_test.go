package openapi_test

import (
	"testing"

	goopenapispec "github.com/go-openapi/spec"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/goopenapi"
	"github.com/kubefluent/kubefluent/openapi/kin"
	"github.com/kubefluent/kubefluent/openapi/kube"
)

// requireStableRepair checks that repairing is deterministic, and that doing it twice changes nothing.
func requireStableRepair(t *testing.T, doc *openapi.Document) {
	t.Helper()
	repaired, warnings := doc.Repair()
	again, warningsAgain := doc.Repair()
	require.Equal(t, string(repaired), string(again), "repair is not deterministic")
	require.Equal(t, warnings, warningsAgain)

	reread, err := openapi.Parse(repaired)
	require.NoError(t, err)
	twice, left := reread.Repair()
	require.Empty(t, left, "the repaired document still has faults")
	require.Equal(t, string(repaired), string(twice), "a second repair changed something")
}

// assertStrictLoadersAccept hands a document to each strict library, in the version that it has.
func assertStrictLoadersAccept(t *testing.T, doc *openapi.Document) {
	t.Helper()
	loaded, _, err := kin.Load(doc)
	if assert.NoError(t, err) {
		assert.NoError(t, loaded.Validate(t.Context()), "kin-openapi")
	}
	_, _, err = kube.LoadV3(doc)
	assert.NoError(t, err, "kube-openapi")
	if !doc.Info().IsV2() {
		repaired, _ := doc.Repair()
		_, err = gnostic.V3(repaired)
		assert.NoError(t, err, "gnostic")
	}

	v2, _, err := kin.ToV2(doc)
	require.NoError(t, err)
	_, _, err = kube.Models(v2)
	assert.NoError(t, err, "gnostic and kube-openapi's models")
	swagger, _, err := goopenapi.Load(v2)
	require.NoError(t, err)
	assert.NoError(t, goopenapispec.ExpandSpec(swagger, &goopenapispec.ExpandOptions{SkipSchemas: true}), "go-openapi")
}
