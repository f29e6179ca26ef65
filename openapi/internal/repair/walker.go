package repair

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// purpose is what a walk is for.
type purpose int

const (
	reading   purpose = iota // mend the piece
	surveying                // pass over named schemas, and over text that was found sound before
	inlining                 // also replace references, except those to schemas
	exporting                // also adapt what strict loaders refuse
)

// walker applies a grammar to pieces of one document. It is used by one goroutine.
type walker struct {
	*Source
	*memory
	report
	purpose purpose
	parser  *jsontree.Parser

	endpoints []Endpoint // that a survey has met
	route     *route     // the path that is being walked
	inlined   []string   // the references whose copies are being walked
	exporter  *exporter
	// loopChecks counts verdicts that depend on the position, and so do not hold for the same text elsewhere.
	loopChecks int
}

// memory is what a walker has looked up, and shares with those that it starts.
type memory struct {
	// forExport is set if the targets of references are judged for an export.
	forExport bool
	// converting is set if the export is to be converted to the other major version.
	converting   bool
	seed         maphash.Seed
	sound        map[soundKey][]jsontree.Node // text without faults, and its gist
	targetParser jsontree.Parser              // is never recycled
	targets      map[targetKey]*jsontree.Node
	places       map[string]*jsontree.Node
	delegations  map[string][]delegation
	reaches      map[string]reach
	patterns     map[string]error
	kinds        map[string]Kind
	interned     map[string]string
	operationIDs map[string]bool
	copied       int // bytes that inlining has added
	nesting      int // targets that are being walked, one for the sake of another
}

type soundKey struct {
	shape *shape
	hash  uint64
}

func (s *Source) newWalker(p purpose) *walker {
	return &walker{Source: s, purpose: p, parser: new(jsontree.Parser), memory: &memory{
		forExport: p == exporting, seed: maphash.MakeSeed(),
		sound: map[soundKey][]jsontree.Node{}, targets: map[targetKey]*jsontree.Node{}, places: map[string]*jsontree.Node{},
		delegations: map[string][]delegation{}, reaches: map[string]reach{}, patterns: map[string]error{}, kinds: map[string]Kind{},
		interned: map[string]string{}, operationIDs: map[string]bool{},
	}}
}

// visit mends a node to fit a shape, and reports whether anything of it is left.
func (w *walker) visit(n *jsontree.Node, s *shape) bool {
	enclosing := w.code
	if s.code != "" {
		w.code = s.code
	}
	keep := w.visitOnce(n, s)
	w.code = enclosing
	switch {
	case keep:
	case s.standIn != nil:
		n.Replace(s.standIn())
	default:
		n.Drop()
	}
	return n.Kind != jsontree.Dropped
}

// visitOnce lets a survey pass over text that it has found sound before.
func (w *walker) visitOnce(n *jsontree.Node, s *shape) bool {
	if !s.repeats || !n.Folded || w.purpose != surveying {
		return w.conform(n, s)
	}
	key := soundKey{s, maphash.Bytes(w.seed, n.Raw)}
	if gist, sound := w.sound[key]; sound {
		if s.gist != nil {
			n.Replace(jsontree.Node{Kind: n.Kind, Children: w.parser.Copy(gist)})
		}
		return true
	}
	if s.each != nil && s.each.repeats { // a new list has mostly items that are known
		n.Replace(w.parser.Shallow(n.Raw))
	}
	faults, loopChecks := w.faultCount, w.loopChecks
	keep := w.conform(n, s)
	if keep && w.faultCount == faults && w.loopChecks == loopChecks {
		w.sound[key] = nil
		if s.gist != nil {
			w.sound[key] = s.gist(w, n)
		}
	}
	return keep
}

func (w *walker) conform(n *jsontree.Node, s *shape) bool {
	if len(w.position) > w.limits.Depth {
		return w.pastLimit("nesting", "Depth", w.limits.Depth)
	}
	if s.kind == jsontree.Dropped { // any value, or one that a rule takes over
		if s.before != nil {
			return s.before(w, n)
		}
		return w.purpose != exporting || w.scrub(n)
	}
	w.parser.Unfold(n)
	if n.Kind == jsontree.Object {
		w.dropDuplicateKeys(n)
	}
	if s.before != nil && !s.before(w, n) {
		return false
	}
	if s.section != "" && s != w.grammar.schema && n.Get("$ref") != nil {
		return w.visitReference(n, s)
	}
	if n.Kind != s.kind && !w.coerce(n, s) {
		return false
	}
	switch n.Kind {
	case jsontree.Object:
		w.visitMembers(n, s)
	case jsontree.Array:
		for i := range n.Children {
			w.visitChild(&n.Children[i], i, s.each)
		}
	default:
		if s.values != nil && !slices.Contains(s.values, n.Text()) {
			return w.skipped("%s is %q, which is none of %q", w.here(), n.Text(), s.values)
		}
	}
	return w.requireFields(n, s.noun, s.required...) && (s.after == nil || s.after(w, n))
}

func (w *walker) visitChild(child *jsontree.Node, index int, s *shape) {
	if child.Kind == jsontree.Dropped {
		return
	}
	w.position = append(w.position, step{child.Name, index})
	w.visit(child, s)
	w.position = w.position[:len(w.position)-1]
}

func (w *walker) visitMembers(n *jsontree.Node, s *shape) {
	for child := range n.All {
		field := s.fields[string(child.Name)]
		switch {
		case field == str && child.Kind == jsontree.String: // most of a document
		case field != nil && field.v3Only && w.converting:
			w.position = append(w.position, step{child.Name, -1})
			w.lose("Swagger 2.0 has no %q here; it is kept as an extension, if at all", child.Name)
			w.position = w.position[:len(w.position)-1]
			w.demote(n, child)
		case field != nil && !field.foreign:
			w.visitChild(child, -1, field)
		case field == nil && s.extensible && isExtension(child.Name):
			w.visitChild(child, -1, anything)
		case s.each != nil:
			w.visitChild(child, -1, s.each)
		default:
			w.visitStranger(n, child, s, field)
		}
	}
}

// visitStranger handles a member that the object's version of OpenAPI does not define.
func (w *walker) visitStranger(n, child *jsontree.Node, s, foreign *shape) {
	w.position = append(w.position, step{child.Name, -1})
	switch {
	case w.is31 && (foreign != nil || s == w.grammar.schema):
		w.lose("OpenAPI 3.0 has no %q; it is kept as an extension", child.Name)
	case foreign != nil:
		w.warn(w.code, diag.Kept, "%q does not belong in a document of version %s", child.Name, w.Version)
	default:
		w.skipped("%q is not a field of a %s", child.Name, s.noun)
	}
	if foreign == nil {
		foreign = anything
	}
	if w.visit(child, foreign) && (w.purpose == exporting || foreign == anything) {
		w.demote(n, child)
	}
	w.position = w.position[:len(w.position)-1]
}

func isExtension(name []byte) bool {
	return bytes.HasPrefix(name, []byte("x-"))
}

// demote turns a member into an extension, which loses nothing and which no loader interprets.
func (w *walker) demote(parent, member *jsontree.Node) {
	name := "x-" + string(member.Name)
	if w.purpose != exporting || parent.Get(name) != nil || w.grammar.schema.fields[name] != nil && name != "x-nullable" {
		member.Drop()
		return
	}
	member.Name = []byte(name)
}

// coerce gives a value the kind that its shape wants, where the meaning is certain.
func (w *walker) coerce(n *jsontree.Node, s *shape) bool {
	was, content := n.Kind, n.Text()
	switch {
	case s.kind == jsontree.String && (was == jsontree.Number || was == jsontree.Bool):
		n.Replace(jsontree.NewString(string(n.Raw)))
	case s.kind == jsontree.Bool && (content == "true" || content == "false"):
		n.Replace(jsontree.NewBool(content == "true"))
	case s.kind == jsontree.Number && isNumber(content):
		n.Kind, n.Raw = jsontree.Number, []byte(content)
	case s.kind == jsontree.Array && s.each.kind == was:
		n.Replace(jsontree.NewArray(*n))
	default:
		return w.skipped("%s is %s, not %s", w.hereOr(s.noun), was, s.kind)
	}
	w.repaired("%s is %s, not %s", w.hereOr(s.noun), was, s.kind)
	return s.kind != jsontree.String || s.values == nil || slices.Contains(s.values, n.Text())
}

func isNumber(content string) bool {
	number, err := strconv.ParseFloat(content, 64)
	return err == nil && strconv.FormatFloat(number, 'f', -1, 64) == content && number-number == 0
}

// smallObject is the size up to which comparing every pair of keys beats a map.
const smallObject = 32

func (w *walker) dropDuplicateKeys(n *jsontree.Node) {
	var last map[string]int
	if len(n.Children) > smallObject {
		last = make(map[string]int, len(n.Children))
		for i := range n.Children {
			last[string(n.Children[i].Name)] = i
		}
	}
	for i := range n.Children {
		child := &n.Children[i]
		recurs := last != nil && last[string(child.Name)] != i
		for j := i + 1; last == nil && j < len(n.Children) && !recurs; j++ {
			recurs = string(n.Children[j].Name) == string(child.Name) && n.Children[j].Kind != jsontree.Dropped
		}
		if recurs && child.Kind != jsontree.Dropped {
			w.position = append(w.position, step{child.Name, -1})
			w.warn(diag.DuplicateKey, diag.Repaired, "the key %q appears twice; the last one counts", child.Name)
			w.position = w.position[:len(w.position)-1]
			child.Drop()
		}
	}
}

// requireFields reports whether an object has the fields without which it is useless.
func (w *walker) requireFields(n *jsontree.Node, noun string, names ...string) bool {
	for _, name := range names {
		if field := n.Get(name); field == nil || string(field.Raw) == `""` {
			return w.skipped("the %s has no %q", noun, name)
		}
	}
	return true
}

// keepOnly removes the fields that a variant of an object cannot have.
func (w *walker) keepOnly(n *jsontree.Node, variant string, allowed ...string) {
	for child := range n.All {
		if !isExtension(child.Name) && !slices.Contains(allowed, string(child.Name)) {
			w.skipped("%q is not a field of %s", child.Name, variant)
			w.demote(n, child)
		}
	}
}
