package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/go-json-experiment/json/jsontext"
	goopenapi "github.com/go-openapi/spec"
	gnosticv2 "github.com/google/gnostic-models/openapiv2"
	"github.com/pb33f/libopenapi"
	"github.com/stretchr/testify/require"
	protobuf "google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/util/proto"
	kubeopenapi "k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/openapi"
)

// oneObject is of a built-in kind in the corpus's documents, and of a CRD in generated ones.
func oneObject(b *testing.B, generated bool) []manifest.Document {
	b.Helper()
	object := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {}, template: {spec: {containers: [{name: web}]}}}}`
	if generated {
		object = `{apiVersion: g0.example.com/v1, kind: Kind0, metadata: {name: a}, field0: text}`
	}
	documents, err := manifest.Decode("one", strings.NewReader(object))
	require.NoError(b, err)
	return documents
}

func validateOne(b *testing.B, cluster *discovery.Cluster, documents []manifest.Document) error {
	b.Helper()
	results, err := manifest.Validate(b.Context(), cluster, documents)
	if err == nil && results[0].Status != manifest.Valid {
		err = errors.New(results[0].Problems[0].String())
	}
	return err
}

func scanTokens(data []byte) (any, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	for {
		if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// clientGoModels keeps the document too, since the models alone have no operations.
func clientGoModels(document *gnosticv2.Document) (any, error) {
	models, err := proto.NewOpenAPIData(document)
	return []any{document, models}, err
}

func parseAsClientGo(data []byte) (any, error) {
	var document gnosticv2.Document
	if err := protobuf.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	return clientGoModels(&document)
}

func toProtobuf(b *testing.B, asJSON []byte) []byte {
	b.Helper()
	message, err := gnostic.V2(asJSON)
	require.NoError(b, err)
	data, err := protobuf.Marshal(message)
	require.NoError(b, err)
	return data
}

func unmarshal[T any](data []byte) (any, error) {
	var document T
	return &document, json.Unmarshal(data, &document)
}

func onEachSpec(b *testing.B, benchmark func(b *testing.B, asJSON []byte)) {
	for _, input := range []struct {
		name, recorded string
		crds           int
	}{{"stock", "v2-1.34.json", stockCRDs}, {"crds", "v2-1.34-586-crds.json", manyCRDs}} {
		b.Run(input.name, func(b *testing.B) { benchmark(b, spec(b, input.recorded, input.crds)) })
	}
}

func BenchmarkParse(b *testing.B) {
	onEachSpec(b, benchmarkParsers)
}

func benchmarkParsers(b *testing.B, asJSON []byte) {
	object := oneObject(b, bytes.Contains(asJSON, []byte(`"title":"Generated"`)))

	for _, parser := range []struct {
		name  string
		input []byte
		parse func([]byte) (any, error)
	}{
		{"jsontext-scan", asJSON, scanTokens},
		{"client-go", toProtobuf(b, asJSON), parseAsClientGo},
		{"kubefluent", asJSON, func(data []byte) (any, error) { return openapi.Parse(data) }},
		{"kubefluent-check", asJSON, func(data []byte) (any, error) {
			doc, err := openapi.Parse(data)
			if err != nil {
				return nil, err
			}
			return doc, doc.Check().Err()
		}},
		{"kubefluent-validate-one", asJSON, func(data []byte) (any, error) {
			doc, err := openapi.Parse(data)
			if err != nil {
				return nil, err
			}
			cluster, err := discovery.Load(b.Context(), nil, discovery.FromDocument(doc))
			if err != nil {
				return nil, err
			}
			return cluster, validateOne(b, cluster, object)
		}},
		{"kube-openapi", asJSON, func(data []byte) (any, error) {
			var document kubeopenapi.Swagger
			return &document, document.UnmarshalJSON(data)
		}},
		{"libopenapi", asJSON, func(data []byte) (any, error) {
			document, err := libopenapi.NewDocument(data)
			if err != nil {
				return nil, err
			}
			if model, err := document.BuildV2Model(); model == nil { // it also returns an error for recursive schemas
				return nil, err
			}
			return document, nil
		}},
		{"kin-openapi", asJSON, unmarshal[openapi2.T]},
		{"go-openapi", asJSON, unmarshal[goopenapi.Swagger]},
	} {
		b.Run(parser.name, func(b *testing.B) {
			// The heap is measured on a copy of the input, which so counts if it is kept.
			measure(b, func() (any, error) { return parser.parse(parser.input) }, func() (any, error) {
				return parser.parse(bytes.Clone(parser.input))
			})
		})
	}
}
