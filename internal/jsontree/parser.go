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
	pending []Node // the children of the containers that are open
	chunk   []Node
}

// Parse reads a whole value from text that is known to be JSON, such as a node's Raw.
func (p *Parser) Parse(raw []byte) Node {
	return p.parse(raw, math.MaxInt)
}

// Shallow is like [Parser.Parse], but leaves the value's children folded.
func (p *Parser) Shallow(raw []byte) Node {
	return p.parse(raw, 1)
}

// Unfold reads a folded node, and returns it. One from an [Outline] is read as deep as that goes, and any other whole.
func (p *Parser) Unfold(n *Node) *Node {
	switch {
	case n == nil || !n.Folded || n.Kind == Dropped:
	case n.outline != nil:
		p.unfoldOutlined(n)
	default:
		n.Replace(p.Parse(n.Raw))
	}
	return n
}

// Recycle lets the parser reuse the memory of the nodes that it has returned.
func (p *Parser) Recycle() {
	p.chunk = p.chunk[:0]
}

func (p *Parser) parse(raw []byte, depth int) Node {
	p.data, p.buffer = raw, *bytes.NewBuffer(raw)
	p.decoder.Reset(&p.buffer, tolerant...) // a bytes.Buffer is read in place
	n, err := p.read(p.decoder.PeekKind(), depth)
	if err != nil {
		return Node{}
	}
	return n
}

// kinds is indexed by a value's first byte.
var kinds = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '[': Array, '{': Object, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number, '5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

func (p *Parser) read(next jsontext.Kind, depth int) (Node, error) {
	kind := kinds[next]
	if depth > 0 && kind >= Array {
		return p.readChildren(kind, depth)
	}
	raw, err := p.readRaw()
	return Node{Kind: kind, Raw: raw, Folded: kind >= Array}, err
}

func (p *Parser) readRaw() ([]byte, error) {
	value, err := p.decoder.ReadValue()
	end := int(p.decoder.InputOffset())
	return p.data[end-len(value) : end : end], err
}

func (p *Parser) readChildren(kind Kind, depth int) (Node, error) {
	_, err := p.decoder.ReadToken()
	start, first := int(p.decoder.InputOffset())-1, len(p.pending)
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
		var child Node
		child, err = p.read(next, depth-1)
		child.Name = name
		p.pending = append(p.pending, child)
	}
	end := int(p.decoder.InputOffset())
	n := Node{Kind: kind, Raw: p.data[start:end:end], Children: p.Copy(p.pending[first:])}
	p.pending = p.pending[:first]
	return n, err
}

// Copy copies nodes, but not their children, to the parser's memory.
func (p *Parser) Copy(nodes []Node) []Node {
	return append(p.allocate(len(nodes))[:0], nodes...)
}

// allocate returns nodes that may hold what was recycled. There is no spare
// capacity, so that appending to them cannot overwrite a neighbour.
func (p *Parser) allocate(count int) []Node {
	if count == 0 {
		return nil
	}
	if count > cap(p.chunk)-len(p.chunk) {
		p.chunk = make([]Node, 0, max(count, min(2*cap(p.chunk)+16, maxChunk)))
	}
	start := len(p.chunk)
	p.chunk = p.chunk[:start+count]
	return p.chunk[start:len(p.chunk):len(p.chunk)]
}
