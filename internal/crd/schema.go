package crd

import (
	"encoding/json"
	"slices"
)

// OnlySchema is the name of the one schema in [AsDocument].
const OnlySchema = "it"

// AsDocument puts a version's schema in an OpenAPI document, so that it is read with the tolerance that one there gets.
func AsDocument(schema json.RawMessage) []byte {
	return slices.Concat([]byte(`{"openapi":"3.0.0","components":{"schemas":{"`+OnlySchema+`":`), schema, []byte(`}}}`))
}
