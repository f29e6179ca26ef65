package repair

import (
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// Leaving out a keyword widens a schema: the schema accepts more values. Within "not", that makes the enclosing schema
// accept fewer values. Within "oneOf", it can let two branches match, which is a refusal too. So if a schema within
// them or behind their references was widened, "not" is removed and "oneOf" becomes "anyOf".

// meaning is what a walker knows of changes to the meaning of schemas.
type meaning struct {
	unapplied int      // counts valid assertions that were left out
	restated  int      // counts the faults whose repair kept the meaning
	watching  int      // counts the open visits that want refs
	refs      []string // the schema references that they have met
	// summing is set for a walk that only asks whether a schema is widened at all.
	summing bool
}

// widening records whether the repair widened one schema, without regard to the schemas that it refers to.
type widening struct {
	refs           []string
	widened, exact bool // exact: neither it nor anything behind it is widened
}

// leaveUnapplied is the rule of an assertion that OpenAPI 3.0 lacks.
func leaveUnapplied(w *Walker, _ *jsontree.Node) bool {
	w.unapplied++
	return true
}

// restate reports a fault whose repair accepts exactly the values that the publisher meant.
func (w *Walker) restate(code diag.Code, action diag.Action, format string, args ...any) {
	w.restated++
	w.Warn(code, action, format, args...)
}

// widenings counts the changes so far that may have made a schema accept more.
func (w *Walker) widenings() int {
	return w.Count - w.restated + w.unapplied
}

// visitExactly reports whether a node still means what it did.
func (w *Walker) visitExactly(n *jsontree.Node, s *Shape) bool {
	changes, first := w.widenings(), len(w.refs)
	w.watching++
	w.Visit(n, s)
	w.watching--
	exact := w.widenings() == changes && (w.summing || !w.leadToWidened(w.refs[first:]))
	if !w.summing { // an enclosing visit learns of it through the count
		if w.refs = w.refs[:first]; !exact {
			w.unapplied++
		}
	}
	return exact
}

// leadToWidened reports whether some references lead, directly or not, to a schema that was widened.
func (w *Walker) leadToWidened(refs []string) bool {
	queue, seen := slices.Clone(refs), map[*widening]bool{}
	for i := 0; i < len(queue); i++ {
		switch next := w.wideningOf(queue[i]); {
		case next.widened:
			return true
		case !next.exact && !seen[next]:
			queue, seen[next] = append(queue, next.refs...), true
		}
	}
	for schema := range seen {
		schema.exact = true
	}
	return false
}

func (w *Walker) wideningOf(ref string) *widening {
	if w.widened[ref] == nil {
		aside, schema := w.aside(ref, new(jsontree.Parser))
		aside.summing = true
		exact := aside.visitExactly(schema, w.Grammar.Schema)
		w.widened[ref] = &widening{refs: aside.refs, widened: !exact}
	}
	return w.widened[ref]
}

func visitNot(w *Walker, n *jsontree.Node) bool {
	return w.visitExactly(n, w.Grammar.Schema) || w.Lose(`"not" is left out, since a part of it cannot be applied`)
}

// visitOneOf removes the name of a list that must become "anyOf". finishSchema then adds the nameless list to the
// schema.
func visitOneOf(w *Walker, n *jsontree.Node) bool {
	if !w.visitExactly(n, w.Grammar.schemas) && n.Kind != jsontree.Dropped && n.Len() > 1 {
		w.Lose(`"oneOf" is read as "anyOf", since a part of it cannot be applied`)
		n.Name = nil
	}
	return n.Kind != jsontree.Dropped
}

// addAnyOf gives a schema a list of alternatives, beside any that it has.
func addAnyOf(schema *jsontree.Node, alternatives jsontree.Node) {
	if schema.Get("anyOf") == nil {
		schema.Set("anyOf", alternatives)
		return
	}
	all := schema.Ensure("allOf", jsontree.NewArray())
	all.Children = append(all.Children, jsontree.NewObject(alternatives.Named("anyOf")))
}
