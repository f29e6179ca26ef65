package repair

import (
	"iter"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

const usualOperationsPerPath, maxPresized = 3, 1 << 14

// Endpoints repairs the frame of a document in place, and returns its faults and those of the paths.
// It passes on each usable operation in the order written. The node is valid only during that call, and its members may be folded.
func Endpoints(
	doc *index.Document,
	root *jsontree.Node,
	found func(method, path string, operation *jsontree.Node),
) diag.Warnings {
	w := NewWalker(doc)
	w.Frame(root)
	w.parser = new(jsontree.Parser) // the frame's nodes stay in use
	w.repeats, w.ids = new(repeats), make(
		map[string]bool,
		min(usualOperationsPerPath*root.Get("paths").Len(), maxPresized),
	)
	for item := range Paths(root) {
		w.parser.Recycle()
		if path := string(item.Name); w.Path(item) {
			for method, operation := range Operations(item) {
				found(method, path, operation)
			}
		}
	}
	return w.Faults
}

// Check returns the faults of the named schemas.
func Check(doc *index.Document) diag.Warnings {
	w := NewWalker(doc)
	for _, component := range doc.Schemas {
		w.parser.Recycle()
		w.NamedSchema(component)
	}
	return w.Faults
}

// Frame repairs all of a document but its paths and its named schemas.
func (w *Walker) Frame(root *jsontree.Node) {
	w.MoveTo("#")
	w.Visit(root, w.Grammar.Root)
}

// NamedSchema moves to a named schema, and returns it repaired.
func (w *Walker) NamedSchema(component *index.Component) jsontree.Node {
	w.MoveTo(component.Ref)
	schema := w.parser.Parse(component.Raw)
	w.Visit(&schema, w.Grammar.Schema)
	return schema
}

// Paths yields the path items of a repaired frame.
func Paths(root *jsontree.Node) iter.Seq[*jsontree.Node] {
	return func(yield func(*jsontree.Node) bool) {
		for item := range root.Get("paths").All {
			if !IsExtension(item.Name) && !yield(item) {
				return
			}
		}
	}
}
