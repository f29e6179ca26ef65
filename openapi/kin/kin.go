// Package kin hands a document to kin-openapi, and converts between Swagger 2.0 and OpenAPI 3.0.
//
// kin-openapi refuses a whole document for one dangling reference or
// undeclared parameter. What it gets from here is repaired first, so it loads
// and passes Validate. References to files and URLs stay off.
package kin

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/internal/export"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// Load returns a document of any version as kin-openapi's type, with its
// references resolved. The warnings say what was repaired or not carried over.
func Load(doc *openapi.Document) (*openapi3.T, diag.Warnings, error) {
	doc, converting, err := ToV3(doc)
	if err != nil {
		return nil, nil, err
	}
	repaired, repairing := doc.Repair()
	loaded, err := guard.Call(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromData(repaired) })
	if err != nil {
		return nil, nil, fmt.Errorf("kin-openapi refused the repaired document: %w", err)
	}
	return loaded, slices.Concat(converting, repairing), nil
}

// ToV3 converts Swagger 2.0 to OpenAPI 3.0. A document that is OpenAPI 3 already is returned as it is.
func ToV3(doc *openapi.Document) (*openapi.Document, diag.Warnings, error) {
	if !doc.Info().IsV2() {
		return doc, nil, nil
	}
	return convert(doc, func(repaired []byte) (json.Marshaler, error) {
		var v2 openapi2.T
		if err := json.Unmarshal(repaired, &v2); err != nil {
			return nil, err
		}
		return openapi2conv.ToV3(&v2)
	})
}

// ToV2 converts OpenAPI 3 to Swagger 2.0, which can say less: each loss is a
// [diag.NotConvertible]. A document that is Swagger 2.0 already is returned as it is.
func ToV2(doc *openapi.Document) (*openapi.Document, diag.Warnings, error) {
	if doc.Info().IsV2() {
		return doc, nil, nil
	}
	return convert(doc, func(repaired []byte) (json.Marshaler, error) {
		v3, err := openapi3.NewLoader().LoadFromData(repaired)
		if err != nil {
			return nil, err
		}
		return openapi2conv.FromV3(v3)
	})
}

// ownOutput lifts the limit on size: what came in was admitted, and it may grow in conversion.
var ownOutput = diag.Limits{Bytes: math.MaxInt}

func convert(
	doc *openapi.Document,
	converter func([]byte) (json.Marshaler, error),
) (*openapi.Document, diag.Warnings, error) {
	repaired, warnings, _ := export.WriteForConversion(context.Background(), index.Of(doc)) // which never ends
	converted, err := guard.Call(func() (*openapi.Document, error) {
		result, err := converter(repaired)
		if err != nil {
			return nil, err
		}
		data, err := result.MarshalJSON()
		if err != nil {
			return nil, err
		}
		return openapi.Parse(data, openapi.WithSource(doc.Info().Source), openapi.WithLimits(ownOutput))
	})
	if err != nil {
		return nil, nil, fmt.Errorf("kin-openapi could not convert the document: %w", err)
	}
	return converted, append(warnings, lostFromOperations(doc, converted)...), nil
}
