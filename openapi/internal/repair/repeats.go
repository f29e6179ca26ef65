package repair

import (
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// maxRepeatBytes bounds the text that a survey remembers. Kubernetes needs a tenth of it for 600 CRDs.
const maxRepeatBytes = 16 << 20

// repeats remembers the repaired form of text that had no fault. A rule may
// change the children of a node that comes from here, but nothing below them.
type repeats struct {
	children map[*Shape]map[string][]jsontree.Node
	parser   jsontree.Parser // is never recycled
	bytes    int
}

// conformOnce is conform for a folded node whose text may have been met before.
func (w *Walker) conformOnce(n *jsontree.Node, s *Shape) bool {
	memo := w.repeats
	if children, known := memo.children[s][string(n.Raw)]; known {
		n.Children, n.Folded = w.parser.Copy(children), false
		return true
	}
	if memo.bytes += len(n.Raw); memo.bytes > maxRepeatBytes {
		return w.conform(n, s)
	}
	raw, faults, placed, parser := n.Raw, w.Count, w.placed, w.parser
	if w.parser = &memo.parser; s.Each != nil && s.Each.repeats { // a new list has mostly items that are known
		n.Replace(w.parser.Shallow(raw))
	}
	keep := w.conform(n, s)
	if w.parser = parser; keep && w.Count == faults && w.placed == placed {
		if memo.children[s] == nil {
			memo.children[s] = map[string][]jsontree.Node{}
		}
		memo.children[s][string(raw)], n.Children = n.Children, w.parser.Copy(n.Children)
	}
	return keep
}
