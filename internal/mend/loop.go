package mend

import (
	"slices"
	"strconv"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// delegation is a reference by which a schema passes its value, whole, to
// another. Recursion through a property or an item consumes data and ends; a
// ring of delegations does not.
type delegation struct {
	from, to string
}

// terminates reports whether the schema reference at the current position can be followed to an end.
func (w *walker) terminates(ref string) bool {
	if c := w.components[ref]; c != nil && !c.delegates {
		return true
	}
	search := loopSearch{walker: w, start: "#" + pointerTo(w.position), budget: w.limits.FanOut}
	switch {
	case search.returns(ref):
		w.warn(diag.ReferenceLoop, diag.Repaired, "%q leads back here without consuming any data; the field accepts anything", ref)
		return false
	case search.budget < 0:
		return w.pastLimit("the number of references behind "+strconv.Quote(ref), "FanOut", w.limits.FanOut)
	}
	return true
}

// loopSearch counts routes, not schemas, since a validator would have to take each.
type loopSearch struct {
	*walker
	start  string
	trail  []string
	budget int
}

func (s *loopSearch) returns(ref string) bool {
	if s.budget--; s.budget < 0 || slices.Contains(s.trail, ref) {
		return false
	}
	if len(s.trail) > s.limits.Depth {
		s.budget = -1
		return false
	}
	s.trail = append(s.trail, ref)
	found := slices.ContainsFunc(s.delegationsOf(ref), func(d delegation) bool { return d.from == s.start || s.returns(d.to) })
	s.trail = s.trail[:len(s.trail)-1]
	return found
}

func (w *walker) delegationsOf(ref string) []delegation {
	if c := w.components[ref]; c != nil && !c.delegates {
		return nil
	}
	found, known := w.delegations[ref]
	if !known {
		found = w.appendDelegations(nil, new(new(jsontree.Parser).Parse(w.locate(ref).Raw)), ref, 0)
		w.delegations[ref] = found
	}
	return found
}

func (w *walker) appendDelegations(found []delegation, schema *jsontree.Node, at string, depth int) []delegation {
	if depth > w.limits.Depth {
		return found
	}
	if member := schema.Get("$ref"); member != nil {
		if to, _ := w.canonical(member.Text(), w.grammar.schema.section); to != "" {
			found = append(found, delegation{at, to})
		}
	}
	for _, name := range combinators {
		switch member := schema.Get(name); {
		case member.Is(jsontree.Array):
			for i := range member.Kids {
				found = w.appendDelegations(found, &member.Kids[i], at+"/"+name+"/"+strconv.Itoa(i), depth+1)
			}
		case member != nil && name == "not":
			found = w.appendDelegations(found, member, at+"/not", depth+1)
		case member != nil: // a lone schema is mended into a list of one
			found = w.appendDelegations(found, member, at+"/"+name+"/0", depth+1)
		}
	}
	return found
}
