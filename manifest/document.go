package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/text"
)

// Document is one object and where it came from. A Document that you build yourself needs only Object; see [FromObjects].
type Document struct {
	File string
	Line int
	// Object is nil if the document could not be read.
	Object *unstructured.Unstructured
	// Problems say why Object is nil. If Object is set, they report duplicate keys; Object has the last value of each.
	Problems []Problem

	positions position
}

// Problem is one thing that is wrong with a document.
type Problem struct {
	// Field is a path such as spec.ports[0].port, or "" for the whole document.
	Field   string `json:"field"`
	Line    int    `json:"line"`
	Message string `json:"message"`

	_ struct{}
}

// String returns the field and the message, safe for a terminal.
func (p Problem) String() string {
	if p.Field == "" {
		return text.Line(p.Message)
	}
	return text.Line(p.Field + ": " + p.Message)
}

// position is the line of a value, and the lines of the values within it.
type position struct {
	key      string
	line     int
	children []position
}

// field is the path from an object's root to a value. Nil is the root.
type field struct {
	parent *field
	key    string
	index  int // if not negative, it is an item of a list
}

func (f *field) child(key string) *field { return &field{f, key, -1} }
func (f *field) item(index int) *field   { return &field{f, "", index} }

func (f *field) String() string {
	switch {
	case f == nil:
		return ""
	case f.index >= 0:
		return f.parent.String() + "[" + strconv.Itoa(f.index) + "]"
	case f.key == "" || strings.ContainsAny(f.key, ".[]"):
		return f.parent.String() + "[" + text.Clip(f.key, 400) + "]"
	case f.parent == nil:
		return text.Clip(f.key, 400)
	}
	return f.parent.String() + "." + text.Clip(f.key, 400)
}

// find returns the position of a field or, if the manifest lacks the field, of its nearest parent.
func (p *position) find(f *field) (found *position, exact bool) {
	if f == nil {
		return p, true
	}
	if found, exact = p.find(f.parent); !exact {
		return found, false
	}
	for i := range slices.Backward(found.children) {
		if i == f.index || f.index < 0 && found.children[i].key == f.key {
			return &found.children[i], true
		}
	}
	return found, false
}

func (d *Document) problem(at *field, format string, args ...any) Problem {
	found, _ := d.positions.find(at)
	return Problem{Field: at.String(), Line: max(found.line, d.Line), Message: fmt.Sprintf(format, args...)}
}
