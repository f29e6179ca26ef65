package heal

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi"
)

// parseError is a document that arrived and is unusable.
type parseError struct{ cause error }

func (e parseError) Error() string { return "fetched, but the parse failed: " + e.cause.Error() }
func (e parseError) Unwrap() error { return e.cause }

// judgeJSON finds a document valid, or repairs it.
func (h *healer) judgeJSON(d document, data []byte) (entry, error) {
	doc, err := openapi.Parse(data, openapi.WithSource(d.path), openapi.WithLimits(h.options.Limits))
	switch {
	case err != nil:
		return entry{}, parseError{err}
	case doc.Info().Partial:
		return entry{}, parseError{fmt.Errorf("the document breaks off, after %d bytes", len(data))}
	case doc.Info().IsV2() != d.isV2():
		return entry{}, parseError{fmt.Errorf("the document is of version %s", doc.Info().Format)}
	}
	faults, unreadable := doc.Check(), unreadableParts(doc.Info(), data)
	if len(faults) == 0 && len(unreadable) == 0 {
		return entry{valid: true}, nil
	}
	repaired, err := h.repair(d, doc)
	if err != nil {
		return entry{}, err
	}
	h.faults.log(d.context(), unexplained(unreadable, faults)...)
	return ownEntry(repaired), nil
}

// unexplained drops the unreadable parts that have a fault within them, whose warning says more.
func unexplained(unreadable, faults diag.Warnings) diag.Warnings {
	faulty := map[string]bool{}
	for _, fault := range faults {
		for place := fault.Pointer; strings.Contains(place, "/"); place = place[:strings.LastIndex(place, "/")] {
			faulty[place] = true
		}
	}
	return slices.DeleteFunc(unreadable, func(w diag.Warning) bool { return faulty[w.Pointer] })
}

func (h *healer) repair(d document, doc *openapi.Document) ([]byte, error) {
	repaired, warnings, err := doc.RepairContext(d.context())
	if err != nil {
		return nil, err
	}
	h.faults.log(d.context(), warnings.Without(diag.NotConvertible)...)
	root := new(jsontree.Parser).Parse(repaired)
	makeReadable(&root)
	return root.Append(make([]byte, 0, len(repaired))), nil
}

// repairText is for JSON that was admitted before, or that we made, so its size is not limited again.
func (h *healer) repairText(d document, data []byte) ([]byte, error) {
	limits := h.options.Limits
	limits.Bytes = math.MaxInt32
	doc, err := openapi.Parse(data, openapi.WithSource(d.path), openapi.WithLimits(limits))
	if err != nil {
		return nil, err
	}
	return h.repair(d, doc)
}
