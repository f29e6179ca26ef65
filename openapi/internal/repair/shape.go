package repair

import (
	"maps"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// A rule repairs a node beyond what its shape describes, and reports whether to keep it.
type rule func(*Walker, *jsontree.Node) bool

// Role says what a shape stands for, so that the export can adapt a repaired node.
type Role int

// The roles. Most shapes have none.
const (
	FreeForm Role = iota + 1 // any JSON value
	Piece                    // a path or a named schema, which the walk of the frame leaves alone
	Schema
	Mapping // of a discriminator: a reference to a schema
	Parameter
	Header
	Items // of a parameter or a header in Swagger 2.0
	Set   // a list in which a repeated item means nothing
	MediaType
	Encoding
	Example
	Response
	Server
	SecurityScheme
	Scopes
	Requirement // of security
	Requirements
)

// Shape describes what may stand at one place in a document.
type Shape struct {
	Noun    string    // for messages
	Code    diag.Code // of the faults in and below it, if not the enclosing shape's
	Role    Role
	Since   index.Release // the first in which this field exists
	Section string        // where references to this shape point, if it may be one
	Each    *Shape        // of an array's items, or of an object's other members
	// Present is a field that must be there, but that may be "".
	Present string
	// Via is the shape with which the rule of a shape without a kind walks an object.
	Via *Shape

	kind       jsontree.Kind // Dropped, the zero value, admits any
	fields     fields        // of an object with fixed members
	required   []string      // the fields without which it is useless
	values     []string      // that a string may take
	extensible bool          // members named x-… are extensions, not instances of Each
	// repeats marks what Kubernetes writes identically thousands of times, so that [Endpoints] repairs it once.
	repeats bool

	before, after rule
	// standIn returns the value that replaces a damaged one, where the parent cannot do without it.
	standIn func() jsontree.Node
}

// Member returns the shape of an object's member, or nil if it cannot have one of that name.
func (s *Shape) Member(name []byte) *Shape {
	if field := s.fields[string(name)]; field != nil {
		return field
	}
	if s.extensible && IsExtension(name) {
		return anything
	}
	return s.Each
}

// Discard takes a value of this shape out of the document.
func (s *Shape) Discard(n *jsontree.Node) {
	if s.standIn != nil {
		n.Replace(s.standIn())
	} else {
		n.Drop()
	}
}

type fields map[string]*Shape

func (f fields) and(more fields) fields {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func object(noun string, f fields, required ...string) *Shape {
	return &Shape{Noun: noun, kind: jsontree.Object, fields: f, required: required, extensible: true}
}

func arrayOf(item *Shape) *Shape { return &Shape{kind: jsontree.Array, Each: item} }

func mapOf(value *Shape) *Shape { return &Shape{kind: jsontree.Object, Each: value} }

func oneOf(values ...string) *Shape { return &Shape{kind: jsontree.String, values: values} }

// The methods below return a changed copy of a shape.

// first gives it a rule to run before anything else.
func (s Shape) first(before rule) *Shape { s.before = before; return &s }

// then gives it a rule to run after its content is repaired.
func (s Shape) then(after rule) *Shape { s.after = after; return &s }

func (s Shape) as(role Role) *Shape { s.Role = role; return &s }

func (s Shape) in(section string) *Shape { s.Section = section; return &s }

func (s Shape) repeated() *Shape { s.repeats = true; return &s }

func (s Shape) reportedAs(code diag.Code) *Shape { s.Code = code; return &s }

func (s Shape) since(release index.Release) *Shape { s.Since = release; return &s }

func (s Shape) with(field string) *Shape { s.Present = field; return &s }
