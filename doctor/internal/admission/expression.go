package admission

import (
	"regexp"
	"slices"
	"strings"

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
// it is a field that the kind's schema lacks, or it is not a part of the request at all. The schema may be nil.
func (p *Policy) readsWhatNoObjectHas(denial cause.PolicyDenial, kind *openapi.Schema) bool {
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
		case i < 0:
		case match[1] == "params" || lacksField(kind, path[:i+1]):
			isAlwaysAbsent = true
		default:
			return false // the error may have come from here
		}
	}
	return isAlwaysAbsent
}

// lacksField reports whether a schema rules a path out. A map, or an object that keeps unknown fields, rules none out.
func lacksField(s *openapi.Schema, path []string) bool {
	for _, name := range path {
		s = s.Target()
		if s == nil || len(s.Properties) == 0 || s.PreserveUnknownFields {
			return false
		}
		if s.Properties[name] == nil {
			return !strings.Contains(name, "__") // which is how CEL spells some names
		}
		s = s.Properties[name]
	}
	return false
}
