package goopenapi_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/go-openapi/spec"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/goopenapi"
)

func ExampleLoad() {
	doc, err := openapi.Parse([]byte(`{"swagger":"2.0","definitions":{"Tap":{"$ref":"#/definitions/Missing"}}}`))
	if err != nil {
		log.Fatal(err)
	}
	swagger, warnings, err := goopenapi.Load(doc)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(warnings[0].Code, spec.ExpandSpec(swagger, nil))
	// Output: dangling-reference <nil>
}

func TestV3IsRefusedWithTheWayOut(t *testing.T) {
	doc, err := openapi.Parse([]byte(`{"openapi":"3.0.0"}`))
	require.NoError(t, err)
	_, _, err = goopenapi.Load(doc)
	require.ErrorContains(t, err, "kin.ToV2")
}
