package repair

import (
	"slices"
	"strconv"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

type targetKey struct {
	ref   string
	shape *Shape
}

// resolve rewrites a "$ref" member in its canonical form, and returns that form. If the reference has no target,
// resolve reports the fault with its consequence, and returns "".
func (w *Walker) resolve(member *jsontree.Node, s *Shape, consequence string) string {
	if c := w.Doc.ComponentAt(member); c != nil && c.Section == s.Section {
		return c.Ref
	}
	w.placed++
	written := member.Text()
	ref, guessed := w.Canonical(written, w.Place(), s.Section)
	action := diag.Skipped
	if s.Role == Schema { // it stays, and accepts anything
		action = diag.Repaired
	}
	switch {
	case !member.Is(jsontree.String):
		w.Warn(diag.DanglingReference, action, `"$ref" is %s, not a string; %s`, member.Kind, consequence)
		return ""
	case guessed:
		w.restate(
			diag.DanglingReference,
			diag.Repaired,
			"the reference %q is misspelled; it is read as %q",
			written,
			ref,
		)
	case ref != "":
	case written != "" && written[0] != '#':
		w.Warn(diag.ExternalReference, action, "%q is outside the document; %s", written, consequence)
	case w.Doc.Partial:
		w.Count++ // the warning about the cut covers what lay beyond it
	default:
		w.Warn(diag.DanglingReference, action, "%q refers to nothing; %s", written, consequence)
	}
	member.Replace(jsontree.NewString(ref))
	return ref
}

// Target returns what a canonical reference points to, repaired, or nil if that is unusable. The node is shared.
func (w *Walker) Target(ref string, s *Shape) *jsontree.Node {
	key := targetKey{ref, s}
	if n, known := w.targets[key]; known {
		return n
	}
	if s.Role != Schema {
		ref = w.Follow(ref, s.Section)
	}
	if ref == "" || w.nesting > w.Doc.Limits.Depth || w.Locate(ref) == nil {
		return nil
	}
	aside, n := w.aside(ref, &w.targetParser)
	w.targets[key] = n // what refers back to it meanwhile takes it for usable
	w.nesting++
	if !aside.Visit(n, s) {
		n = nil
	}
	w.nesting--
	w.targets[key] = n
	return n
}

// Behind returns the [Walker.Target] of a repaired node that is a reference. It returns any other node as it is.
func (w *Walker) Behind(n *jsontree.Node, s *Shape) *jsontree.Node {
	ref := n.Get("$ref")
	if ref == nil || s.Section == "" {
		return n
	}
	if target, known := w.targets[targetKey{string(ref.Bytes()), s}]; known { // allocates nothing
		return target
	}
	return w.Target(ref.Text(), s)
}

// visitReference repairs a reference to anything but a schema.
func (w *Walker) visitReference(n *jsontree.Node, s *Shape) bool {
	ref := w.resolve(n.Get("$ref"), s, "the "+s.Noun+" is left out")
	if ref != "" && w.Target(ref, s) == nil {
		w.Warn(diag.DanglingReference, diag.Skipped, "%q does not lead to a usable %s", ref, s.Noun)
		return false
	}
	return ref != ""
}

// Inline calls use with a copy of a reference's target, unless the reference is part of a loop or the copies exceed
// their limit.
func (w *Walker) Inline(ref string, text []byte, use func(copied jsontree.Node) bool) bool {
	limits := w.Doc.Limits
	if slices.Contains(w.inlined, ref) {
		w.Warn(diag.ReferenceLoop, diag.Skipped, "%q leads back to itself", ref)
		return false
	}
	if w.copied += len(text); w.copied > limits.Expansion {
		return w.PastLimit("copying references into place", "Expansion", limits.Expansion)
	}
	if len(w.inlined) > limits.Depth {
		return w.PastLimit("a chain of references", "Depth", limits.Depth)
	}
	w.inlined = append(w.inlined, ref)
	keep := use(w.parser.Parse(text))
	w.inlined = w.inlined[:len(w.inlined)-1]
	return keep
}

// inlinePathItem merges what a path item refers to with what it says itself.
func inlinePathItem(w *Walker, n *jsontree.Node) bool {
	member := n.Get("$ref")
	if member == nil {
		return true
	}
	ref := w.resolve(member, w.Grammar.PathItem, "the operations behind it are left out")
	member.Drop()
	if ref != "" {
		w.Inline(ref, w.Locate(ref), func(copied jsontree.Node) bool {
			if copied.Kind != jsontree.Object {
				return w.Skipped("%q is not a path item", ref)
			}
			w.dropDuplicateKeys(&copied)
			own := map[string]bool{}
			for field := range n.All {
				own[string(field.Name)] = true
			}
			for field := range copied.All {
				if !own[string(field.Name)] {
					n.Children = append(n.Children, *field)
				}
			}
			return inlinePathItem(w, n)
		})
	}
	return true
}

func (w *Walker) repairSchemaReference(member *jsontree.Node) {
	ref := w.resolve(member, w.Grammar.Schema, "the field accepts anything")
	if ref == "" || !w.terminates(ref) {
		member.Drop()
	} else if w.watching > 0 {
		w.refs = append(w.refs, ref)
	}
}

// terminates reports whether the schema reference at the current place can be followed to an end.
func (w *Walker) terminates(ref string) bool {
	// A loop through a named schema is cut within that schema, so the walk of the paths need not open the schema.
	inNamedSchema := w.StepIs(0, "definitions") || w.StepIs(0, "components") && w.StepIs(1, "schemas")
	c := w.Doc.Component(ref)
	if !w.Delegates(ref) || !inNamedSchema && c != nil && c.Section == w.Grammar.Schema.Section {
		return true
	}
	w.placed++
	loops, tooMany := w.Trace(ref, w.Place())
	if loops {
		w.Warn(
			diag.ReferenceLoop,
			diag.Repaired,
			"%q leads back here without consuming any data; the field accepts anything",
			ref,
		)
	}
	return !loops &&
		(!tooMany || w.PastLimit("the number of references behind "+strconv.Quote(ref), "FanOut", w.Doc.Limits.FanOut))
}

func checkMapping(w *Walker, n *jsontree.Node) bool {
	ref, _ := w.Canonical(n.Text(), w.Place(), w.Grammar.Schema.Section)
	if ref == "" {
		w.Warn(
			diag.DanglingReference,
			diag.Skipped,
			"the discriminator maps to %q, which is not a schema here",
			n.Text(),
		)
		return false
	}
	n.Replace(jsontree.NewString(ref))
	return true
}
