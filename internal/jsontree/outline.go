package jsontree

import (
	"math"

	"github.com/kubefluent/kubefluent/internal/rope"
)

// Depths says how many levels of objects are wanted within each member of a document. Arrays always stay folded.
type Depths func(member []byte) int

// Outline is where the upper levels of a document lie in its text.
//
// It holds offsets and no text. So it can be made while the text is still
// arriving, or in parts side by side, and costs the garbage collector nothing.
type Outline struct {
	marks []mark
	// End is the offset at which the scan stopped.
	End int
}

// mark is a whole value, the start of an object, or the end of one.
type mark struct {
	nameStart, nameEnd int32 // with the quotes
	start, end         int32
}

// elsewhere stands for the start or the end of an object that another mark holds.
const elsewhere = -1

// IsObject reports whether there is an outline, and it is of an object.
func (o *Outline) IsObject() bool {
	return o != nil && len(o.marks) > 0 && o.marks[0].end == elsewhere
}

// Tree returns the outlined document as nodes that point into its text.
// What is outlined below depths stays folded, and is not scanned again when it is unfolded.
//
// An object that is unfolded has no Raw if it spans pieces of the text.
// If the scan ended in an error, the objects that were open are marked Cut.
func (o *Outline) Tree(text rope.Rope, depths Depths) Node {
	if len(o.marks) == 0 {
		return Node{}
	}
	b := builder{Parser: new(Parser), outline: o, text: text, depths: depths}
	return b.build(1)
}

// builder turns marks into nodes.
type builder struct {
	*Parser
	outline *Outline
	next    int       // the index of a mark
	text    rope.Rope // the document, from the offset base on
	base    int32
	depths  Depths
}

func (p *Parser) unfoldOutlined(n *Node) Node {
	b := builder{Parser: p, outline: n.outline, next: int(n.mark), text: rope.Rope{n.Raw}, base: n.outline.marks[n.mark].start}
	return b.build(math.MaxInt)
}

func (b *builder) slice(start, end int32) []byte {
	return b.text.Slice(int(start-b.base), int(end-b.base))
}

func (b *builder) build(depth int) Node {
	at, m := b.next, &b.outline.marks[b.next]
	b.next++
	if m.end != elsewhere {
		raw := b.slice(m.start, m.end)
		return Node{Kind: kinds[raw[0]], Raw: raw, Folded: kinds[raw[0]] >= Array}
	}
	n := Node{Kind: Object}
	if depth > 0 {
		n.Kids = b.buildMembers(depth, at == 0)
	} else {
		n.Folded, n.outline, n.mark = true, b.outline, uint32(at) //nolint:gosec // there are fewer marks than bytes
		b.skipMembers()
	}
	if n.Cut = b.next == len(b.outline.marks); n.Cut {
		return n
	}
	if end := b.outline.marks[b.next].end; n.Folded {
		n.Raw = b.slice(m.start, end)
	} else {
		n.Raw = b.text.View(int(m.start-b.base), int(end-b.base))
	}
	b.next++
	return n
}

func (b *builder) buildMembers(depth int, ofDocument bool) []Node {
	first := len(b.pending)
	for marks := b.outline.marks; b.next < len(marks) && marks[b.next].start != elsewhere; {
		name := unquote(b.slice(marks[b.next].nameStart, marks[b.next].nameEnd))
		if ofDocument {
			depth = b.depths(name) + 1
		}
		kid := b.build(depth - 1)
		kid.Name = name
		b.pending = append(b.pending, kid)
	}
	return b.keepPending(first)
}

// skipMembers moves to the mark that ends the current object.
func (b *builder) skipMembers() {
	for open := 0; b.next < len(b.outline.marks); b.next++ {
		switch m := &b.outline.marks[b.next]; {
		case m.end == elsewhere:
			open++
		case m.start == elsewhere && open == 0:
			return
		case m.start == elsewhere:
			open--
		}
	}
}
