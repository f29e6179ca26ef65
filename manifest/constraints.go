package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"strings"
	"time"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/openapi"
)

// constraints holds, for each schema, the part that is about the value and not
// its structure, or nil. kube-openapi's validator checks that, as it does in the server.
type constraints map[*openapi.Schema]*spec.Schema

func (cs constraints) of(s *openapi.Schema) *spec.Schema {
	converted, known := cs[s]
	if known {
		return converted
	}
	own := openapi.Schema{
		Enum: s.Enum, Pattern: s.Pattern, MinLength: s.MinLength, MaxLength: s.MaxLength, MultipleOf: s.MultipleOf,
		Minimum: s.Minimum, Maximum: s.Maximum, ExclusiveMinimum: s.ExclusiveMinimum, ExclusiveMaximum: s.ExclusiveMaximum,
		MinItems: s.MinItems, MaxItems: s.MaxItems, UniqueItems: s.UniqueItems, MinProperties: s.MinProperties, MaxProperties: s.MaxProperties,
		AllOf: s.AllOf, AnyOf: s.AnyOf, OneOf: s.OneOf, Not: s.Not,
	}
	data, err := json.Marshal(own)
	if bytes.Contains(data, []byte(`"$ref"`)) { // the validator panics on one
		own.AllOf, own.AnyOf, own.OneOf, own.Not = nil, nil, nil, nil
		data, err = json.Marshal(own)
	}
	if err == nil && string(data) != "{}" {
		if converted = new(spec.Schema); json.Unmarshal(data, converted) != nil {
			converted = nil
		}
	}
	cs[s] = converted
	return converted
}

func (c *checker) checkConstraints(value any, s *openapi.Schema, at *field) {
	converted := c.constraints.of(s)
	if converted == nil || !c.custom && value == "" { // to a Go type the empty string is no value
		return
	}
	result, err := guard.Call(func() (*validate.Result, error) {
		return validate.NewSchemaValidator(converted, nil, "", strfmt.Default).Validate(value), nil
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
	return strings.TrimPrefix(message, ".")
}

// namesFormatsSince is the release from which a server knows the k8s-… formats.
const namesFormatsSince = 34

func (c *checker) checkFormat(value any, s *openapi.Schema, at *field) {
	content, isText := value.(string)
	switch number, isInteger := value.(int64); {
	case isInteger && !c.custom && s.Format == "int32" && (number < math.MinInt32 || number > math.MaxInt32): // the server does not hold a CRD to it
		c.report(at, "does not fit in 32 bits")
	case !isText || s.Format == "":
	case c.custom:
		known := strfmt.Default.ContainsName(s.Format) && (!strings.HasPrefix(s.Format, "k8s-") || c.release >= namesFormatsSince)
		if known && !strfmt.Default.Validates(s.Format, content) {
			c.report(at, "must have the format %s", s.Format)
		}
	case s.Format == "byte":
		if _, err := base64.StdEncoding.DecodeString(content); err != nil {
			c.report(at, "must be base64")
		}
	case s.Format == "date-time":
		if _, err := time.Parse(time.RFC3339, content); err != nil {
			c.report(at, "must be a time such as 2006-01-02T15:04:05Z")
		}
	}
}
