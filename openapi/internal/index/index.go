// Package index says what a document is, and where its pieces lie in the text. It checks nothing, and parses only the
// parts that a caller asks for.
package index

import (
	"strconv"
	"sync"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/source"
)

// Release is a version of OpenAPI, less its patch number.
type Release int

// The releases, in order.
const (
	V20 Release = 20
	V30 Release = 30
	V31 Release = 31
	V32 Release = 32
)

// Document is a text with its index. It does not change, and is safe for concurrent use.
type Document struct {
	*source.Text
	Version string // as declared, or as inferred
	Release Release
	Schemas []*Component // in the order written

	components  map[string]*Component // by canonical reference
	root, paths members
	kinds       func() map[*Component][]Kind
	owners      func() map[*Component]string
	identifiers func() *identifiers
}

// members holds the text of each member of an object, or of each item of an array by its index.
type members map[string][]byte

func membersOf(n *jsontree.Node) members {
	all := make(members, n.Len())
	for child := range n.All {
		if n.Kind == jsontree.Array {
			all[strconv.Itoa(len(all))] = child.Raw
		} else {
			all[string(child.Name)] = child.Raw
		}
	}
	return all
}

// New indexes a text, given its scan.
func New(text *source.Text, root *jsontree.Node) (*Document, error) {
	d := &Document{Text: text}
	if err := d.readVersion(root); err != nil {
		return nil, err
	}
	d.root, d.paths = membersOf(root), membersOf(root.Get("paths"))
	d.indexComponents(root)
	d.kinds, d.owners, d.identifiers = sync.OnceValue(d.findKinds), sync.OnceValue(d.findOwners), sync.OnceValue(
		d.findIdentifiers,
	)
	return d, nil
}

// PathItem returns the text under a path as it was written, or nil.
func (d *Document) PathItem(path string) []byte {
	return d.paths[path]
}

// Methods lists the members of a path item that are operations, by their HTTP methods.
var Methods = map[string]string{
	"get":     "GET",
	"put":     "PUT",
	"post":    "POST",
	"delete":  "DELETE",
	"options": "OPTIONS",
	"head":    "HEAD",
	"patch":   "PATCH",
	"trace":   "TRACE",
	"query":   "QUERY",
}

// Method returns the HTTP method that a member of a path item stands for in this document, or "".
func (d *Document) Method(member []byte) string {
	if d.Release < V32 && string(member) == "query" {
		return ""
	}
	return Methods[string(member)]
}

// Handle is embedded in the public document, so that its sibling packages reach the index without an exported method.
type Handle struct{ indexed *Document }

// Handle returns a handle of the document.
func (d *Document) Handle() Handle { return Handle{d} }

func (h Handle) document() *Document { return h.indexed }

// Of returns the index behind a handle.
func Of(handle interface{ document() *Document }) *Document { return handle.document() }
