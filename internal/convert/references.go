package convert

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// SettleReferences makes every "$ref" in a document resolve. It is for the references within extensions, which no
// grammar describes, but which tools follow all the same.
//
// For a reference that does not resolve, it tries the places that moved returns, and then the reference itself.
// At each step, it also tries the extension that a field may have become. If all that fails, the member is renamed
// to "x-ref", so that no tool follows it. Within an example or a default it is data, and stays.
func SettleReferences(document []byte, moved func(ref, pointer string) []string) ([]byte, []Loss) {
	root := new(jsontree.Parser).Parse(document)
	s := settler{resolver: newResolver(&root), moved: moved}
	s.visit(s.root, false)
	if !s.changed {
		return document, nil
	}
	return root.Append(make([]byte, 0, len(document))), s.losses
}

type settler struct {
	*resolver
	moved   func(ref, pointer string) []string
	losses  []Loss
	changed bool
}

func (s *settler) visit(v *value, inData bool) {
	for child := range v.children {
		switch {
		case child.Kind >= jsontree.Array:
			s.visit(child, inData || holdsData(child))
		case child.name == "$ref" && child.Kind == jsontree.String && s.locate(child.text()) == nil:
			s.settle(child, inData)
		}
	}
}

var dataFields = []string{"const", "default", "enum", "example", "examples", "x-default", "x-example", "x-examples"}

// namedParts are the objects whose members have names that the author chose.
var namedParts = []string{"definitions", "headers", "parameters", "properties", "requestBodies", "responses", "schemas"}

// holdsData reports whether a member holds instances of a schema. A property or a schema may have the same name.
func holdsData(member *value) bool {
	return slices.Contains(dataFields, member.name) && !slices.Contains(namedParts, member.parent.name)
}

func (s *settler) settle(ref *value, inData bool) {
	written := ref.text()
	for _, candidate := range append(s.moved(written, ref.pointer()), written) {
		if target := s.locateSetAside(candidate); target != nil {
			ref.Replace(jsontree.NewString("#" + (&url.URL{Fragment: target.pointer()}).EscapedFragment()))
			s.changed = true
			return
		}
	}
	if inData {
		return
	}
	name := "x-ref"
	for ref.parent.get(name) != nil {
		name = "x-" + name
	}
	ref.Name, s.changed = []byte(name), true
	s.losses = append(s.losses, Loss{
		Pointer: ref.pointer(),
		Message: fmt.Sprintf("the output has nothing at %q, which an extension refers to; it is kept as %q", written,
			name),
	})
}

// locateSetAside is locate for a reference that may lead through fields that became extensions.
func (s *settler) locateSetAside(ref string) *value {
	steps, ok := stepsOf(ref)
	if !ok {
		return nil
	}
	at := s.root
	for _, step := range steps {
		next := s.child(at, step)
		if next == nil {
			next = s.child(at, "x-"+step)
		}
		at = next
	}
	return at
}
