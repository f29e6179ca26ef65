package admission

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/openapi"
)

var (
	// fieldPath matches a path such as object.spec.replicas, and its root.
	fieldPath = regexp.MustCompile(`\b(object|oldObject|params)((?:\.\w+)+)`)
	// requestVariable matches what an expression can read of the request.
	requestVariable = regexp.MustCompile(`\b(object|oldObject|request|namespaceObject|variables)\b`)
)

// readsWhatNoObjectHas reports whether the value that an expression missed is absent whatever the object is:
// it is a field that the kind's schema lacks, a field of oldObject in a create, or no part of the request at all.
// The schema may be nil.
func (p *Policy) readsWhatNoObjectHas(denial cause.PolicyDenial, run dryRun, kind *openapi.Schema) bool {
	if denial.Expression != "" && !requestVariable.MatchString(denial.Expression) {
		return true
	}
	key := denial.MissingKey
	for _, checked := range p.Status.TypeChecking.ExpressionWarnings {
		if key != "" && strings.Contains(checked.Warning, "undefined field '"+key+"'") {
			return true
		}
	}
	source := denial.Expression
	for _, variable := range p.Spec.Variables {
		source += " " + variable.Expression
	}
	isAlwaysAbsent := false
	for _, match := range fieldPath.FindAllStringSubmatch(source, -1) {
		path := strings.Split(match[2][1:], ".")
		i := slices.Index(path, key)
		switch {
		case i < 0, match[1] == "object" && run.hasField(path[:i+1]): // the error has not come from here
		case match[1] == "oldObject" && run.operation() == create: // oldObject is null, so its first field is missed
			isAlwaysAbsent = isAlwaysAbsent || i == 0
		case match[1] == "params" || lacksField(kind, path[:i+1]):
			isAlwaysAbsent = true
		default:
			return false // the error may have come from here
		}
	}
	return isAlwaysAbsent
}

// hasField reports whether the object of a create is known to have a field.
func (r dryRun) hasField(path []string) bool {
	if r.body == nil {
		return false
	}
	_, found, _ := unstructured.NestedFieldNoCopy(r.body.Object, path...)
	return found
}

// lacksField reports whether a schema rules a path out. A map, or an object that keeps unknown fields, rules none out.
func lacksField(s *openapi.Schema, path []string) bool {
	for _, name := range path {
		s = s.Target()
		if s == nil || len(s.Properties) == 0 || s.PreserveUnknownFields {
			return false
		}
		if s.Properties[name] == nil {
			return !strings.Contains(name, "__") // CEL escapes some field names with "__"
		}
		s = s.Properties[name]
	}
	return false
}
