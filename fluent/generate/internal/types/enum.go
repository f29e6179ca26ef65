package types

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/openapi"
)

// enumType is a string or an integer with constants. It holds any other value too, since a newer schema may allow more.
type enumType struct {
	name   string
	base   *goType
	schema *openapi.Schema
	at     place
	// values are in the schema's order, as text, and constants has the name of each.
	values    []string
	constants map[string]string
}

func (p *Package) enumOr(base *goType, s *openapi.Schema, at place) *goType {
	e := &enumType{base: base, schema: s, at: at, constants: map[string]string{}}
	for _, raw := range s.Enum {
		value, fits := enumValue(base, raw)
		if _, repeated := e.constants[value]; fits && !repeated {
			e.values, e.constants[value] = append(e.values, value), ""
		}
	}
	if len(e.values) == 0 {
		return base
	}
	e.name, at.kind.enums = p.names.Claim(at.name), append(at.kind.enums, e)
	return &goType{name: e.name, isEnum: true}
}

func enumValue(base *goType, raw json.RawMessage) (value string, fits bool) {
	if base == integerType {
		number, err := strconv.ParseInt(string(raw), 10, 64)
		return strconv.FormatInt(number, 10), err == nil
	}
	err := json.Unmarshal(raw, &value)
	return value, err == nil && string(raw) != "null"
}

func (e *enumType) nameConstants(names gocode.Scope) {
	for _, value := range slices.SortedFunc(slices.Values(e.values), gocode.PlainFirst) {
		words := gocode.Words(value)
		if len(value) > 1 && strings.HasPrefix(value, "-") {
			words = "Minus" + words
		}
		e.constants[value] = names.Claim(e.name + words)
	}
}

func (e *enumType) write(f *gocode.File) {
	f.TypeMarkers(prefixed(validation, e.base.valueMarkers(e.schema)))
	f.Comment(e.at.describe(e.name, e.schema)...)
	f.Printf("type %s %s", e.name, e.base.name)
	f.Comment("The known values of " + e.name + ".")
	f.Printf("const (")
	for _, value := range e.values {
		literal := value
		if e.base == stringType {
			literal = strconv.Quote(value)
		}
		f.Printf("%s %s = %s", e.constants[value], e.name, literal)
	}
	f.Printf(")")
}
