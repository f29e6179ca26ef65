package repair

import (
	"iter"
	"slices"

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

// manyPaths is how many it takes for two walkers to pay off. The split does not depend on the machine, so neither does the result.
const manyPaths = 1024

// Endpoints repairs the frame of a document in place, checks its paths, and returns the endpoints in the order written.
func Endpoints(doc *index.Document, root *jsontree.Node) (endpoints []Endpoint, _ diag.Warnings) {
	w := NewWalker(doc)
	w.repeats = newRepeats()
	w.Frame(root)
	w.parser = new(jsontree.Parser) // the frame's nodes stay in use

	if items := slices.Collect(Paths(root)); len(items) < manyPaths {
		endpoints = w.endpointsOf(items)
	} else {
		other, rest := NewWalker(doc), make(chan []Endpoint)
		w.copied += max(doc.Limits.Expansion-w.copied, 0) / 2 // each gets half of what is left
		other.repeats, other.copied = newRepeats(), w.copied
		go func() { rest <- other.endpointsOf(items[len(items)/2:]) }()
		endpoints = append(w.endpointsOf(items[:len(items)/2]), <-rest...)
		w.Append(other.Faults)
	}
	w.CheckIDs(endpoints)
	return endpoints, w.Faults
}

func (w *Walker) endpointsOf(items []*jsontree.Node) []Endpoint {
	endpoints := make([]Endpoint, 0, min(3*len(items), maxExpected))
	kinds, actions := map[string]index.Kind{}, map[string]string{}
	for _, item := range items {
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
	return endpoints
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
