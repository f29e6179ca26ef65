package heal

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery/heal/internal/merge"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// corePath is the API server's own document. If it fails, the fault is not an add-on's.
const corePath = v3Path + "/api/v1"

// buildV2 makes /openapi/v2 from the v3 documents. If one of them is unusable, only its own paths and types are
// missing.
func (h *healer) buildV2(d document) (*entry, error) {
	paths, err := h.listV3(d)
	if err != nil {
		return nil, err
	}
	loaded, err := h.loadParts(d, paths)
	if err != nil {
		return nil, err
	}
	var parts []merge.Part
	var digests []byte
	var skipped diag.Warnings
	for i, part := range loaded {
		switch {
		case part.err == nil:
			parts = append(parts, merge.Part{Root: strings.TrimPrefix(paths[i], v3Path), JSON: part.json})
			digests = binary.LittleEndian.AppendUint64(digests, part.digest)
		case paths[i] == corePath || errors.As(part.err, new(unreachableError)):
			return nil, part.err
		default:
			skipped = append(skipped, unusable(paths[i], part.err, diag.Skipped, "it is left out of "+v2Path))
		}
	}
	if len(parts) == 0 {
		return nil, errors.New("no v3 document is usable")
	}
	h.faults.log(d.context(), skipped...)
	return h.cache.getOrMake(d.context(), d.key(builtFromV3), entry{digest: digestOf(digests)}, func() (entry, error) {
		merged, losses := merge.ToV2(parts, h.options.Limits)
		h.faults.log(d.context(), losses...)
		repaired, err := h.repairText(d, merged)
		return ownEntry(repaired), err
	})
}

// part is a v3 document, valid or repaired, or why there is none.
type part struct {
	json   []byte
	digest uint64
	err    error
}

// loadParts fetches v3 documents concurrently. The limit on the size of one document applies to their sum.
func (h *healer) loadParts(d document, paths []string) ([]part, error) {
	parts := make([]part, len(paths))
	var size atomic.Int64
	var lastArrival atomic.Pointer[time.Time]
	lastArrival.Store(&time.Time{})
	isTooLarge := func() bool { return size.Load() > int64(h.options.Limits.Bytes) }
	parallel.Each(len(paths), func(i int) {
		for !isTooLarge() {
			if parts[i] = h.loadPart(d.sibling(paths[i])); parts[i].err == nil {
				size.Add(int64(len(parts[i].json)))
				lastArrival.Store(new(time.Now()))
			}
			// A server builds its documents one at a time. While others still arrive, this one is in a queue, not hanging.
			isBusy := time.Since(*lastArrival.Load()) < h.groupTimeouts().Silence/2
			if !isBusy || !errors.As(parts[i].err, new(*transport.TimeoutError)) {
				return
			}
		}
	})
	if isTooLarge() {
		return nil, &diag.LimitError{Limit: "Bytes", Value: h.options.Limits.Bytes}
	}
	return parts, d.context().Err()
}

func (h *healer) loadPart(d document) part {
	sent, verdict, err := h.load(d)
	switch {
	case err != nil:
		return part{err: err}
	case verdict.valid:
		return part{json: sent.body, digest: verdict.digest}
	}
	return part{json: verdict.body, digest: verdict.digest}
}

// listV3 returns the paths of the v3 documents, with the core group's first. It builds them from the index's keys and
// ignores the URLs there, so that no entry can lead to another path or host.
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
