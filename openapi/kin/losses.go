package kin

import (
	"fmt"
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

// endpointOf leaves out the names of a path's variables, which the repair may change.
func endpointOf(operation *openapi.Operation) string {
	template, _ := pathtemplate.Parse(operation.Path) // it was parsed before
	return operation.Method + " " + template.Shape()
}

// lostFromOperations compares the two documents, since the converters drop things without a word.
// It passes over what the repair has reported: the methods and locations that one version lacks, and a repeated endpoint.
func lostFromOperations(before, after *openapi.Document) diag.Warnings {
	survivors, compared := map[string]*openapi.Operation{}, map[string]bool{}
	for _, operation := range after.Operations() {
		survivors[endpointOf(operation)] = operation
	}
	var warnings diag.Warnings
	for _, operation := range before.Operations() {
		endpoint := endpointOf(operation)
		if compared[endpoint] ||
			!slices.Contains([]string{"GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH"}, operation.Method) {
			continue
		}
		compared[endpoint] = true
		lost := []string{"the operation"}
		if survivor := survivors[endpoint]; survivor != nil {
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
	kept := map[[2]string]bool{}
	for _, parameter := range after.Parameters {
		kept[[2]string{parameter.In, parameter.Name}] = true
	}
	for _, parameter := range before.Parameters {
		isComparable := parameter.In == "query" || parameter.In == "header" ||
			parameter.In == "formData" && after.Body == nil
		if isComparable && !kept[[2]string{parameter.In, parameter.Name}] {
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
