package openapi

import "encoding/json"

// Schema describes a value in the terms of OpenAPI 3.0, whatever the document's version is. A damaged keyword is left
// out, so the schema may accept more values than the publisher meant, but never fewer. It marshals as a JSON schema.
//
// References are not expanded, which keeps recursion finite: call [Schema.Target].
type Schema struct {
	// Name is the schema's name in the document, or "" if it has none.
	Name string `json:"-"`
	Ref  string `json:"$ref,omitempty"`

	// Type is "" if the value may have any type.
	Type        string            `json:"type,omitempty"`
	Format      string            `json:"format,omitempty"`
	Description string            `json:"description,omitempty"`
	Nullable    bool              `json:"nullable,omitempty"`
	Default     json.RawMessage   `json:"default,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`

	Minimum          *float64 `json:"minimum,omitempty"`
	Maximum          *float64 `json:"maximum,omitempty"`
	ExclusiveMinimum bool     `json:"exclusiveMinimum,omitempty"`
	ExclusiveMaximum bool     `json:"exclusiveMaximum,omitempty"`
	MultipleOf       *float64 `json:"multipleOf,omitempty"`

	MinLength *int64 `json:"minLength,omitempty"`
	MaxLength *int64 `json:"maxLength,omitempty"`
	// Pattern compiles with package regexp.
	Pattern string `json:"pattern,omitempty"`

	Items       *Schema `json:"items,omitempty"`
	MinItems    *int64  `json:"minItems,omitempty"`
	MaxItems    *int64  `json:"maxItems,omitempty"`
	UniqueItems bool    `json:"uniqueItems,omitempty"`

	Properties map[string]*Schema `json:"properties,omitempty"`
	Required   []string           `json:"required,omitempty"`
	// AdditionalProperties is the empty schema if the document says true, and {"not": {}} if it says false.
	AdditionalProperties *Schema `json:"additionalProperties,omitempty"`
	MinProperties        *int64  `json:"minProperties,omitempty"`
	MaxProperties        *int64  `json:"maxProperties,omitempty"`

	AllOf []*Schema `json:"allOf,omitempty"`
	AnyOf []*Schema `json:"anyOf,omitempty"`
	OneOf []*Schema `json:"oneOf,omitempty"`
	Not   *Schema   `json:"not,omitempty"`

	Kinds                 []GroupVersionKind `json:"x-kubernetes-group-version-kind,omitempty"`
	IntOrString           bool               `json:"x-kubernetes-int-or-string,omitempty"`
	EmbeddedResource      bool               `json:"x-kubernetes-embedded-resource,omitempty"`
	PreserveUnknownFields bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
	ListType              string             `json:"x-kubernetes-list-type,omitempty"`
	ListMapKeys           []string           `json:"x-kubernetes-list-map-keys,omitempty"`
	MapType               string             `json:"x-kubernetes-map-type,omitempty"`
	PatchStrategy         string             `json:"x-kubernetes-patch-strategy,omitempty"`
	PatchMergeKey         string             `json:"x-kubernetes-patch-merge-key,omitempty"`
	Validations           []ValidationRule   `json:"x-kubernetes-validations,omitempty"`

	document *Document
}

// ValidationRule is a CEL expression that a value of a custom resource must satisfy. Package manifest/cel runs them.
type ValidationRule struct {
	Rule              string `json:"rule"`
	Message           string `json:"message,omitempty"`
	MessageExpression string `json:"messageExpression,omitempty"`
	Reason            string `json:"reason,omitempty"`
	FieldPath         string `json:"fieldPath,omitempty"`
	OptionalOldSelf   bool   `json:"optionalOldSelf,omitempty"`

	_ struct{}
}

// Target returns the schema that s refers to. It follows references. It also follows an allOf with a single reference,
// which Kubernetes uses to give a field a description. Otherwise it returns s itself, so the target of a nil schema is
// nil.
func (s *Schema) Target() *Schema {
	for s != nil {
		switch {
		case s.Ref != "" && s.document != nil:
			s = s.document.schemaAt(s.Ref)
		case len(s.AllOf) == 1 && s.AllOf[0].Ref != "" && s.Properties == nil:
			s = s.AllOf[0]
		default:
			return s
		}
	}
	return nil
}
