package export

import (
	"cmp"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// adapt makes the repaired node at the current place fit for strict loaders.
func (e *exporter) adapt(n *jsontree.Node, s *repair.Shape) {
	if s.Via != nil && n.Kind != jsontree.Bool {
		s = s.Via
	}
	enclosing := e.Code
	e.Code = cmp.Or(s.Code, enclosing)
	if !e.adaptOrRefuse(n, s) {
		s.Discard(n)
	}
	e.Code = enclosing
}

func (e *exporter) adaptOrRefuse(n *jsontree.Node, s *repair.Shape) bool {
	switch {
	case s.Role == repair.Piece:
		return true
	case s.Role == repair.FreeForm:
		keep := e.Scrub(n)
		e.hasFreeReferences = e.hasFreeReferences || holdsReference(n)
		return keep
	case s.Role == repair.Mapping:
		e.pointAtName(n)
	case n.Kind == jsontree.Array:
		for item := range e.Children(n) {
			e.adapt(item, s.Each)
		}
		if s.Role == repair.Set || s.Role == repair.Requirements { // Swagger 2.0 forbids a repeat in these lists
			dropRepeatedValues(n)
		}
		// An empty list of requirements means that there are none.
		return s.Role != repair.Requirements || n.Len() > 0 || len(n.Children) == 0
	case n.Kind == jsontree.Object:
		return e.adaptObject(n, s)
	}
	return true
}

func (e *exporter) adaptObject(n *jsontree.Node, s *repair.Shape) bool {
	isReference, content := s.Section != "" && s.Role != repair.Schema && n.Get("$ref") != nil, n
	if isReference {
		content = e.Behind(n, s)
	}
	if content == nil {
		return false
	}
	if why := e.refusal(content, s); why != "" {
		return e.Lose("%s; it is left out", why)
	}
	if isReference {
		return e.adaptReference(n, s)
	}
	if adaptation := adaptations[s.Role]; adaptation != nil {
		adaptation(e, n)
	}
	var setAside []*jsontree.Node
	for member := range e.Children(n) {
		field := s.Member(member.Name)
		if field.Since > e.newest {
			e.loseField(member, field.Since)
			setAside, field = append(setAside, member), &repair.Shape{Role: repair.FreeForm}
		}
		e.adapt(member, field)
	}
	repair.Demote(n, setAside...)
	switch s.Role {
	case repair.Schema:
		e.finishSchema(n)
	case repair.Requirement:
		e.renameSchemes(n)
	default:
	}
	return true
}

func (e *exporter) loseField(member *jsontree.Node, since index.Release) {
	if since <= e.Doc.Release { // otherwise the field was reported as a fault
		e.Lose("OpenAPI 3.0 has no %q; it is kept as an extension", member.Name)
	}
}

// adaptReference replaces a reference with a copy of its target, unless the target is a component of the right section
// and keeps its name. Strict loaders follow no other reference.
func (e *exporter) adaptReference(n *jsontree.Node, s *repair.Shape) bool {
	ref := n.Get("$ref").Text()
	c, isComponent := e.Doc.Component(ref), e.Depth() <= strings.Count(e.Doc.SchemaSection(), "/")
	if c == nil || c.Section != s.Section || e.components.of(c) != c.Name || isComponent || s.Role == repair.MediaType {
		return e.Inline(ref, e.Behind(n, s).Append(nil), func(copied jsontree.Node) bool {
			n.Replace(copied)
			return e.Visit(n, s) && e.adaptObject(n, s) // the visit holds the copy to the limit on nesting
		})
	}
	for sibling := range n.All {
		if string(sibling.Name) != "$ref" {
			e.Lose("%q beside a reference is left out", sibling.Name)
			sibling.Drop()
		}
	}
	return true
}
