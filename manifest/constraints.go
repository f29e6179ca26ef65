package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
)

// constraints is the part of a schema that restricts a value, as opposed to its structure.
// It is prepared once, and then checks many values.
type constraints struct {
	// others holds all the constraints but enum, or is nil. kube-openapi's validator checks them, as in the server.
	others *spec.Schema
	// enum is a map of its own, because that validator would search the whole list for each value.
	enum    map[string]bool
	choices string // the enum, for a message
}

// maxChoices is how much of an enum a message lists.
const maxChoices = 30

type constraintCache struct {
	release  uint // 0 if the server's release is unknown
	bySchema map[*openapi.Schema]*constraints
}

func (cache constraintCache) of(s *openapi.Schema) *constraints {
	if cache.bySchema[s] == nil {
		cache.bySchema[s] = newConstraints(s, cache.release)
	}
	return cache.bySchema[s]
}

func newConstraints(s *openapi.Schema, release uint) *constraints {
	c := &constraints{others: otherConstraints(s, release), enum: make(map[string]bool, len(s.Enum))}
	choices := make([]any, len(s.Enum))
	for i, raw := range s.Enum {
		if kjson.Unmarshal(raw, &choices[i]) == nil {
			c.enum[spell(choices[i])] = true
		}
	}
	if len(choices) > maxChoices {
		choices = append(choices[:maxChoices], "…")
	}
	c.choices = fmt.Sprint(choices)
	return c
}

// spell returns a value as JSON, so that equal values have the same text.
func spell(value any) string {
	spelled, _ := json.Marshal(value) //nolint:errchkjson // it came from JSON
	return string(spelled)
}

func otherConstraints(s *openapi.Schema, release uint) *spec.Schema {
	own := openapi.Schema{
		Pattern:          s.Pattern,
		MinLength:        s.MinLength,
		MaxLength:        s.MaxLength,
		MultipleOf:       s.MultipleOf,
		Minimum:          s.Minimum,
		Maximum:          s.Maximum,
		ExclusiveMinimum: s.ExclusiveMinimum,
		ExclusiveMaximum: s.ExclusiveMaximum,
		MinItems:         s.MinItems,
		MaxItems:         s.MaxItems,
		MinProperties:    s.MinProperties,
		MaxProperties:    s.MaxProperties,
		AllOf:            s.AllOf,
		AnyOf:            s.AnyOf,
		OneOf:            s.OneOf,
		Not:              s.Not,
	}
	data, err := json.Marshal(own)
	if bytes.Contains(data, []byte(`"$ref"`)) { // the validator panics on a reference
		own.AllOf, own.AnyOf, own.OneOf, own.Not = nil, nil, nil, nil
		data, err = json.Marshal(own)
	}
	converted := new(spec.Schema)
	if err != nil || string(data) == "{}" || json.Unmarshal(data, converted) != nil {
		return nil
	}
	dropUnknownFormats(converted, release)
	if checksRange(s, release) { // the bounds must fit the format too
		converted.Type, converted.Format = []string{s.Type}, s.Format
	}
	return converted
}

func (c *checker) checkConstraints(value any, s *openapi.Schema, at *field) {
	own := c.constraints.of(s)
	switch {
	case !c.custom && value == "": // a built-in type treats the empty string as an absent value
		return
	case len(own.enum) > 0 && !own.enum[spell(value)]:
		c.reportShape(at, "should be one of %s", own.choices)
		return
	case own.others == nil:
		return
	}
	result, err := guard.Call(func() (*validate.Result, error) {
		return validate.NewSchemaValidator(own.others, nil, "", strfmt.Default).Validate(value), nil
	})
	switch {
	case err != nil:
		c.doubt(at, "kube-openapi could not check it: %v", err)
	case len(result.Errors) > 0:
		c.report(at, "%s", reword(result.Errors[0].Error()))
	}
}

// reword drops the validator's own name for the place, and any value that it quotes.
func reword(message string) string {
	message = strings.TrimSpace(strings.Replace(strings.TrimPrefix(message, `""`), " in body ", " ", 1))
	if before, _, quotes := strings.Cut(message, `: "`); quotes && strings.Contains(before, "must be of type") {
		return before
	}
	return strings.TrimSuffix(strings.TrimPrefix(message, "."), " in")
}
