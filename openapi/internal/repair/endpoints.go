package repair

import (
	"hash/maphash"
	"iter"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// Endpoint is an operation, with only what is needed to find and call it.
type Endpoint struct {
	Method, Path, ID, Action string
	Kind                     index.Kind
}

// maxExpected bounds the room that is made for endpoints in advance, since the paths may hold none.
const maxExpected = 1 << 14

// Endpoints repairs the frame of a document in place, checks its paths, and returns the endpoints in the order written.
func Endpoints(doc *index.Document, root *jsontree.Node) ([]Endpoint, diag.Warnings) {
	w := NewWalker(doc)
	w.repeats = &repeats{seed: maphash.MakeSeed(), byHash: map[uint64]repeat{}}
	w.Frame(root)
	w.parser = new(jsontree.Parser) // the frame's nodes stay in use

	endpoints := make([]Endpoint, 0, min(3*root.Get("paths").Len(), maxExpected))
	kinds, actions := map[string]index.Kind{}, map[string]string{}
	for item := range Paths(root) {
		w.parser.Recycle()
		path := string(item.Name)
		if !w.Path(path, item) {
			continue
		}
		for method, operation := range Operations(item) {
			endpoints = append(endpoints, Endpoint{
				Method: method, Path: path, ID: operation.Get("operationId").Text(),
				Action: readOnce(actions, operation.Get("x-kubernetes-action"), (*jsontree.Node).Text),
				Kind:   readOnce(kinds, operation.Get(index.KindExtension), index.KindOf),
			})
		}
	}
	w.CheckIDs(endpoints)
	return endpoints, w.Faults
}

// readOnce lets all the nodes of one text share one value.
func readOnce[T any](known map[string]T, n *jsontree.Node, read func(*jsontree.Node) T) (value T) {
	if n == nil {
		return value
	}
	value, ok := known[string(n.Raw)]
	if !ok {
		value = read(n)
		known[string(n.Raw)] = value
	}
	return value
}

// CheckIDs reports each operationId that an earlier endpoint has too, unless it is a derived one.
func (w *Walker) CheckIDs(endpoints []Endpoint) {
	taken := make(map[string]struct{}, len(endpoints))
	for _, e := range endpoints {
		count := len(taken)
		if taken[e.ID] = struct{}{}; len(taken) == count && e.ID != pathtemplate.OperationID(e.Method, e.Path) {
			w.moveToPath(e.Path)
			w.enterOperation(e.Method)
			w.Warn(diag.DuplicateOperationID, diag.Kept, "the operationId %q is not unique; the endpoint works all the same", e.ID)
		}
	}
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
