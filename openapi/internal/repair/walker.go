package repair

import (
	"slices"
	"strconv"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/report"
)

// Walker applies a grammar to pieces of one document. It is for one goroutine.
type Walker struct {
	report.Log
	*lookups
	Grammar *Grammar

	parser  *jsontree.Parser
	repeats *repeats // nil, except in [Endpoints]
	inlined []string // the references whose copies are being walked
	// placed counts the decisions that depended on the current place. They cannot be reused for the same text
	// elsewhere.
	placed int
	meaning
}

// lookups caches what a walker has looked up. The walkers that it starts share the cache.
type lookups struct {
	*index.Finder
	targetParser jsontree.Parser // is never recycled
	targets      map[targetKey]*jsontree.Node
	widened      map[string]*widening
	patterns     map[string]error
	ids          map[string]bool // of the operations so far
	copied       int             // bytes that inlining has added
	nesting      int             // targets that are being walked, one for the sake of another
}

// NewWalker returns a walker at the root of a document.
func NewWalker(doc *index.Document) *Walker {
	return &Walker{
		Log:     report.Log{Doc: doc},
		Grammar: grammars[doc.Release](),
		parser:  new(jsontree.Parser),
		lookups: &lookups{
			Finder:   doc.NewFinder(),
			targets:  map[targetKey]*jsontree.Node{},
			widened:  map[string]*widening{},
			patterns: map[string]error{},
			ids:      map[string]bool{},
		},
	}
}

// aside returns a walker at the target of a reference. It reports nothing, because the main walk reports the faults of
// that target when it gets there.
func (w *Walker) aside(ref string, parser *jsontree.Parser) (*Walker, *jsontree.Node) {
	aside := &Walker{Log: report.Log{Doc: w.Doc, Muted: true}, lookups: w.lookups, Grammar: w.Grammar, parser: parser}
	aside.MoveTo(ref)
	return aside, new(parser.Parse(w.Locate(ref)))
}

// Visit repairs the node at the current place to fit a shape, and reports whether anything of it is left.
func (w *Walker) Visit(n *jsontree.Node, s *Shape) bool {
	enclosing := w.Code
	if s.Code != "" {
		w.Code = s.Code
	}
	var keep bool
	if s.repeats && n.Folded && w.repeats != nil {
		keep = w.conformOnce(n, s)
	} else {
		keep = w.conform(n, s)
	}
	if w.Code = enclosing; !keep {
		s.Discard(n)
	}
	return n.Kind != jsontree.Dropped
}

func (w *Walker) conform(n *jsontree.Node, s *Shape) bool {
	if !w.withinDepth() {
		return false
	}
	if s.kind == jsontree.Dropped { // any value, or one that a rule takes over
		return s.before == nil || s.before(w, n)
	}
	if w.parser.Unfold(n); n.Kind == jsontree.Object {
		w.dropDuplicateKeys(n)
	}
	if s.before != nil && !s.before(w, n) {
		return false
	}
	if s.Section != "" && s.Role != Schema && n.Get("$ref") != nil {
		return w.visitReference(n, s)
	}
	if n.Kind != s.kind && !w.coerce(n, s) {
		return false
	}
	switch n.Kind {
	case jsontree.Object:
		w.visitMembers(n, s)
	case jsontree.Array:
		for item := range w.Children(n) {
			w.Visit(item, s.Each)
		}
	default:
		if s.values != nil && !slices.Contains(s.values, string(n.Bytes())) {
			return w.Skipped("%s is %q, which is none of %q", w.Here(), n.Text(), s.values)
		}
	}
	if s.Present != "" && n.Get(s.Present) == nil {
		return w.Skipped("the %s has no %q", s.Noun, s.Present)
	}
	return w.requireFields(n, s.Noun, s.required...) && (s.after == nil || s.after(w, n))
}

// withinDepth reports whether the current place is within the limit on nesting, and warns if not.
func (w *Walker) withinDepth() bool {
	return w.Depth() <= w.Doc.Limits.Depth || w.PastLimit("nesting", "Depth", w.Doc.Limits.Depth)
}

func (w *Walker) visitMembers(n *jsontree.Node, s *Shape) {
	var strangers []*jsontree.Node
	for child := range n.All {
		field := s.Member(child.Name)
		if field == str && child.Kind == jsontree.String { // most of a document
			continue
		}
		w.Enter(child.Name)
		switch {
		case field != nil:
			if field.Since > w.Doc.Release {
				w.restate(
					w.Code,
					diag.Kept,
					"%q does not belong in a document of version %s",
					child.Name,
					w.Doc.Version,
				)
			}
			w.Visit(child, field)
		case s.Role == Schema && w.Doc.Release >= index.V31: // which allows any keyword
			w.Lose("OpenAPI 3.0 has no %q; it is kept as an extension", child.Name)
			strangers = append(strangers, child)
		default:
			w.Skipped("%q is not a field of a %s", child.Name, s.Noun)
			strangers = append(strangers, child)
		}
		w.Leave()
	}
	Demote(n, strangers...)
}

// coerce gives a value the kind that its shape wants, where the meaning is certain.
func (w *Walker) coerce(n *jsontree.Node, s *Shape) bool {
	was, content, subject := n.Kind, n.Text(), w.Here()
	if s.Noun != "" {
		subject = "the " + s.Noun
	}
	switch {
	case s.kind == jsontree.String && (was == jsontree.Number || was == jsontree.Bool):
		n.Replace(jsontree.NewString(string(n.Raw)))
	case s.kind == jsontree.Bool && (content == "true" || content == "false"):
		n.Replace(jsontree.NewBool(content == "true"))
	case s.kind == jsontree.Number && isNumber(content):
		n.Kind, n.Raw = jsontree.Number, []byte(content)
	case s.kind == jsontree.Array && s.Each.kind == was:
		n.Replace(jsontree.NewArray(*n))
	default:
		return w.Skipped("%s is %s, not %s", subject, was, s.kind)
	}
	w.restate(w.Code, diag.Repaired, "%s is %s, not %s", subject, was, s.kind)
	return true
}

func isNumber(content string) bool {
	number, err := strconv.ParseFloat(content, 64)
	return err == nil && strconv.FormatFloat(number, 'f', -1, 64) == content && number-number == 0
}
