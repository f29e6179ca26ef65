package repair

import (
	"bytes"
	"hash/maphash"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// repeats is a cache of text that has no fault, whichever path it is in. It can be
// small, since Kubernetes repeats a text either everywhere or in neighbouring paths.
type repeats [2048]repeat

type repeat struct {
	raw               []byte
	shape             *Shape
	depth             int
	hasPathParameters bool
}

var repeatSeed = maphash.MakeSeed()

// conformOnce is conform for folded text that may have been met before.
// Such text stays folded, unless it has to be held against the path.
func (w *Walker) conformOnce(n *jsontree.Node, s *Shape) bool {
	raw, known := n.Raw, &w.repeats[maphash.Bytes(repeatSeed, n.Raw)%uint64(len(w.repeats))]
	if known.shape == s && known.depth == w.Depth() && bytes.Equal(known.raw, raw) {
		if known.hasPathParameters {
			w.parser.Unfold(n)
		}
		return true
	}
	verdicts := w.Count + w.placed
	keep := w.conform(n, s)
	if keep && w.Count+w.placed == verdicts {
		*known = repeat{raw: raw, shape: s, depth: w.Depth()}
		if s.Each == w.Grammar.Parameter {
			for range w.PathParameters(n) {
				known.hasPathParameters = true
			}
		}
	}
	return keep
}
