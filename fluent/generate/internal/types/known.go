package types

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/openapi"
)

// knownNames are the ends of the names under which servers publish apimachinery's types.
var knownNames = map[string]*goType{
	"meta.v1.Time":       timeType,
	"meta.v1.MicroTime":  microTimeType,
	"meta.v1.ObjectMeta": objectMetaType,
	"resource.Quantity":  quantityType,
}

// knownType returns apimachinery's type for a schema, or nil.
func knownType(s *openapi.Schema) *goType {
	for suffix, t := range knownNames {
		if strings.HasSuffix(s.Name, suffix) {
			return t
		}
	}
	switch {
	case s.IntOrString && strings.Contains(s.Pattern, "[KMGTPE]i") && strings.Contains(s.Pattern, "[numkMGTPE]"):
		return quantityType
	case s.IntOrString || s.Format == "int-or-string":
		return intOrStringType
	case s.Type == "string" && s.Format == "date-time":
		return timeType
	case s.Type == "string" && s.Format == "byte":
		return bytesType
	case isCondition(s):
		return conditionType
	}
	return nil
}

// isCondition recognises a copy of metav1.Condition. That type sends five of its fields even when they are unset, so those must be required.
func isCondition(s *openapi.Schema) bool {
	if len(s.Properties) != 6 || s.PreserveUnknownFields || s.AdditionalProperties != nil {
		return false
	}
	for _, name := range []string{"type", "status", "reason", "message", "lastTransitionTime"} {
		if field := s.Properties[name].Target(); field == nil || field.Type != "string" || field.Nullable ||
			!slices.Contains(s.Required, name) {
			return false
		}
	}
	generation := s.Properties["observedGeneration"]
	return generation != nil && generation.Type == "integer" &&
		s.Properties["lastTransitionTime"].Target().Format == "date-time"
}
