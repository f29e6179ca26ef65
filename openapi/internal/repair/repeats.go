package repair

import (
	"bytes"
	"hash/maphash"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// repeats caches the texts that are known to have no fault in any path. The cache can be small, because Kubernetes
// repeats a text either everywhere or in neighbouring paths.
type repeats [2048]repeat

type repeat struct {
	raw               []byte
	shape             *Shape
	depth             int
	hasPathParameters bool
}

var repeatSeed = maphash.MakeSeed()

// conformOnce is conform for folded text that may have been met before. Known text stays folded, unless it has path
// parameters, which must be checked against the path.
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
