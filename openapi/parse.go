package openapi

import (
	"fmt"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// Option adjusts [Parse].
type Option func(*repair.Input)

// WithSource names the file or URL path that the bytes came from, for warnings.
func WithSource(name string) Option {
	return func(input *repair.Input) { input.Name = name }
}

// WithLimits bounds what the document may cost.
func WithLimits(limits diag.Limits) Option {
	return func(input *repair.Input) { input.Limits = limits }
}

// Parse reads a document. It keeps data, which the caller must not change afterwards.
//
// Damage gives warnings, not an error. Parse fails only if data is not an
// OpenAPI document, or with a [*diag.LimitError].
func Parse(data []byte, options ...Option) (*Document, error) {
	input := repair.Input{Text: data}
	for _, option := range options {
		option(&input)
	}
	source, endpoints, warnings, err := repair.Read(input)
	if err != nil {
		return nil, fmt.Errorf("not a usable OpenAPI document: %w", err)
	}
	d := &Document{source: source, warnings: warnings, operations: make([]*Operation, len(endpoints))}
	operations := make([]Operation, len(endpoints)) // one allocation for all
	for i, e := range endpoints {
		operations[i] = Operation{Method: e.Method, Path: e.Path, ID: e.ID, Action: e.Action, Kind: GroupVersionKind(e.Kind), document: d}
		d.operations[i] = &operations[i]
	}
	d.schemaWarnings = sync.OnceValue(d.source.Check)
	d.byKind = sync.OnceValue(d.indexKinds)
	return d, nil
}
