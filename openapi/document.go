package openapi

import (
	"slices"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// Document is a parsed OpenAPI document. It is safe for concurrent use. The
// operations and schemas that it returns are shared: do not change them.
type Document struct {
	source         *repair.Source
	operations     []*Operation
	warnings       diag.Warnings
	schemaWarnings func() diag.Warnings
	byKind         func() map[GroupVersionKind]*repair.Component
	schemas        sync.Map // reference → *Schema
}

// GroupVersionKind identifies a Kubernetes type. It converts to and from apimachinery's type of that name.
type GroupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// Info is what a document says of itself.
type Info struct {
	// Format is the version of OpenAPI: "2.0", or one that starts with "3".
	Format string
	Title  string
	// Version is the version of the API. Kubernetes puts its own release here.
	Version string
	// Source is the name given to [WithSource].
	Source string
	// Partial is set if the text broke off, so that only its beginning was read.
	Partial bool

	_ struct{}
}

// IsV2 reports whether the document is Swagger 2.0, not OpenAPI 3.
func (i Info) IsV2() bool {
	return i.Format == "2.0"
}

// Info returns what the document says of itself.
func (d *Document) Info() Info {
	return Info{Format: d.source.Version, Title: d.source.Title, Version: d.source.APIVersion, Source: d.source.Name, Partial: d.source.Partial}
}

// Operations returns every usable operation, in the order written.
func (d *Document) Operations() []*Operation {
	return slices.Clone(d.operations)
}

// Warnings returns the faults of everything but the named schemas.
func (d *Document) Warnings() diag.Warnings {
	return slices.Clone(d.warnings)
}

// Check returns [Document.Warnings], followed by the faults of every named
// schema. It reads them once, and keeps none.
func (d *Document) Check() diag.Warnings {
	return slices.Concat(d.warnings, d.schemaWarnings())
}

// SchemaNames returns the names of the schemas, in the order written.
func (d *Document) SchemaNames() []string {
	names := make([]string, len(d.source.Schemas))
	for i, component := range d.source.Schemas {
		names[i] = component.Name
	}
	return names
}

// Schema returns the schema of that name, or nil.
func (d *Document) Schema(name string) *Schema {
	return d.schemaOf(d.source.SchemaNamed(name))
}

// SchemaFor returns the schema of a Kubernetes kind, or nil. If several claim the kind, the first counts.
func (d *Document) SchemaFor(kind GroupVersionKind) *Schema {
	return d.schemaOf(d.byKind()[kind])
}

func (d *Document) indexKinds() map[GroupVersionKind]*repair.Component {
	index := map[GroupVersionKind]*repair.Component{}
	for _, component := range slices.Backward(d.source.Schemas) {
		for _, kind := range d.source.KindsOf(component) {
			index[GroupVersionKind(kind)] = component
		}
	}
	return index
}

// Repair writes the document as compact JSON that strict loaders accept:
// Swagger 2.0 if it was that, and otherwise OpenAPI 3.0. All that is sound is
// kept, in the order written. The output is the same every time, and
// repairing it again changes nothing.
//
// The warnings are those of [Document.Check], and a [diag.NotConvertible] for
// each sound thing that strict loaders would refuse.
func (d *Document) Repair() ([]byte, diag.Warnings) {
	return d.source.Export()
}
