package openapi

import (
	"context"
	"slices"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/readable"
	"github.com/kubefluent/kubefluent/openapi/internal/export"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// Document is a parsed OpenAPI document. It is safe for concurrent use. The
// operations and schemas that it returns are shared: do not change them.
type Document struct {
	handle
	rawText
	index          *index.Document
	info           Info
	mediaTypes     map[string][]string // Swagger 2.0's document-wide "consumes" and "produces"
	operations     []*Operation
	warnings       diag.Warnings
	schemaWarnings func() diag.Warnings
	byKind         func() map[GroupVersionKind]*index.Component
	schemas        sync.Map // reference → *Schema
}

// These give other packages of this module the index and the text, without an exported method.
type (
	handle  = index.Handle
	rawText = readable.Text
)

// GroupVersionKind identifies a Kubernetes type. It converts to and from apimachinery's type of that name.
type GroupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// Info holds a document's format, title and version.
type Info struct {
	// Format is the version of OpenAPI: "2.0", or one that starts with "3".
	Format string
	Title  string
	// Version is the version of the API. Kubernetes puts its own release here.
	Version string
	// Source is the name given to [WithSource].
	Source string
	// Partial is set if the text is truncated or malformed, so that only its beginning was read.
	Partial bool

	_ struct{}
}

// IsV2 reports whether the document is Swagger 2.0, not OpenAPI 3.
func (i Info) IsV2() bool {
	return i.Format == "2.0"
}

// Info returns the document's format, title and version.
func (d *Document) Info() Info {
	return d.info
}

// Operations returns every usable operation, in the order written.
func (d *Document) Operations() []*Operation {
	return slices.Clone(d.operations)
}

// Warnings returns the faults of everything but the named schemas.
func (d *Document) Warnings() diag.Warnings {
	return slices.Clone(d.warnings)
}

// Check returns [Document.Warnings], followed by the faults of every named schema. It parses each schema on the first
// call, and keeps only the warnings in memory.
func (d *Document) Check() diag.Warnings {
	return slices.Concat(d.warnings, d.schemaWarnings())
}

// SchemaNames returns the names of the schemas, in the order written.
func (d *Document) SchemaNames() []string {
	names := make([]string, len(d.index.Schemas))
	for i, component := range d.index.Schemas {
		names[i] = component.Name
	}
	return names
}

// Schema returns the schema of that name, or nil.
func (d *Document) Schema(name string) *Schema {
	return d.schemaOf(d.index.Named(d.index.SchemaSection(), name))
}

// SchemaFor returns the schema of a Kubernetes kind, or nil. If several schemas name the kind, it returns the first.
func (d *Document) SchemaFor(kind GroupVersionKind) *Schema {
	return d.schemaOf(d.byKind()[kind])
}

func (d *Document) indexKinds() map[GroupVersionKind]*index.Component {
	byKind := map[GroupVersionKind]*index.Component{}
	for _, component := range slices.Backward(d.index.Schemas) {
		for _, kind := range d.index.KindsOf(component) {
			byKind[GroupVersionKind(kind)] = component
		}
	}
	return byKind
}

// Repair writes the document as compact JSON that strict loaders accept: Swagger 2.0 if the input was Swagger 2.0, and
// otherwise OpenAPI 3.0. The parts keep their order. The output is the same every time, and repairing it again changes
// nothing.
//
// The warnings are those of [Document.Check], and a [diag.NotConvertible] for each valid part that had to be changed
// because the output's version lacks it or strict loaders refuse it. All other valid parts are kept.
func (d *Document) Repair() ([]byte, diag.Warnings) {
	repaired, warnings, _ := d.RepairContext(context.Background()) // which never ends
	return repaired, warnings
}

// RepairContext is like [Document.Repair], but stops when ctx ends. Its only error is the error of ctx.
func (d *Document) RepairContext(ctx context.Context) ([]byte, diag.Warnings, error) {
	return export.Write(ctx, d.index)
}
