package repair

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

type targetKey struct {
	ref   string
	shape *shape
}

// resolve returns the canonical form of the reference that a "$ref" member
// holds. If it leads nowhere, resolve says so and what follows, and returns "".
func (w *walker) resolve(member *jsontree.Node, s *shape, consequence string) string {
	if c := w.components[string(member.Bytes())]; c != nil && c.section == s.section {
		return c.Ref
	}
	written := member.Text()
	ref, guessed := w.canonical(written, s.section)
	action := diag.Skipped
	if s == w.grammar.schema { // it stays, and accepts anything
		action = diag.Repaired
	}
	switch {
	case !member.Is(jsontree.String):
		w.warn(diag.DanglingReference, action, `"$ref" is %s, not a string; %s`, member.Kind, consequence)
	case guessed:
		w.warn(diag.DanglingReference, diag.Repaired, "the reference %q is misspelled; it is read as %q", written, ref)
	case ref != "":
	case written != "" && written[0] != '#':
		w.warn(diag.ExternalReference, action, "%q is outside the document; %s", written, consequence)
	case w.Partial:
		w.faultCount++ // the warning about the cut covers what lay beyond it
	default:
		w.warn(diag.DanglingReference, action, "%q refers to nothing; %s", written, consequence)
	}
	return ref
}

// canonical finds what a reference points to or, failing that, the one component that it must mean.
func (w *walker) canonical(written, section string) (ref string, guessed bool) {
	decoded, err := url.PathUnescape(written)
	if err != nil {
		decoded = written
	}
	for _, candidate := range []string{written, decoded} {
		if strings.HasPrefix(candidate, "#/") && w.locate(candidate) != nil {
			return candidate, false
		}
	}
	// A bare name, a name with its slashes unescaped, or the other version's section.
	name := decoded
	for _, prefix := range []string{"#/definitions/", "#/components/schemas/", "#/parameters/", "#/components/parameters/"} {
		name = strings.TrimPrefix(name, prefix)
	}
	if c := w.components[section+pointerEscaper.Replace(name)]; c != nil {
		return c.Ref, true
	}
	return "", false
}

// locate returns the node at a reference as it was written, or nil.
func (w *walker) locate(ref string) *jsontree.Node {
	if c := w.components[ref]; c != nil {
		return &jsontree.Node{Raw: c.raw}
	}
	if ref == "#" {
		return &jsontree.Node{Raw: w.text.JSON}
	}
	cut := strings.LastIndexByte(ref, '/')
	if cut < 0 || slices.Contains(w.grammar.sections, ref[:cut+1]) || strings.Count(ref, "/") > w.limits.Depth {
		return nil
	}
	parentRef, name := ref[:cut], pointerUnescaper.Replace(ref[cut+1:])
	// The index spares reading the whole document.
	if parentRef == "#/paths" && len(w.pathItems) > 0 {
		return written(w.pathItems[name])
	}
	if raw, exists := w.members[name]; parentRef == "#" {
		if spansPieces := exists && raw == nil; !spansPieces {
			return written(raw)
		}
	}
	parent, known := w.places[parentRef]
	if !known {
		if parent = w.locate(parentRef); parent != nil {
			parent = new(new(jsontree.Parser).Shallow(parent.Raw))
		}
		w.places[parentRef] = parent
	}
	if index, err := strconv.Atoi(name); parent.Is(jsontree.Array) && err == nil && index >= 0 && index < len(parent.Children) {
		return &parent.Children[index]
	}
	return parent.Get(name)
}

func written(raw []byte) *jsontree.Node {
	if raw == nil {
		return nil
	}
	return &jsontree.Node{Raw: raw}
}

// follow walks a chain of references to its end, and returns "" if it has none.
func (w *walker) follow(ref string, s *shape) string {
	var parser jsontree.Parser
	for range w.limits.Depth {
		raw := w.locate(ref).Raw
		if bytes.IndexByte(raw, '$') < 0 && !bytes.Contains(raw, []byte(`\u0024`)) { // far quicker than parsing it
			return ref
		}
		next := new(parser.Shallow(raw)).Get("$ref")
		if next == nil {
			return ref
		}
		if ref, _ = w.canonical(next.Text(), s.section); ref == "" {
			break
		}
	}
	return ""
}

// target returns a mended copy of what a canonical reference points to, or nil if that is unusable.
func (w *walker) target(ref string, s *shape) *jsontree.Node {
	key := targetKey{ref, s}
	if n, known := w.targets[key]; known {
		return n
	}
	end := ref
	if s != w.grammar.schema {
		end = w.follow(ref, s)
	}
	if end == "" || w.nesting > w.limits.Depth {
		return nil
	}
	// Its faults are reported where it stands, so this walk is silent.
	aside := &walker{Source: w.Source, memory: w.memory, parser: &w.targetParser, report: report{muted: true}}
	aside.moveTo(end)
	n := new(aside.parser.Parse(w.locate(end).Raw))
	w.targets[key] = n // what refers back to it meanwhile takes it for usable
	w.nesting++
	if !aside.visit(n, s) {
		n = nil
	}
	w.nesting--
	w.targets[key] = n
	return n
}

// behind returns a mended node, or what it refers to.
func (w *walker) behind(n *jsontree.Node, s *shape) *jsontree.Node {
	ref := n.Get("$ref")
	if ref == nil {
		return n
	}
	if c := w.components[string(ref.Bytes())]; c != nil {
		return w.target(c.Ref, s)
	}
	return w.target(ref.Text(), s)
}

// visitReference mends a reference to anything but a schema.
func (w *walker) visitReference(n *jsontree.Node, s *shape) bool {
	ref := w.resolve(n.Get("$ref"), s, "the "+s.noun+" is left out")
	if ref == "" {
		return false
	}
	if w.target(ref, s) == nil {
		w.warn(diag.DanglingReference, diag.Skipped, "%q does not lead to a usable %s", ref, s.noun)
		return false
	}
	// Strict loaders follow only a reference to a component of the right section, by its exact name.
	c := w.components[ref]
	portable := c != nil && c.section == s.section && !w.exporter.renames(ref) && (len(w.position) > w.componentDepth() || w.route != nil)
	if w.purpose == inlining || w.purpose == exporting && !portable {
		return w.inline(w.follow(ref, s), func(copied jsontree.Node) bool {
			n.Replace(copied)
			return w.conform(n, s)
		})
	}
	if string(n.Get("$ref").Bytes()) != ref {
		n.Set("$ref", jsontree.NewString(ref))
	}
	for sibling := range n.All {
		if string(sibling.Name) != "$ref" {
			w.lose("%q beside a reference is left out", sibling.Name)
			sibling.Drop()
		}
	}
	return true
}

// inline passes a copy of what a reference points to, unless that would never end or cost too much.
func (w *walker) inline(ref string, use func(copied jsontree.Node) bool) bool {
	if slices.Contains(w.inlined, ref) {
		w.warn(diag.ReferenceLoop, diag.Skipped, "%q leads back to itself", ref)
		return false
	}
	raw := w.locate(ref).Raw
	if w.copied += len(raw); w.copied > w.limits.Expansion {
		return w.pastLimit("copying references into place", "Expansion", w.limits.Expansion)
	}
	if len(w.inlined) > w.limits.Depth {
		return w.pastLimit("a chain of references", "Depth", w.limits.Depth)
	}
	w.inlined = append(w.inlined, ref)
	keep := use(w.parser.Parse(raw))
	w.inlined = w.inlined[:len(w.inlined)-1]
	return keep
}

// inlinePathItem merges what a path item refers to with what it says itself.
func inlinePathItem(w *walker, n *jsontree.Node) bool {
	member := n.Get("$ref")
	if member == nil {
		return true
	}
	ref := w.resolve(member, w.grammar.pathItem, "the operations behind it are left out")
	member.Drop()
	if ref != "" {
		w.inline(ref, func(copied jsontree.Node) bool {
			if copied.Kind != jsontree.Object {
				return w.skipped("%q is not a path item", ref)
			}
			w.dropDuplicateKeys(&copied)
			for field := range copied.All {
				n.Ensure(string(field.Name), *field)
			}
			return inlinePathItem(w, n)
		})
	}
	return true
}
