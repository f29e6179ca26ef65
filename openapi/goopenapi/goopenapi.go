// Package goopenapi hands a document to go-openapi/spec.
//
// That library fetches files and URLs when it expands references. A repaired
// document has only references into itself, and all of them resolve, so
// expanding it stays offline.
package goopenapi

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-openapi/spec"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
)

// Load returns a Swagger 2.0 document as go-openapi's type. The warnings say
// what was repaired. For OpenAPI 3, which go-openapi lacks, call kin.ToV2 first.
func Load(doc *openapi.Document) (*spec.Swagger, diag.Warnings, error) {
	if !doc.Info().IsV2() {
		return nil, nil, errors.New("go-openapi reads only Swagger 2.0: convert the document with kin.ToV2 first")
	}
	repaired, warnings := doc.Repair()
	loaded, err := guard.Call(func() (*spec.Swagger, error) {
		var swagger spec.Swagger
		return &swagger, json.Unmarshal(repaired, &swagger)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("go-openapi refused the repaired document: %w", err)
	}
	return loaded, warnings, nil
}
