package jsontree

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// All is the number of levels that leaves nothing folded.
	All = 2 * MaxDepth

	maxChunk = 512 // nodes allocated at a time
)

// ErrTooDeep is the error of text that nests past [MaxDepth].
var ErrTooDeep = errors.New("it nests too deep")

// Scan checks the value that data starts with, and returns it. Of each member
// of an object, it reads as many levels as it is told to.
//
// Its error is [ErrTooDeep], or jsontext's. The node then holds what was complete.
func Scan(data []byte, levels func(member []byte) int) (root Node, end int, err error) {
	p := Parser{data: data, levelsOf: levels}
	start, _ := skipSpace(data, 0)
	switch end = p.read(&root, start, 1, 0); end {
	case tooDeep:
		err = ErrTooDeep
	case invalid: // jsontext knows the place, and has words for it
		_, err = jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)).
			ReadValue()
	}
	return root, end, err
}

// Parser reads JSON into nodes, which it allocates in bulk. Its zero value is ready.
// Text that is not JSON gives a [Dropped] node.
type Parser struct {
	data     []byte
	levelsOf func(member []byte) int
	pending  []Node // the children of the containers that are open
	chunk    []Node
}

// Parse reads a whole value.
func (p *Parser) Parse(raw []byte) Node {
	return p.Levels(raw, All)
}

// Shallow reads a value, and leaves its children folded.
func (p *Parser) Shallow(raw []byte) Node {
	return p.Levels(raw, 1)
}

// Levels reads some levels of objects. Arrays within the value stay folded, unless [All] are asked for.
func (p *Parser) Levels(raw []byte, levels int) (n Node) {
	p.data = raw
	if start, _ := skipSpace(raw, 0); p.read(&n, start, levels, 0) < 0 {
		return Node{}
	}
	return n
}

// Unfold reads a node whole if it is folded, and returns it.
func (p *Parser) Unfold(n *Node) *Node {
	if n != nil && n.Folded && n.Kind != Dropped {
		n.Replace(p.Parse(n.Raw))
	}
	return n
}

// Recycle lets the parser reuse the memory of the nodes that it has returned.
func (p *Parser) Recycle() {
	p.chunk = p.chunk[:0]
}

// read fills in a node, all but its name, and returns as skipValue does. A folded value that is not complete stays Dropped.
func (p *Parser) read(n *Node, start, levels, depth int) (end int) {
	kind := kinds[peek(p.data, start)]
	if levels > 0 && (kind == Object || kind == Array && (depth == 0 || levels >= All-depth)) {
		first := len(p.pending)
		end = p.readChildren(start, levels-1, depth+1)
		n.Kind, n.Children = kind, p.store(p.pending[first:])
		p.pending = p.pending[:first]
	} else if end = skipValue(p.data, start, depth); end >= 0 {
		n.Kind, n.Folded = kind, kind >= Array
	}
	if end >= 0 {
		n.Raw = p.data[start:end:end]
	}
	return end
}

// readChildren is skipContainer, but keeps what it passes.
func (p *Parser) readChildren(at, levels, depth int) int {
	if depth > MaxDepth {
		return tooDeep
	}
	data, closer := p.data, closerOf(p.data[at])
	at, next := skipSpace(data, at+1)
	if next == closer {
		return at + 1
	}
	for {
		var child Node
		if start := at; closer == '}' {
			end := skipString(data, start)
			if at, next = skipSpace(data, end); next != ':' {
				return invalid
			}
			child.Name = unquote(data[start:end])
			if at, _ = skipSpace(data, at+1); depth == 1 && p.levelsOf != nil {
				levels = p.levelsOf(child.Name)
			}
		}
		at, next = skipSpace(data, p.read(&child, at, levels, depth))
		switch p.pending = append(p.pending, child); next {
		case ',':
			at, _ = skipSpace(data, at+1)
		case closer:
			return at + 1
		default:
			return min(at, invalid)
		}
	}
}

// store copies nodes, but not their children, to the parser's memory. The copy
// has no spare capacity, so that appending to it cannot overwrite a neighbour.
func (p *Parser) store(nodes []Node) []Node {
	if len(nodes) > cap(p.chunk)-len(p.chunk) {
		p.chunk = make([]Node, 0, max(len(nodes), min(2*cap(p.chunk)+16, maxChunk)))
	}
	start := len(p.chunk)
	p.chunk = append(p.chunk, nodes...)
	return slices.Clip(p.chunk[start:])
}
