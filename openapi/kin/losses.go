package kin

import (
	"fmt"
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

// lostFromOperations compares the two documents, since the converters drop things without a word.
func lostFromOperations(before, after *openapi.Document) diag.Warnings {
	survivors := map[[2]string]*openapi.Operation{}
	for _, operation := range after.Operations() {
		survivors[[2]string{operation.Method, operation.Path}] = operation
	}
	var warnings diag.Warnings
	for _, operation := range before.Operations() {
		lost := []string{"the operation"}
		if survivor := survivors[[2]string{operation.Method, operation.Path}]; survivor != nil {
			lost = lostDetails(operation.Details(), survivor.Details())
		}
		for _, what := range lost {
			warnings = append(warnings, diag.Warning{
				Code: diag.NotConvertible, Action: diag.Skipped, Source: before.Info().Source,
				Subject: operation.Method + " " + operation.Path, APIService: pathtemplate.APIService(operation.Path),
				Message: "the conversion does not carry " + what, Remedy: diag.NotConvertible.Remedy(),
			})
		}
	}
	return warnings
}

func lostDetails(before, after openapi.Details) (lost []string) {
	for _, parameter := range before.Parameters {
		same := func(p openapi.Parameter) bool { return p.Name == parameter.Name && p.In == parameter.In }
		becameBody := parameter.In == "formData" && after.Body != nil
		if !becameBody && !slices.ContainsFunc(after.Parameters, same) {
			lost = append(lost, fmt.Sprintf("the parameter %q", parameter.Name))
		}
	}
	becameForm := slices.ContainsFunc(after.Parameters, func(p openapi.Parameter) bool { return p.In == "formData" })
	if before.Body != nil && after.Body == nil && !becameForm {
		lost = append(lost, "the request body")
	}
	for _, response := range before.Responses {
		i := slices.IndexFunc(after.Responses, func(r openapi.Response) bool { return r.Status == response.Status })
		switch {
		case i < 0:
			lost = append(lost, "the response "+response.Status)
		case response.Schema != nil && after.Responses[i].Schema == nil:
			lost = append(lost, "the schema of the response "+response.Status)
		}
	}
	return lost
}
