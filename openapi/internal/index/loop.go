package index

import (
	"slices"
	"strconv"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// delegation is a reference by which a schema passes its value, whole, to
// another. Recursion through a property or an item consumes data and ends; a
// ring of delegations does not.
type delegation struct {
	from, to string
}

var combinators = []string{"allOf", "anyOf", "oneOf", "not"}

// Delegates reports whether the schema at a reference may pass its value on. If not, it is in no loop.
func (f *Finder) Delegates(ref string) bool {
	c := f.doc.components[ref]
	return c == nil || c.delegates
}

// Trace follows the schema reference at a place. It reports whether that leads
// back to the place, or else whether there are more ways behind it than the limit allows.
func (f *Finder) Trace(ref, place string) (loops, tooMany bool) {
	behind, limit := f.reachOf(ref, 0), f.doc.Limits.FanOut
	if behind.routes > limit || !behind.hasRing {
		return false, behind.routes > limit
	}
	trail, budget := map[string]bool{}, limit
	var returns func(ref string) bool
	returns = func(ref string) bool {
		if budget--; budget < 0 || trail[ref] {
			return false
		}
		trail[ref] = true
		defer delete(trail, ref)
		return slices.ContainsFunc(f.delegationsOf(ref), func(d delegation) bool {
			return d.from == place || returns(d.to)
		})
	}
	loops = returns(ref)
	return loops, !loops && budget < 0
}

// reach summarises the delegations behind a reference, so that only a reference that leads to a loop needs a search.
type reach struct {
	// routes counts the ways, not the schemas, since a validator would have to take each.
	routes  int
	hasRing bool
}

func (f *Finder) reachOf(ref string, depth int) reach {
	if known, ok := f.reaches[ref]; ok {
		return known
	}
	sum := reach{routes: 1}
	if depth > f.doc.Limits.FanOut {
		return reach{routes: depth}
	}
	f.reaches[ref] = reach{hasRing: true} // what comes back to it meanwhile has found one
	for _, d := range f.delegationsOf(ref) {
		if sum.routes <= f.doc.Limits.FanOut {
			next := f.reachOf(d.to, depth+1)
			sum = reach{sum.routes + next.routes, sum.hasRing || next.hasRing}
		}
	}
	f.reaches[ref] = sum
	return sum
}

func (f *Finder) delegationsOf(ref string) []delegation {
	if !f.Delegates(ref) {
		return nil
	}
	found, known := f.delegations[ref]
	if !known {
		found = f.appendDelegations(nil, new(new(jsontree.Parser).Parse(f.Locate(ref))), ref, 0)
		f.delegations[ref] = found
	}
	return found
}

func (f *Finder) appendDelegations(found []delegation, schema *jsontree.Node, at string, depth int) []delegation {
	if depth > f.doc.Limits.Depth {
		return found
	}
	if member := schema.Get("$ref"); member != nil {
		if to, _ := f.Canonical(member.Text(), at, f.doc.SchemaSection()); to != "" {
			found = append(found, delegation{at, to})
		}
	}
	for _, name := range combinators {
		switch member := schema.Get(name); {
		case member.Is(jsontree.Array):
			for i := range member.Children {
				found = f.appendDelegations(found, &member.Children[i], at+"/"+name+"/"+strconv.Itoa(i), depth+1)
			}
		case member != nil && name == "not":
			found = f.appendDelegations(found, member, at+"/not", depth+1)
		case member != nil: // a lone schema is repaired into a list of one
			found = f.appendDelegations(found, member, at+"/"+name+"/0", depth+1)
		}
	}
	return found
}
