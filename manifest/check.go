package manifest

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi"
)

const (
	// maxProblems limits the length of the report on one object.
	maxProblems = 1000
	// maxSuggestions limits the searches for a similar field name, because each search reads every property.
	maxSuggestions = 50
)

// checker compares one object with its schema. Its messages never quote a
// value, since any field may hold a secret.
type checker struct {
	*kindInfo
	document    *Document
	definition  *crd.Definition // if the document is a CRD
	constraints constraintCache
	defaults    crd.Defaulter
	findings
	// misshapen means that the object does not have the types that its CEL rules expect.
	misshapen bool
	// nestedSchema is the schema of a CRD's own schema, once the walk has reached it.
	nestedSchema *openapi.Schema
}

// mode says how much of a value the server checks.
type mode struct {
	// discarded marks a value that the server decodes but does not validate. That is the status,
	// which the server drops, and any value that an update does not change.
	discarded bool
	// open marks an object whose undeclared fields are kept.
	open bool
	// old is the stored value. It is set only if the server accepts invalid values that do not change.
	old any
}

func (c *checker) report(at *field, format string, args ...any) {
	if len(c.problems) < maxProblems {
		c.problems = append(c.problems, c.document.problem(at, format, args...))
	} else {
		c.omitsProblems = true
	}
}

// reportShape reports a problem that keeps the server from running the CEL rules.
func (c *checker) reportShape(at *field, format string, args ...any) {
	c.misshapen = true
	c.report(at, format, args...)
}

func (c *checker) doubt(at *field, format string, args ...any) {
	if len(c.doubts) < maxProblems {
		c.doubts = append(c.doubts, c.document.problem(at, format, args...))
	} else {
		c.omitsDoubts = true
	}
}

func (c *checker) checkRoot(ctx context.Context, content, old map[string]any) {
	var root *field
	switch {
	case c.refusal != nil:
		c.report(root.child("apiVersion"), "%v", c.refusal)
		return
	case c.kindInfo.doubt != nil:
		c.doubt(root, "%v", c.kindInfo.doubt)
	case c.custom:
		content = c.defaults.Object(content, c.schema)
		fallthrough
	default:
		var m mode
		if old != nil && skew.Ratcheting.MayBeIn(c.release) {
			m.old = old
		}
		c.checkObject(content, c.schema, root, m, true)
		c.checkConstraints(content, c.schema, root)
	}
	c.checkMetadata(content)
	if c.rulesWithheld {
		c.doubt(root, "the CEL rules were not run, because the CRD in this input is refused and a rule is too costly")
	}
	if c.rules != nil && !c.misshapen && !c.omitsProblems {
		c.checkRules(ctx, content, old)
	}
}

func (c *checker) check(value any, declared *openapi.Schema, at *field, m mode) {
	s := declared.Target()
	switch {
	case s == nil, c.omitsProblems:
		return
	case value == nil: // a built-in type reads null as its zero value
		if c.custom && !c.lossy && !m.discarded && !s.Nullable && (s.Type != "" || s.IntOrString) {
			c.reportShape(at, "must not be null")
		}
		return
	case c.checkSpecialType(value, s, at):
		return
	}
	if m.old != nil && !m.discarded && unchanged(value, m.old, s) {
		m.discarded = true
	}
	if c.lossy && s.Type == "" && !s.IntOrString && !m.discarded {
		c.doubt(at, "/openapi/v2 does not say what this field may hold")
	}
	if wanted := mismatch(value, s); wanted != "" {
		c.reportMismatch(value, s, at, m, wanted)
		return
	}
	m.open = m.open || s.PreserveUnknownFields
	c.checkContent(value, s, at, m)
}

// checkContent checks a value that is known to have its schema's type.
func (c *checker) checkContent(value any, s *openapi.Schema, at *field, m mode) {
	switch value := value.(type) {
	case map[string]any:
		c.checkObject(value, s, at, m, s.EmbeddedResource)
	case []any:
		oldItems := itemsByKey(m.old, s)
		for i, item := range value {
			if m.old = nil; len(oldItems) > 0 {
				m.old = oldItems[keyOf(item, s)]
			}
			c.check(item, s.Items, at.item(i), m)
		}
		if !m.discarded && (s.UniqueItems || c.custom && (s.ListType == "set" || s.ListType == "map")) {
			c.checkRepeats(value, s, at)
		}
	default:
		if (!c.custom || !m.discarded) && !c.checkFormat(value, s, at) {
			return
		}
	}
	if !m.discarded {
		c.checkConstraints(value, s, at)
	}
}

func (c *checker) reportMismatch(value any, s *openapi.Schema, at *field, m mode, wanted string) {
	fields, _ := value.(map[string]any)
	switch {
	case c.custom && m.discarded && len(fields) == 0: // in a discarded value, the server refuses only unknown fields
	case c.custom && s.Type == "string" && s.Format != "" && jsonType(value) == "array":
		c.doubt(at, "should be a string, though the server accepts a list in a field that has a format")
	default:
		c.reportShape(at, "must be %s, not %s%s", wanted, describe(value), quotingHint(value, s))
	}
}

// mismatch returns what a value should have been, or "".
func mismatch(value any, s *openapi.Schema) string {
	actual := jsonType(value)
	switch {
	case s.IntOrString && actual != "integer" && actual != "string":
		return "an integer or a string"
	case s.IntOrString, s.Type == "", s.Type == actual, s.Type == "number" && actual == "integer":
		return ""
	}
	return typeWords[s.Type]
}

var typeWords = map[string]string{
	"string":  "a string",
	"integer": "an integer",
	"number":  "a number",
	"boolean": "true or false",
	"array":   "a list",
	"object":  "a mapping",
}

func jsonType(value any) string {
	switch value := value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64, int, int32:
		return "integer"
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1<<53 {
			return "integer"
		}
		return "number"
	case []any:
		return "array"
	}
	return "object"
}

func describe(value any) string {
	switch actual := jsonType(value); actual {
	case "boolean":
		return "a boolean"
	case "integer":
		return "a number"
	default:
		return typeWords[actual]
	}
}

func quotingHint(value any, s *openapi.Schema) string {
	if actual := jsonType(value); s.Type == "string" && actual != "array" && actual != "object" {
		return "; put it in quotes"
	}
	return ""
}

var plainText = &openapi.Schema{Type: "string"}

func isTypeOrMetadata(name string) bool {
	return name == "apiVersion" || name == "kind" || name == "metadata"
}

// checkObject checks the fields of an object. If isResource is set, the object may have
// apiVersion, kind and metadata, whatever its schema says.
func (c *checker) checkObject(object map[string]any, s *openapi.Schema, at *field, m mode, isResource bool) {
	open := m.open || s.PreserveUnknownFields || c.keepsUnknown || s.AdditionalProperties == nil && c.leavesOpen(s)
	old, _ := m.old.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		inner := mode{old: old[name], discarded: m.discarded || at == nil && name == "status" && c.ignoresStatus}
		switch property := s.Properties[name]; {
		case isResource && name == "metadata":
			c.checkMetadataShape(object[name], property, at.child(name))
		case property != nil:
			c.check(object[name], property, at.child(name), inner)
		case isResource && isTypeOrMetadata(name):
			c.check(object[name], plainText, at.child(name), inner)
		case s.AdditionalProperties != nil && !refusesAll(s.AdditionalProperties):
			c.check(object[name], s.AdditionalProperties, at.child(name), inner)
		case !open:
			c.reportUnknown(at, name, s)
		}
	}
	if !m.discarded {
		c.checkCompleteness(object, s, at, isResource)
	}
}

func (c *checker) checkCompleteness(object map[string]any, s *openapi.Schema, at *field, isResource bool) {
	for _, name := range s.Required {
		c.checkRequired(object, s, name, at)
	}
	for _, name := range []string{"apiVersion", "kind"} {
		if isResource && at != nil && !slices.Contains(s.Required, name) {
			c.checkRequired(object, s, name, at)
		}
	}
	if !c.custom {
		c.checkBuiltInRules(object, s, at)
	} else if isResource && at != nil {
		c.checkEmbedded(object, at)
	}
}

// leavesOpen reports whether a schema with no properties allows any field. In a CRD it allows no field.
func (k *kindInfo) leavesOpen(s *openapi.Schema) bool {
	return len(s.Properties) == 0 && typeName(s) != "CustomResourceSubresourceStatus" &&
		(!k.custom || k.lossy || s.Type == "")
}

func refusesAll(s *openapi.Schema) bool {
	return s.Not != nil && s.Not.Type == "" && s.Not.Required == nil && s.Not.Enum == nil && s.Not.Properties == nil
}

func (c *checker) reportUnknown(at *field, name string, s *openapi.Schema) {
	if len(c.problems) < maxSuggestions {
		if near := text.Nearest(name, maps.Keys(s.Properties)); near != "" {
			c.reportShape(at.child(name), "unknown field (did you mean %q?)", near)
			return
		}
	}
	c.reportShape(at.child(name), "unknown field")
}

func (c *checker) checkRequired(object map[string]any, s *openapi.Schema, name string, at *field) {
	value, present := object[name]
	switch {
	case value != nil, present && c.custom && !c.lossy:
	case at == nil && (name == "metadata" || name == "status" && c.ignoresStatus && !c.custom):
	case c.lossy:
		c.doubt(at.child(name), "required, unless the CRD gives it a default; /openapi/v2 does not say")
	case c.custom || !mayBeOmitted(s, name):
		c.reportShape(at.child(name), "required")
	}
}

// checkRepeats finds the items that a list of type set or map has twice.
func (c *checker) checkRepeats(items []any, s *openapi.Schema, at *field) {
	first := map[string]int{}
	for i, item := range items {
		what, spelled := "the same", spell(item)
		if _, isObject := item.(map[string]any); isObject && s.ListType == "map" {
			what, spelled = "the same in "+text.List(s.ListMapKeys, 8), keyOf(item, s)
		}
		if earlier, seen := first[spelled]; seen {
			c.report(at.item(i), "duplicate: item %d is %s", earlier, what)
		} else {
			first[spelled] = i
		}
	}
}
