package repair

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
	w.loopChecks++
	behind := w.reachOf(ref, 0)
	search := loopSearch{walker: w, budget: w.limits.FanOut}
	if behind.hasRing && behind.routes <= w.limits.FanOut {
		search.start, search.trail = "#"+pointerTo(w.position), map[string]bool{}
		if search.returns(ref) {
			w.warn(diag.ReferenceLoop, diag.Repaired, "%q leads back here without consuming any data; the field accepts anything", ref)
			return false
		}
	}
	if behind.routes > w.limits.FanOut || search.budget < 0 {
		return w.pastLimit("the number of references behind "+strconv.Quote(ref), "FanOut", w.limits.FanOut)
	}
	return true
}

// reach sums up the delegations behind a reference, so that only one with a ring behind it needs a search.
type reach struct {
	// routes counts the ways, not the schemas, since a validator would have to take each.
	routes  int
	hasRing bool
}

func (w *walker) reachOf(ref string, depth int) reach {
	if known, ok := w.reaches[ref]; ok {
		return known
	}
	sum := reach{routes: 1}
	if depth > w.limits.FanOut {
		return reach{routes: depth}
	}
	w.reaches[ref] = reach{hasRing: true} // what comes back to it meanwhile has found one
	for _, d := range w.delegationsOf(ref) {
		if sum.routes <= w.limits.FanOut {
			next := w.reachOf(d.to, depth+1)
			sum = reach{sum.routes + next.routes, sum.hasRing || next.hasRing}
		}
	}
	w.reaches[ref] = sum
	return sum
}

// loopSearch looks for a way back to one place.
type loopSearch struct {
	*walker
	start  string
	trail  map[string]bool
	budget int
}

func (s *loopSearch) returns(ref string) bool {
	if s.budget--; s.budget < 0 || s.trail[ref] {
		return false
	}
	s.trail[ref] = true
	defer delete(s.trail, ref)
	return slices.ContainsFunc(s.delegationsOf(ref), func(d delegation) bool { return d.from == s.start || s.returns(d.to) })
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
			for i := range member.Children {
				found = w.appendDelegations(found, &member.Children[i], at+"/"+name+"/"+strconv.Itoa(i), depth+1)
			}
		case member != nil && name == "not":
			found = w.appendDelegations(found, member, at+"/not", depth+1)
		case member != nil: // a lone schema is mended into a list of one
			found = w.appendDelegations(found, member, at+"/"+name+"/0", depth+1)
		}
	}
	return found
}
