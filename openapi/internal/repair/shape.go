package repair

import (
	"maps"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// A rule mends a node beyond what its shape describes, and reports whether to keep it.
type rule func(*walker, *jsontree.Node) bool

// shape describes what may stand at one place in a document.
type shape struct {
	noun string        // for messages
	code diag.Code     // of the faults in and below it, if not the enclosing shape's
	kind jsontree.Kind // Dropped, the zero value, admits any

	fields   fields   // of an object with fixed members
	required []string // the fields without which it is useless
	each     *shape   // of an array's items, or of an object's other members
	values   []string // that a string may take

	extensible bool   // members named x-… are extensions, not instances of each
	section    string // where references to this shape point, if it may be one
	// repeats marks what Kubernetes writes identically thousands of times, so that a survey checks it once.
	repeats bool
	// gist returns the children that rules still look at in a sound node. They stand in for each repeat of it.
	gist func(*walker, *jsontree.Node) []jsontree.Node
	// foreign marks a field that is JSON Schema or OpenAPI 3.1, but that this grammar's version lacks.
	foreign bool
	// v3Only marks a field that a conversion to Swagger 2.0 cannot carry.
	v3Only bool

	before, after rule
	// standIn takes the place of a damaged value that cannot just be left out.
	standIn func() jsontree.Node
}

type fields map[string]*shape

func (f fields) and(more fields) fields {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func object(noun string, f fields, required ...string) *shape {
	return &shape{noun: noun, kind: jsontree.Object, fields: f, required: required, extensible: true}
}

func arrayOf(item *shape) *shape {
	return &shape{kind: jsontree.Array, each: item}
}

func mapOf(value *shape) *shape {
	return &shape{kind: jsontree.Object, each: value}
}

func oneOf(values ...string) *shape {
	return &shape{kind: jsontree.String, values: values}
}

// then returns a copy of the shape with a rule to run after its content is mended.
func (s shape) then(after rule) *shape {
	s.after = after
	return &s
}

// first returns a copy of the shape with a rule to run before anything else.
func (s shape) first(before rule) *shape {
	s.before = before
	return &s
}

func (s shape) repeated() *shape {
	s.repeats = true
	return &s
}

func (s shape) fromElsewhere() *shape {
	s.foreign = true
	return &s
}

func (s shape) newInV3() *shape {
	s.v3Only = true
	return &s
}

func (s shape) reportedAs(code diag.Code) *shape {
	s.code = code
	return &s
}

func (s shape) in(section string) *shape {
	s.section = section
	return &s
}
