// Package gnostic turns repaired JSON into the protobuf messages that client-go reads.
package gnostic

import (
	"math"

	"github.com/google/gnostic-models/compiler"
	v2 "github.com/google/gnostic-models/openapiv2"
	v3 "github.com/google/gnostic-models/openapiv3"
	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// V2 converts a Swagger 2.0 document.
func V2(repaired []byte) (*v2.Document, error) {
	return convert(repaired, v2.NewDocument)
}

// V3 converts an OpenAPI 3.0 document.
func V3(repaired []byte) (*v3.Document, error) {
	return convert(repaired, v3.NewDocument)
}

// convert avoids gnostic's ParseDocument, which reads JSON as YAML and goes through a global cache.
func convert[T any](repaired []byte, build func(*yaml.Node, *compiler.Context) (T, error)) (T, error) {
	return guard.Call(func() (document T, err error) {
		roots, err := yamljson.FromJSON(repaired, diag.Limits{Nodes: math.MaxInt}) // the document was admitted
		if err != nil {
			return document, err
		}
		return build(roots[0], compiler.NewContextWithExtensions("$root", roots[0], nil, nil))
	})
}
