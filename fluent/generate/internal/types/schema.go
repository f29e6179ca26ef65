package types

import (
	"cmp"
	"strings"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/openapi"
)

// place is where a schema stands.
type place struct {
	kind *kind
	// name is the one that a type declared here asks for.
	name string
	// owner is the kind or the named schema, and path is the way from it, such as spec.ports[].
	owner, path string
	// described is set if the schema's description is on a field already.
	described bool
	// keepsUnknown is set for the items of a list that preserves unknown fields.
	keepsUnknown bool
	// nesting counts the lists and maps between the field and this place.
	nesting int
}

func (at place) inside(step string) place {
	at.path, at.described, at.nesting = at.path+step, false, at.nesting+1
	return at
}

// typeOf returns the Go type of a value, and declares that type if it is new. If the schema does not tell, the type
// holds any JSON.
func (p *Package) typeOf(s *openapi.Schema, at place) *goType {
	target := s.Target()
	if target == nil {
		return openType
	}
	if target == s {
		return p.newType(s, at)
	}
	if p.named[target] == nil {
		p.named[target] = openType // for a list or a map that holds itself
		if target.Name != "" {
			short := target.Name[strings.LastIndexAny(target.Name, "./")+1:]
			at = place{kind: at.kind, name: gocode.Verbatim(short), owner: target.Name}
		}
		p.named[target] = p.newType(target, at)
	}
	return p.named[target]
}

func (p *Package) newType(s *openapi.Schema, at place) *goType {
	if known := knownType(s); known != nil {
		return known
	}
	switch s.Type {
	case "string":
		return p.enumOr(stringType, s, at)
	case "integer":
		return p.enumOr(integerType, s, at)
	case "number":
		return numberType
	case "boolean":
		return boolType
	case "array":
		at.keepsUnknown = at.keepsUnknown || s.PreserveUnknownFields
		return p.elementOf(slice, s.Items, at.inside("[]")).within(slice)
	case "object":
		return p.objectType(s, at)
	}
	if len(s.Properties) > 0 && !s.PreserveUnknownFields {
		return p.objectType(s, at)
	}
	return openType
}

func (p *Package) objectType(s *openapi.Schema, at place) *goType {
	switch {
	case declaresFields(s):
	case allowsMore(s):
		at.keepsUnknown = false
		return p.elementOf(stringMap, s.AdditionalProperties, at.inside(".*")).within(stringMap)
	case isOpen(s, at):
		return openType
	}
	return p.declareStruct(s, p.names.Claim(at.name), at).goType()
}

func (p *Package) elementOf(container form, s *openapi.Schema, at place) *goType {
	t := p.typeOf(s, at)
	if isNullable(s) {
		return t.orNil()
	}
	if container == stringMap || at.nesting > 1 {
		return withAlias(t, targetOf(s), at)
	}
	return t
}

func isNullable(s *openapi.Schema) bool {
	return s != nil && (s.Nullable || cmp.Or(s.Target(), s).Nullable)
}

// declaresFields reports whether an object has properties, apart from those that a server adds to an embedded resource.
func declaresFields(s *openapi.Schema) bool {
	for name := range s.Properties {
		if !s.EmbeddedResource || objectFields[name] == nil {
			return true
		}
	}
	return false
}

// allowsMore reports whether additionalProperties is there, and is not false.
func allowsMore(s *openapi.Schema) bool {
	more := s.AdditionalProperties
	return more != nil && (more.Not == nil || more.Type != "")
}

// isOpen reports whether an object can have fields that its schema does not declare.
func isOpen(s *openapi.Schema, at place) bool {
	return !at.kind.Pruned || at.keepsUnknown || s.PreserveUnknownFields || s.EmbeddedResource || allowsMore(s)
}
