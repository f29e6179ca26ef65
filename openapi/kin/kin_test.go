package kin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/kin"
)

const undeclared = `{"openapi":"3.0.0","info":{"title":"t","version":"1"},"paths":{"/taps/{name}":{"get":{"operationId":"tap","responses":{"200":{"description":"OK"}}}}}}`

func ExampleLoad() {
	doc, err := openapi.Parse([]byte(undeclared))
	if err != nil {
		log.Fatal(err)
	}
	loaded, warnings, err := kin.Load(doc)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(warnings[0].Code, loaded.Validate(context.Background()))
	// Output: undeclared-path-parameter <nil>
}

func TestTheOriginalIsRefused(t *testing.T) {
	loaded, err := openapi3.NewLoader().LoadFromData([]byte(undeclared))
	require.NoError(t, err)
	require.Error(t, loaded.Validate(t.Context()))
}

func TestConversionKeepsWhatItCanAndNamesTheRest(t *testing.T) {
	v2, err := openapi.Parse(testkit.Read(t, testkit.Path("valid/v2.json")))
	require.NoError(t, err)
	up, warnings, err := kin.Load(v2)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, "What closes it.", up.Components.Schemas["Box"].Value.Properties["lid"].Value.Description)
	assert.Len(t, up.Components.SecuritySchemes, 2)
	assert.Contains(t, up.Extensions, "x-team")

	v3, err := openapi.Parse(testkit.Read(t, testkit.Path("valid/v3.json")))
	require.NoError(t, err)
	down, warnings, err := kin.ToV2(v3)
	require.NoError(t, err)
	assert.Len(t, down.Operations(), len(v3.Operations()))
	assert.Empty(t, warnings.Without(diag.NotConvertible))
	for _, lost := range []string{"cookie", "callbacks", "links", "anyOf", "oneOf", `"not"`, "discriminator"} {
		assert.Contains(t, fmt.Sprint([]diag.Warning(warnings)), lost)
	}
}

func TestAReferenceNeverReachesTheNetwork(t *testing.T) {
	server := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { assert.Fail(t, "it was fetched") }),
	)
	defer server.Close()
	doc, err := openapi.Parse(
		fmt.Appendf(nil, `{"swagger":"2.0","definitions":{"A":{"$ref":"%s/a.json"}}}`, server.URL),
	)
	require.NoError(t, err)
	_, warnings, err := kin.Load(doc)
	require.NoError(t, err)
	assert.Len(t, warnings.Only(diag.ExternalReference), 1)
}
