// Package kube hands a document to kube-openapi, and to server-side apply's machinery.
//
// Those are all-or-nothing: one dangling reference or array without items
// fails every type in the cluster. What they get from here is repaired first,
// and [NewTypeConverter] builds one group-version at a time.
package kube

import (
	"errors"
	"fmt"

	"k8s.io/kube-openapi/pkg/openapiconv"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/util/proto"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
)

var errNotV2 = errors.New("this needs Swagger 2.0: convert the document with kin.ToV2 first")

// LoadV2 returns a Swagger 2.0 document as kube-openapi's type. The warnings say what was repaired.
func LoadV2(doc *openapi.Document) (*spec.Swagger, diag.Warnings, error) {
	if !doc.Info().IsV2() {
		return nil, nil, errNotV2
	}
	return load(doc, decodeV2)
}

// LoadV3 returns a document of any version as kube-openapi's type for OpenAPI 3.0.
func LoadV3(doc *openapi.Document) (*spec3.OpenAPI, diag.Warnings, error) {
	var losses diag.Warnings
	v3, warnings, err := load(doc, func(repaired []byte) (*spec3.OpenAPI, error) {
		if !doc.Info().IsV2() {
			var v3 spec3.OpenAPI
			repaired, losses = fitToSpec3(repaired, doc.Info().Source)
			return &v3, v3.UnmarshalJSON(repaired)
		}
		v2, err := decodeV2(repaired)
		if err != nil {
			return nil, err
		}
		return convertToV3(v2), nil
	})
	if err != nil {
		return nil, nil, err
	}
	return v3, append(warnings, losses...), nil
}

// Models returns the schemas of a Swagger 2.0 document in the form that
// kubectl's validation and strategic merge patches use.
func Models(doc *openapi.Document) (proto.Models, diag.Warnings, error) {
	if !doc.Info().IsV2() {
		return nil, nil, errNotV2
	}
	return load(doc, func(repaired []byte) (proto.Models, error) {
		message, err := gnostic.V2(repaired)
		if err != nil {
			return nil, err
		}
		return proto.NewOpenAPIData(message)
	})
}

func load[T any](doc *openapi.Document, decode func([]byte) (T, error)) (T, diag.Warnings, error) {
	repaired, warnings := doc.Repair()
	loaded, err := guard.Call(func() (T, error) { return decode(repaired) })
	if err != nil {
		var none T
		return none, nil, fmt.Errorf("kube-openapi refused the repaired document: %w", err)
	}
	return loaded, warnings, nil
}

func decodeV2(repaired []byte) (*spec.Swagger, error) {
	var v2 spec.Swagger
	return &v2, v2.UnmarshalJSON(repaired)
}

// convertToV3 first copies shared parameters into place, for the converter
// points to them in components/parameters and never fills that.
func convertToV3(v2 *spec.Swagger) *spec3.OpenAPI {
	inline := func(parameters []spec.Parameter) {
		for i := range parameters {
			if tokens := parameters[i].Ref.GetPointer().DecodedTokens(); len(tokens) == 2 {
				parameters[i] = v2.Parameters[tokens[1]]
			}
		}
	}
	for _, item := range v2.Paths.Paths {
		inline(item.Parameters)
		for _, operation := range []*spec.Operation{item.Get, item.Put, item.Post, item.Delete, item.Options, item.Head, item.Patch} {
			if operation != nil {
				inline(operation.Parameters)
			}
		}
	}
	return openapiconv.ConvertV2ToV3(v2)
}
