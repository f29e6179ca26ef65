package openapi

import (
	"fmt"
	"slices"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/readable"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
	"github.com/kubefluent/kubefluent/openapi/internal/source"
)

// Option adjusts [Parse].
type Option func(*options)

type options struct {
	source string
	limits diag.Limits
}

// WithSource names the file or URL path that the bytes came from, for warnings.
func WithSource(name string) Option {
	return func(o *options) { o.source = name }
}

// WithLimits sets the limits on the document.
func WithLimits(limits diag.Limits) Option {
	return func(o *options) { o.limits = limits }
}

// Parse reads a document. It keeps data, which the caller must not change afterwards.
//
// A damaged part causes a warning, and not an error. Parse fails only if data is not an OpenAPI document, or with a
// [*diag.LimitError] if data exceeds a limit.
func Parse(data []byte, opts ...Option) (*Document, error) {
	var o options
	for _, option := range opts {
		option(&o)
	}
	var indexed *index.Document
	text, root, err := source.Read(data, o.source, o.limits)
	if err == nil {
		indexed, err = index.New(text, &root)
	}
	if err != nil {
		return nil, fmt.Errorf("not a usable OpenAPI document: %w", err)
	}
	return newDocument(indexed, &root), nil
}

func newDocument(indexed *index.Document, root *jsontree.Node) *Document {
	d := &Document{handle: indexed.Handle(), index: indexed, operations: []*Operation{}}
	d.rawText = readable.Hold(indexed.JSON)
	d.warnings = slices.Concat(indexed.Faults, d.readOperations(root))
	d.info = Info{
		Format: indexed.Version, Source: indexed.Name, Partial: indexed.Partial,
		Title: root.Get("info").Get("title").Text(), Version: root.Get("info").Get("version").Text(),
	}
	d.mediaTypes = map[string][]string{
		"consumes": textsOf(root.Get("consumes")),
		"produces": textsOf(root.Get("produces")),
	}
	d.schemaWarnings = sync.OnceValue(func() diag.Warnings { return repair.Check(indexed) })
	d.byKind = sync.OnceValue(d.indexKinds)
	return d
}

// readOperations also returns the faults of everything but the named schemas.
func (d *Document) readOperations(root *jsontree.Node) diag.Warnings {
	kinds := map[string]GroupVersionKind{} // by their text, so that operations share the strings
	return repair.Endpoints(d.index, root, func(method, path string, n *jsontree.Node) {
		operation := &Operation{
			Method:   method,
			Path:     path,
			ID:       n.Get("operationId").Text(),
			Action:   n.Get("x-kubernetes-action").Text(),
			document: d,
		}
		if written := n.Get(index.KindExtension); written != nil {
			if operation.Kind = kinds[string(written.Raw)]; operation.Kind.Kind == "" {
				operation.Kind = GroupVersionKind(index.KindOf(new(jsontree.Parser).Unfold(written)))
				kinds[string(written.Raw)] = operation.Kind
			}
		}
		d.operations = append(d.operations, operation)
	})
}
