package heal

import (
	"fmt"
	"math"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/readable"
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
	faults, unreadable := doc.Check(), readable.Faults(d.path, d.isV2(), data)
	if len(faults) == 0 && len(unreadable) == 0 {
		return entry{valid: true}, nil
	}
	repaired, err := h.repair(d, doc)
	if err != nil {
		return entry{}, err
	}
	h.faults.log(d.context(), readable.Unexplained(unreadable, faults)...)
	return ownEntry(repaired), nil
}

func (h *healer) repair(d document, doc *openapi.Document) ([]byte, error) {
	repaired, warnings, err := doc.RepairContext(d.context())
	if err != nil {
		return nil, err
	}
	h.faults.log(d.context(), warnings.Without(diag.NotConvertible)...)
	root := new(jsontree.Parser).Parse(repaired)
	readable.Repair(&root)
	describeEmptySchemas(&root)
	return root.Append(make([]byte, 0, len(repaired))), nil
}

// repairText repairs JSON that has passed the limit on size before, or that heal has built. So it does not apply that
// limit.
func (h *healer) repairText(d document, data []byte) ([]byte, error) {
	limits := h.options.Limits
	limits.Bytes = math.MaxInt32
	doc, err := openapi.Parse(data, openapi.WithSource(d.path), openapi.WithLimits(limits))
	if err != nil {
		return nil, err
	}
	return h.repair(d, doc)
}
