package repair

import (
	"bytes"
	"hash/maphash"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// maxRepeatBytes bounds the text whose nodes are kept. That is enough for about a thousand CRDs.
const maxRepeatBytes = 16 << 20

// repeats remembers the repaired form of text that had no fault. Its nodes are
// shared, so no rule may change them, apart from the items of a list of parameters.
type repeats struct {
	seed   maphash.Seed
	byHash map[uint64]repeat // the text as the key would be copied, and hashed again as the map grows
	parser jsontree.Parser   // is never recycled
	bytes  int
}

func newRepeats() *repeats {
	return &repeats{seed: maphash.MakeSeed(), byHash: map[uint64]repeat{}}
}

type repeat struct {
	shape    *Shape
	raw      []byte
	children []jsontree.Node
}

// conformOnce is conform for a folded node whose text may have been met before.
func (w *Walker) conformOnce(n *jsontree.Node, s *Shape) bool {
	memo, hash := w.repeats, maphash.Bytes(w.repeats.seed, n.Raw)
	if known := memo.byHash[hash]; known.shape == s && bytes.Equal(known.raw, n.Raw) {
		n.Children, n.Folded = w.lend(known.children, s), false
		return true
	}
	if memo.bytes += len(n.Raw); memo.bytes > maxRepeatBytes {
		return w.conform(n, s)
	}
	raw, faults, placed, parser := n.Raw, w.Count, w.placed, w.parser
	if w.parser = &memo.parser; s.listsRepeats() { // a new list has mostly items that are known
		n.Replace(w.parser.Shallow(raw))
	}
	keep := w.conform(n, s)
	if w.parser = parser; keep && w.Count == faults && w.placed == placed {
		memo.byHash[hash], n.Children = repeat{s, raw, n.Children}, w.lend(n.Children, s)
	}
	return keep
}

// listsRepeats holds for a list of parameters.
func (s *Shape) listsRepeats() bool {
	return s.Each != nil && s.Each.repeats
}

// lend copies the children that a rule may change, and shares the rest.
func (w *Walker) lend(children []jsontree.Node, s *Shape) []jsontree.Node {
	if s.listsRepeats() {
		return w.parser.Copy(children)
	}
	return children
}
