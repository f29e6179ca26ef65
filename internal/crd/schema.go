package crd

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi"
)

// onlySchema is the name of the one schema in asDocument.
const onlySchema = "it"

// asDocument puts a version's schema in an OpenAPI document, so that it is read with the tolerance that one there gets.
func asDocument(schema json.RawMessage) []byte {
	return slices.Concat([]byte(`{"openapi":"3.0.0","components":{"schemas":{"`+onlySchema+`":`), schema, []byte(`}}}`))
}

// ParseSchema reads a schema as a CRD holds it. It returns nil for one that cannot be read.
func ParseSchema(raw json.RawMessage) *openapi.Schema {
	doc, err := openapi.Parse(asDocument(raw))
	if err != nil {
		return nil
	}
	return doc.Schema(onlySchema)
}

// CheckSchema is like [ParseSchema], and also returns the schema's faults. Their pointers start at the schema.
func CheckSchema(raw json.RawMessage) (*openapi.Schema, diag.Warnings, error) {
	doc, err := openapi.Parse(asDocument(raw))
	if err != nil {
		return nil, nil, err
	}
	faults := doc.Check()
	for i := range faults {
		faults[i].Pointer = strings.TrimPrefix(faults[i].Pointer, "/components/schemas/"+onlySchema)
	}
	return doc.Schema(onlySchema), faults, nil
}

// ParsedSchema returns the version's schema, or nil if it has none that can be read.
func (v Version) ParsedSchema() *openapi.Schema {
	if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
		return nil
	}
	return ParseSchema(v.Schema.OpenAPIV3Schema)
}
