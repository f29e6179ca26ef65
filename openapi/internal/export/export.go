// Package export writes a document as JSON that strict loaders accept: Swagger 2.0 or OpenAPI 3.0.
//
// It works on one piece at a time: the frame, a path or a named schema. First, package repair makes the piece valid.
// Then a second pass adapts each valid part that the output's version lacks, or that some loader refuses, and reports
// that part as a loss.
package export

import (
	"context"
	"regexp"
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// exporter holds the document-wide decisions of an export.
type exporter struct {
	*repair.Walker
	// newest is the last release whose fields the output can hold.
	newest index.Release

	components  *componentNames
	ids         *names
	pathByShape map[string]*pathHolder
	comparisons int // that values may still cost, in all
	// hasFreeReferences is set once a free-form value, such as an extension, has had a "$ref" in it.
	hasFreeReferences bool
}

// Write returns the document as JSON. The warnings list the document's faults first, and then the losses. Its only
// error is that of the context.
func Write(ctx context.Context, doc *index.Document) ([]byte, diag.Warnings, error) {
	e := &exporter{
		Walker:      repair.NewWalker(doc),
		newest:      min(doc.Release, index.V30),
		components:  newComponentNames(doc),
		ids:         newNames(),
		pathByShape: map[string]*pathHolder{},
		comparisons: maxComparisonsInAll,
	}
	repair.Endpoints(e.Doc, new(e.Doc.Scan()), func(_, _ string, operation *jsontree.Node) {
		e.ids.reserved[operation.Get("operationId").Text()] = true
	})

	root := new(e.Doc.Scan())
	e.Frame(root)
	e.adapt(root, e.Grammar.Root)
	for item := range repair.Paths(root) {
		if ctx.Err() != nil {
			return nil, nil, ctx.Err()
		}
		e.exportPath(item)
	}
	for n := range index.SectionOf(root, e.Doc.SchemaSection()).All {
		if ctx.Err() != nil {
			return nil, nil, ctx.Err()
		}
		n.Replace(e.NamedSchema(e.Doc.Named(e.Doc.SchemaSection(), string(n.Name))))
		e.adapt(n, e.Grammar.Schema)
		n.Fold()
	}
	e.renameComponents(root)
	e.addHoisted(root)
	e.completeRoot(root)
	output := e.settleReferences(root.Append(make([]byte, 0, len(e.Doc.JSON))))
	return output, slices.Concat(e.Doc.Faults, e.Faults, e.Losses), nil
}

func (e *exporter) isV3() bool {
	return e.Doc.Release > index.V20
}

var exactVersion30 = regexp.MustCompile(`^3\.0\.[0-4]$`)

// completeRoot adds the fields that strict loaders require, with values that change no meaning.
func (e *exporter) completeRoot(root *jsontree.Node) {
	switch {
	case !e.isV3():
		root.Set("swagger", jsontree.NewString("2.0"))
	case exactVersion30.MatchString(e.Doc.Version):
		root.Set("openapi", jsontree.NewString(e.Doc.Version))
	default:
		root.Set("openapi", jsontree.NewString("3.0.3"))
	}
	info := root.Ensure("info", jsontree.NewObject())
	for _, name := range []string{"title", "version"} {
		if info.Get(name).Text() == "" {
			info.Set(name, jsontree.NewString("unknown"))
		}
	}
	root.Ensure("paths", jsontree.NewObject())
	if e.isV3() {
		root.Ensure("components", jsontree.NewObject()) // client-go dereferences it unchecked
	}
}
