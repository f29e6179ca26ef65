package jsontree

import (
	"bytes"
	"math"

	"github.com/go-json-experiment/json/jsontext"
)

const maxChunk = 512 // nodes allocated at a time

var tolerant = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Parser reads JSON into nodes, which it allocates in bulk. Its zero value is ready.
type Parser struct {
	decoder jsontext.Decoder
	buffer  bytes.Buffer
	data    []byte
	pending []Node // the kids of the containers that are open
	chunk   []Node
	depthOf func(member []byte) int
}

// Outline reads the object that data starts with, and returns the offset at
// which it stopped. Each member is unfolded by as many levels of objects as
// depthOf says; arrays stay folded.
//
// With an error it still returns what came before, with the open nodes marked Cut.
func (p *Parser) Outline(data []byte, depthOf func(member []byte) int) (Node, int, error) {
	p.start(data, depthOf)
	root, err := p.read(p.decoder.PeekKind(), 1)
	return root, int(p.decoder.InputOffset()), err
}

// Parse reads a whole value from text that is known to be JSON, such as a node's Raw.
func (p *Parser) Parse(raw []byte) Node {
	return p.parse(raw, math.MaxInt)
}

// Shallow is like [Parser.Parse], but leaves the value's kids folded.
func (p *Parser) Shallow(raw []byte) Node {
	return p.parse(raw, 1)
}

// Unfold reads all of a folded node, and returns it.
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

func (p *Parser) parse(raw []byte, depth int) Node {
	p.start(raw, nil)
	n, err := p.read(p.decoder.PeekKind(), depth)
	if err != nil {
		return Node{}
	}
	return n
}

func (p *Parser) start(data []byte, depthOf func([]byte) int) {
	p.data, p.depthOf, p.buffer = data, depthOf, *bytes.NewBuffer(data)
	p.decoder.Reset(&p.buffer, tolerant...) // a bytes.Buffer is read in place
}

var kinds = [256]Kind{'n': Null, 't': Bool, 'f': Bool, '0': Number, '"': String, '[': Array, '{': Object}

func (p *Parser) read(next jsontext.Kind, depth int) (Node, error) {
	kind := kinds[next]
	if depth > 0 && (kind == Object || kind == Array && p.depthOf == nil) {
		return p.readKids(kind, depth)
	}
	raw, err := p.readRaw()
	if err != nil {
		return Node{}, err
	}
	return Node{Kind: kind, Raw: raw, Folded: kind >= Array}, nil
}

func (p *Parser) readRaw() ([]byte, error) {
	value, err := p.decoder.ReadValue()
	end := int(p.decoder.InputOffset())
	return p.data[end-len(value) : end : end], err
}

func (p *Parser) readKids(kind Kind, depth int) (Node, error) {
	_, err := p.decoder.ReadToken()
	start, first := int(p.decoder.InputOffset())-1, len(p.pending)
	isOutlineRoot := p.depthOf != nil && p.decoder.StackDepth() == 1
	for err == nil {
		next := p.decoder.PeekKind()
		if next == '}' || next == ']' {
			_, err = p.decoder.ReadToken()
			break
		}
		var name []byte
		if kind == Object {
			if name, err = p.readRaw(); err != nil {
				break
			}
			name, next = unquote(name), p.decoder.PeekKind()
		}
		if isOutlineRoot {
			depth = p.depthOf(name) + 1
		}
		var kid Node
		kid, err = p.read(next, depth-1)
		kid.Name = name
		p.pending = append(p.pending, kid)
	}
	end := int(p.decoder.InputOffset())
	n := Node{Kind: kind, Raw: p.data[start:end:end], Kids: p.keep(p.pending[first:]), Cut: err != nil}
	p.pending = p.pending[:first]
	return n, err
}

// keep copies nodes to lasting memory. The result has no spare capacity, so
// that appending to it cannot overwrite a neighbour.
func (p *Parser) keep(nodes []Node) []Node {
	if len(nodes) == 0 {
		return nil
	}
	if len(nodes) > cap(p.chunk)-len(p.chunk) {
		p.chunk = make([]Node, 0, max(len(nodes), min(2*cap(p.chunk)+16, maxChunk)))
	}
	start := len(p.chunk)
	p.chunk = append(p.chunk, nodes...)
	return p.chunk[start:len(p.chunk):len(p.chunk)]
}
