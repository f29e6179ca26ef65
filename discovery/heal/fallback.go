package heal

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery/heal/internal/merge"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/parallel"
)

// corePath is the API server's own document. If it fails, the fault is not an add-on's.
const corePath = v3Path + "/api/v1"

// buildV2 makes /openapi/v2 from the v3 documents. One that is unusable costs only its own paths and types.
func (h *healer) buildV2(d document) (*entry, error) {
	paths, err := h.listV3(d)
	if err != nil {
		return nil, err
	}
	parts, digests, failures := make([]merge.Part, len(paths)), make([]uint64, len(paths)), make([]error, len(paths))
	parallel.Each(len(paths), func(i int) {
		sent, verdict, err := h.load(d.sibling(paths[i]))
		if failures[i] = err; err != nil {
			return
		}
		parts[i], digests[i] = merge.Part{Root: strings.TrimPrefix(paths[i], v3Path), JSON: verdict.body}, verdict.digest
		if verdict.valid {
			parts[i].JSON = sent.body
		}
	})
	var skipped diag.Warnings
	var combined []byte
	for i, err := range failures {
		if err != nil && (paths[i] == corePath || errors.As(err, new(unreachableError))) {
			return nil, err
		} else if err != nil {
			skipped = append(skipped, unusable(paths[i], err, diag.Skipped, "it is left out of "+v2Path))
		}
		combined = binary.LittleEndian.AppendUint64(combined, digests[i])
	}
	if err := d.context().Err(); err != nil {
		return nil, err
	}
	if len(skipped) == len(paths) {
		return nil, errors.New("no v3 document is usable")
	}
	h.faults.log(d.context(), skipped...)
	return h.cache.getOrMake(d.context(), d.key(builtFromV3), entry{digest: digestOf(combined)}, func() (entry, error) {
		repaired, err := h.repairText(d, merge.ToV2(slices.DeleteFunc(parts, func(p merge.Part) bool { return p.JSON == nil })))
		return ownEntry(repaired), err
	})
}

// listV3 returns the paths of the v3 documents, the core group's first. They
// follow from the index's keys, so that no entry can lead elsewhere.
func (h *healer) listV3(d document) (paths []string, _ error) {
	index, err := h.fetch(d.sibling(v3Path), "")
	if err != nil {
		return nil, err
	}
	root := new(jsontree.Parser).Levels(index.body, 2)
	for listed := range root.Get("paths").All {
		if key := strings.Trim(string(listed.Name), "/"); fs.ValidPath(key) && key != "." {
			paths = append(paths, v3Path+"/"+key)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}
