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
func (o *Outline) Tree(text rope.Rope, depths Depths) (root Node) {
	if len(o.marks) > 0 {
		b := builder{Parser: new(Parser), outline: o, text: text, depths: depths}
		b.build(&root, 1)
	}
	return root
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

func (p *Parser) unfoldOutlined(n *Node) {
	b := builder{Parser: p, outline: n.outline, next: int(n.mark), text: rope.Rope{n.Raw}, base: n.outline.marks[n.mark].start}
	n.Replace(Node{})
	b.build(n, math.MaxInt)
}

func (b *builder) slice(start, end int32) []byte {
	return b.text.Slice(int(start-b.base), int(end-b.base))
}

// build fills in a node, all but its name. Doing so in place spares copies, which would be most of the work.
func (b *builder) build(n *Node, depth int) {
	at, m := b.next, &b.outline.marks[b.next]
	b.next++
	if m.end != elsewhere {
		n.Raw = b.slice(m.start, m.end)
		n.Kind = kinds[n.Raw[0]]
		n.Folded = n.Kind >= Array
		return
	}
	members, last := b.outline.extent(at)
	if n.Kind = Object; depth > 0 {
		n.Children = b.allocate(members)
		b.buildMembers(n.Children, depth, at == 0)
	} else {
		n.Folded, n.outline, n.mark = true, b.outline, uint32(at) //nolint:gosec // there are fewer marks than bytes
	}
	b.next = last + 1
	switch n.Cut = last == len(b.outline.marks); {
	case n.Cut:
	case n.Folded:
		n.Raw = b.slice(m.start, b.outline.marks[last].end)
	default:
		n.Raw = b.text.View(int(m.start-b.base), int(b.outline.marks[last].end-b.base))
	}
}

func (b *builder) buildMembers(members []Node, depth int, ofDocument bool) {
	for i := range members {
		m := &b.outline.marks[b.next]
		members[i] = Node{Name: unquote(b.slice(m.nameStart, m.nameEnd))}
		if ofDocument {
			depth = b.depths(members[i].Name) + 1
		}
		b.build(&members[i], depth-1)
	}
}

// extent counts the members of the object that starts at a mark, and finds the mark that ends it.
func (o *Outline) extent(first int) (members, last int) {
	open := 0
	for last = first + 1; last < len(o.marks); last++ {
		m := &o.marks[last]
		switch {
		case m.start == elsewhere && open == 0:
			return members, last
		case m.start == elsewhere:
			open--
		case open == 0:
			members++
		}
		if m.end == elsewhere {
			open++
		}
	}
	return members, last
}
