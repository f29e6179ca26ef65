// Package kin hands a document to kin-openapi, and converts between Swagger 2.0 and OpenAPI 3.0.
//
// kin-openapi refuses a whole document because of one dangling reference or undeclared parameter. This package repairs
// the document first, so that it loads and passes Validate. References to files and URLs are not followed.
package kin

import (
	"fmt"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/internal/versions"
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
// The warnings are as those of [ToV2].
func ToV3(doc *openapi.Document) (*openapi.Document, diag.Warnings, error) {
	return versions.ToV3(doc)
}

// ToV2 converts OpenAPI 3 to Swagger 2.0. A document that is Swagger 2.0 already is returned as it is.
//
// The warnings are those of [openapi.Document.Repair], and a [diag.NotConvertible] for each part that the other
// version cannot hold. The only error is a [*diag.LimitError], if too much would have to be copied.
func ToV2(doc *openapi.Document) (*openapi.Document, diag.Warnings, error) {
	return versions.ToV2(doc)
}
