package types

import (
	"cmp"
	"slices"

	"github.com/kubefluent/kubefluent/openapi"
)

// controller-gen reads markers in three places: on a type, on a field, and on a field for the items of its list.
// A struct and an enum carry their own markers, so that they keep them when an operator embeds them. Other values
// get theirs on the field. A map's values and nested items have no such place, so they get an alias to carry them.

const preserveUnknown = "kubebuilder:pruning:PreserveUnknownFields"

// quantityPattern is the pattern that controller-gen gives every resource.Quantity.
const quantityPattern = `^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|` +
	`([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$`

// markers returns those of a struct's declaration.
func (t *structType) markers() []string {
	s := t.schema
	own := ruleMarkers(s)
	if !t.hasOthers { // see [goType.valueMarkers]
		own = append(sizeMarkers(s), own...)
	}
	if s.EmbeddedResource && !t.isRoot {
		own = append(own, "XEmbeddedResource")
	}
	markers := prefixed(validation, own)
	if s.PreserveUnknownFields || allowsMore(s) || t.hasUntagged {
		markers = append(markers, preserveUnknown)
	}
	if s.MapType != "" {
		markers = append(markers, "structType="+s.MapType)
	}
	return markers
}

func (f field) markers() (markers []string) {
	if f.required {
		markers = append(markers, "required")
	}
	if isNullable(f.schema) {
		markers = append(markers, "nullable")
	}
	s, t := targetOf(f.schema), f.goType.withoutPointer()
	if value := firstDefault(f.schema, s); value != nil {
		markers = append(markers, defaultMarker(value))
	}
	if t == numberType { // for a float64, controller-gen would ask for allowDangerousTypes
		return append(markers,
			prefixed(validation, append([]string{"Schemaless", "Type=number"}, t.valueMarkers(s)...))...)
	}
	if !t.fitsControllerGen(s) {
		return append(markers, schemalessMarkers(t, s)...)
	}
	markers = append(markers, prefixed(validation, t.valueMarkers(s))...)
	switch {
	case t.form == slice:
		markers = append(markers, listMarkers(f.schema, t)...)
		items := t.elem.withoutPointer().valueMarkers(targetOf(s.Items))
		markers = append(markers, prefixed(validation+"items:", items)...)
	case t.form == stringMap && s.MapType != "":
		markers = append(markers, "mapType="+s.MapType)
	}
	return markers
}

func targetOf(s *openapi.Schema) *openapi.Schema {
	return cmp.Or(s.Target(), &openapi.Schema{})
}

func firstDefault(field, target *openapi.Schema) []byte {
	if field.Default != nil {
		return field.Default
	}
	return target.Default
}

// valueMarkers returns the markers of a value that the declaration of its type does not carry.
func (t *goType) valueMarkers(s *openapi.Schema) []string {
	switch {
	case t.alias != nil || t.isEnum:
		return nil
	case t.form == generated:
		// controller-gen does not know that a struct with MarshalJSON is an object, and a Type marker on that
		// struct would hide its fields.
		if size := sizeMarkers(s); t.structure.hasOthers && size != nil {
			return append([]string{"Type=object"}, size...)
		}
		return nil
	case t.from != library{}:
		return t.libraryMarkers(s)
	case t.form == slice || t.form == stringMap:
		markers := keywordMarkers(s, s.Type)
		if s.PreserveUnknownFields {
			markers = append(markers, "XPreserveUnknownFields")
		}
		return markers
	}
	derived := map[*goType]string{integerType: "int64", bytesType: "byte"}[t]
	return append(formatMarkers(s, derived), keywordMarkers(s, s.Type)...)
}

// libraryMarkers is for apimachinery's types. controller-gen adds their schemas only after it has checked the
// markers, so a marker for text must say again what the type is.
func (t *goType) libraryMarkers(s *openapi.Schema) []string {
	restated, text := "XIntOrString", textMarkers(s)
	switch t {
	case timeType, microTimeType:
		restated = "Type=string"
	case quantityType:
		text = countMarkers("Length", s.MinLength, s.MaxLength)
	}
	if text == nil {
		return anyTypeMarkers(s)
	}
	return slices.Concat([]string{restated}, text, anyTypeMarkers(s))
}

func listMarkers(written *openapi.Schema, list *goType) (markers []string) {
	s := written
	if s.ListType == "" {
		s = targetOf(written)
	}
	// The maps in a set must be atomic, and no marker can say that of items.
	if s.ListType == "" || s.ListType == "set" && list.elem.form == stringMap {
		return nil
	}
	markers = append(markers, "listType="+s.ListType)
	for _, key := range s.ListMapKeys {
		if s.ListType == "map" {
			markers = append(markers, "listMapKey="+word(key))
		}
	}
	return markers
}

// fitsControllerGen reports whether the schema that controller-gen derives from a type accepts every valid value.
// It takes a json.RawMessage for base64, has one pattern for all quantities, and has no marker for null elements.
func (t *goType) fitsControllerGen(s *openapi.Schema) bool {
	element := s.Items
	switch {
	case t == openType:
		return false
	case t == quantityType:
		return s.Pattern == "" || s.Pattern == quantityPattern
	case t.form == stringMap:
		element = s.AdditionalProperties
	case t.form != slice:
		return true
	}
	return !isNullable(element) && t.elem.fitsControllerGen(targetOf(element))
}

// schemalessMarkers describes a field without the help of its Go type. That reaches no deeper than the field itself.
func schemalessMarkers(t *goType, s *openapi.Schema) []string {
	own := []string{"Schemaless"}
	if t == quantityType {
		return prefixed(validation, slices.Concat(own, []string{"XIntOrString"}, keywordMarkers(s, "string")))
	}
	if s.Type == "object" {
		own = slices.Concat(own, []string{"Type=object"}, sizeMarkers(s))
	}
	// A rule that reads a declared field or an element would no longer compile.
	if t == openType && (len(s.Properties) == 0 || s.EmbeddedResource) {
		own = append(own, anyTypeMarkers(s)...)
	}
	if s.EmbeddedResource {
		own = append(own, "XEmbeddedResource")
	}
	markers := append(prefixed(validation, own), preserveUnknown)
	if s.Type == "object" && s.MapType != "" {
		markers = append(markers, "mapType="+s.MapType)
	}
	return markers
}

// aliasType is another name for a string, a number or a boolean. It exists only to carry markers.
type aliasType struct {
	name    string
	base    *goType
	at      place
	markers []string
}

// withAlias returns the type of an element that no field's markers reach. It has an alias if it needs markers.
func withAlias(t *goType, s *openapi.Schema, at place) *goType {
	if !slices.Contains([]*goType{stringType, integerType, numberType, boolType}, t) {
		return t
	}
	markers := keywordMarkers(s, s.Type)
	if t != integerType { // controller-gen would give an alias of int64 both formats
		markers = append(formatMarkers(s, ""), markers...)
	}
	if len(markers) == 0 {
		return t
	}
	aliased := *t
	aliased.alias = &aliasType{base: t, at: at, markers: prefixed(validation, markers)}
	at.kind.aliases = append(at.kind.aliases, aliased.alias)
	return &aliased
}
