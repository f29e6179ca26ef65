// Package kube converts a document to the types of kube-openapi and of server-side apply.
//
// Those libraries accept all of a document or none of it: one dangling reference, or one array without items, fails
// every type in the cluster. This package repairs the document first, and [NewTypeConverter] builds the types of one
// group-version at a time.
package kube

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/util/proto"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/internal/versions"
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
	wasV2 := doc.Info().IsV2()
	doc, converting, err := versions.ToV3(doc)
	if err != nil {
		return nil, nil, err
	}
	var losses diag.Warnings
	v3, warnings, err := load(doc, func(repaired []byte) (*spec3.OpenAPI, error) {
		var v3 spec3.OpenAPI
		repaired, losses = fitToSpec3(repaired, doc.Info().Source)
		return &v3, v3.UnmarshalJSON(repaired)
	})
	if err != nil {
		return nil, nil, err
	}
	if wasV2 {
		inlineParameters(v3)
	}
	return v3, slices.Concat(converting, warnings, losses), nil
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

// inlineParameters puts shared parameters and bodies in place, as they are in an API server's own /openapi/v3.
// kube-openapi does not resolve references, and kubectl looks for a parameter such as fieldValidation by its name.
func inlineParameters(v3 *spec3.OpenAPI) {
	for _, item := range v3.Paths.Paths {
		lists := [][]*spec3.Parameter{item.Parameters}
		operations := []*spec3.Operation{
			item.Get,
			item.Put,
			item.Post,
			item.Delete,
			item.Options,
			item.Head,
			item.Patch,
		}
		for _, operation := range operations {
			if operation == nil {
				continue
			}
			lists = append(lists, operation.Parameters)
			if body := operation.RequestBody; body != nil && body.Ref.String() != "" {
				operation.RequestBody = v3.Components.RequestBodies[path.Base(body.Ref.String())]
			}
		}
		for _, list := range lists {
			for i, parameter := range list {
				if ref := parameter.Ref.String(); ref != "" {
					list[i] = v3.Components.Parameters[path.Base(ref)]
				}
			}
		}
	}
}
