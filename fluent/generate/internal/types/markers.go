package types

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/kubefluent/kubefluent/openapi"
)

// This file spells a schema's keywords as kubebuilder's markers. placement.go decides where each one stands.
// controller-gen fails on a marker that does not fit the type of its value, so each function is for one JSON type.

// validation starts the markers that can also be given for a list's items. The functions here leave it out.
const validation = "kubebuilder:validation:"

// keywordMarkers returns the markers of a value that has a JSON type, and that controller-gen knows to have it.
func keywordMarkers(s *openapi.Schema, jsonType string) []string {
	var own []string
	switch jsonType {
	case "string":
		own = textMarkers(s)
	case "integer", "number":
		own = numberMarkers(s, jsonType == "integer")
	case "array":
		own = countMarkers("Items", s.MinItems, s.MaxItems)
		if s.UniqueItems {
			own = append(own, "UniqueItems=true")
		}
	case "object":
		own = sizeMarkers(s)
	}
	return append(own, anyTypeMarkers(s)...)
}

// anyTypeMarkers returns the markers that fit a value of any type.
func anyTypeMarkers(s *openapi.Schema) []string {
	return append(enumMarkers(s), ruleMarkers(s)...)
}

func textMarkers(s *openapi.Schema) []string {
	markers := countMarkers("Length", s.MinLength, s.MaxLength)
	if s.Pattern != "" {
		markers = append(markers, "Pattern="+quoted(s.Pattern))
	}
	return markers
}

func sizeMarkers(s *openapi.Schema) []string {
	return countMarkers("Properties", s.MinProperties, s.MaxProperties)
}

func countMarkers(unit string, least, most *int64) (markers []string) {
	if least != nil {
		markers = append(markers, fmt.Sprintf("Min%s=%d", unit, *least))
	}
	if most != nil {
		markers = append(markers, fmt.Sprintf("Max%s=%d", unit, *most))
	}
	return markers
}

func numberMarkers(s *openapi.Schema, isInteger bool) (markers []string) {
	add := func(name string, number *float64, isExclusive bool) {
		if number == nil || isInteger && *number != math.Trunc(*number) { // controller-gen refuses such a fraction
			return
		}
		markers = append(markers, name+"="+strconv.FormatFloat(*number, 'f', -1, 64))
		if isExclusive {
			markers = append(markers, "Exclusive"+name+"=true")
		}
	}
	add("Minimum", s.Minimum, s.ExclusiveMinimum)
	add("Maximum", s.Maximum, s.ExclusiveMaximum)
	add("MultipleOf", s.MultipleOf, false)
	return markers
}

// formatMarkers overrules the format that controller-gen derives from the Go type, if the schema has another.
func formatMarkers(s *openapi.Schema, derived string) []string {
	if s.Format == derived {
		return nil
	}
	return []string{"Format=" + word(s.Format)}
}

// enumMarkers returns none if a value has no spelling in a marker, because a shorter list would accept less.
func enumMarkers(s *openapi.Schema) []string {
	if len(s.Enum) == 0 {
		return nil
	}
	values := make([]string, len(s.Enum))
	for i, raw := range s.Enum {
		var value any
		if err := json.Unmarshal(raw, &value); err != nil {
			return nil
		}
		switch value := value.(type) {
		case string:
			values[i] = strconv.Quote(value)
		case bool:
			values[i] = strconv.FormatBool(value)
		case float64:
			values[i] = spellNumber(raw, value)
		default:
			return nil
		}
	}
	return []string{"Enum={" + strings.Join(values, ",") + "}"}
}

// spellNumber keeps every digit of an integer, which a float64 may not hold.
func spellNumber(raw json.RawMessage, value float64) string {
	if _, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return string(raw)
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

var ruleReasons = []string{"FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"}

func ruleMarkers(s *openapi.Schema) (markers []string) {
	for _, rule := range s.Validations {
		if rule.Rule == "" {
			continue
		}
		arguments := []string{"rule=" + strconv.Quote(rule.Rule)}
		add := func(name, text string) {
			if text != "" {
				arguments = append(arguments, name+"="+strconv.Quote(text))
			}
		}
		add("message", rule.Message)
		add("messageExpression", rule.MessageExpression)
		add("fieldPath", rule.FieldPath)
		if slices.Contains(ruleReasons, rule.Reason) {
			add("reason", rule.Reason)
		}
		if rule.OptionalOldSelf {
			arguments = append(arguments, "optionalOldSelf=true")
		}
		markers = append(markers, "XValidation:"+strings.Join(arguments, ","))
	}
	return markers
}

// defaultMarker returns the whole marker for a default. "default" takes JSON, but reads each number as a float64.
func defaultMarker(raw json.RawMessage) string {
	if number, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return fmt.Sprintf("kubebuilder:default=%d", number)
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, raw) // a schema holds only valid JSON
	var marker strings.Builder
	for _, r := range "default=" + compact.String() {
		if strconv.IsPrint(r) {
			marker.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) { // it stands within a string, where JSON allows an escape
			fmt.Fprintf(&marker, `\u%04x`, unit)
		}
	}
	return marker.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// word quotes a marker's argument only if it must.
func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// quoted prefers back quotes, which keep the backslashes of a pattern readable.
func quoted(text string) string {
	if strconv.CanBackquote(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

func prefixed(prefix string, markers []string) []string {
	whole := make([]string, len(markers))
	for i, marker := range markers {
		whole[i] = prefix + marker
	}
	return whole
}
