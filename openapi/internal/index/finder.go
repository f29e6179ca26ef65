package index

import (
	"net/url"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// Finder follows references. It remembers what it has opened, so it is for one goroutine.
type Finder struct {
	doc         *Document
	opened      map[string]members
	delegations map[string][]delegation
	reaches     map[string]reach
}

// NewFinder returns a finder that has opened nothing yet.
func (d *Document) NewFinder() *Finder {
	return &Finder{
		d,
		map[string]members{"#": d.root, "#/paths": d.paths},
		map[string][]delegation{},
		map[string]reach{},
	}
}

// Locate returns the text at a canonical reference, or nil.
func (f *Finder) Locate(ref string) []byte {
	if c := f.doc.components[ref]; c != nil {
		return c.Raw
	}
	if ref == "#" {
		return f.doc.JSON
	}
	cut := strings.LastIndexByte(ref, '/')
	if cut < 0 || slices.Contains(f.doc.Sections(), ref[:cut+1]) || strings.Count(ref, "/") > f.doc.Limits.Depth {
		return nil
	}
	parent, known := f.opened[ref[:cut]]
	if !known {
		parent = membersOf(new(new(jsontree.Parser).Shallow(f.Locate(ref[:cut]))))
		f.opened[ref[:cut]] = parent
	}
	return parent[Unescape(ref[cut+1:])]
}

// escapeLoneTildes gives each pointer one spelling. With two spellings, a loop through that pointer would not be
// noticed.
var escapeLoneTildes = strings.NewReplacer("~0", "~0", "~1", "~1", "~", "~0").Replace

// Canonical returns the canonical form of a reference that is written at a place. If the reference has no target,
// Canonical guesses: it returns the component of the section that has the same name.
func (f *Finder) Canonical(written, place, section string) (ref string, guessed bool) {
	decoded, err := url.PathUnescape(written)
	if err != nil {
		decoded = written
	}
	if identified := f.doc.identifiers().resolve(written, place); identified != "" && f.Locate(identified) != nil {
		return escapeLoneTildes(identified), false
	}
	for _, candidate := range []string{written, decoded} {
		if strings.HasPrefix(candidate, "#/") && f.Locate(candidate) != nil {
			return escapeLoneTildes(candidate), false
		}
	}
	// A bare name, a name with its slashes unescaped, or the other version's section.
	name := decoded
	for _, prefix := range []string{"#/definitions/", "#/components/schemas/", "#/parameters/", "#/components/parameters/"} {
		name = strings.TrimPrefix(name, prefix)
	}
	if c := f.doc.Named(section, name); c != nil {
		return c.Ref, true
	}
	return "", false
}

// Follow walks a chain of references to its end, and returns "" if it has none.
func (f *Finder) Follow(ref, section string) string {
	var parser jsontree.Parser
	for range f.doc.Limits.Depth {
		next := new(parser.Shallow(f.Locate(ref))).Get("$ref")
		if next == nil {
			return ref
		}
		if ref, _ = f.Canonical(next.Text(), ref, section); ref == "" {
			break
		}
	}
	return ""
}
