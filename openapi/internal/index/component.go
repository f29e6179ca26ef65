package index

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// KindExtension holds the Kubernetes kind of an operation, or the kinds of a schema.
const KindExtension = "x-kubernetes-group-version-kind"

// Kind is a Kubernetes group, version and kind.
type Kind struct {
	Group, Version, Kind string
}

// KindOf reads one value of a [KindExtension].
func KindOf(n *jsontree.Node) Kind {
	return Kind{n.Get("group").Text(), n.Get("version").Text(), n.Get("kind").Text()}
}

// Component is a named piece that references can point to.
type Component struct {
	Name    string
	Ref     string // the canonical reference
	Section string // the reference, less the name
	Raw     []byte

	kinds []byte // the text of a schema's KindExtension
	// delegates is set if a schema passes its value whole to others, and so may be part of a loop.
	delegates bool
}

var (
	// Escape writes a name as a step of a JSON pointer.
	Escape = strings.NewReplacer("~", "~0", "/", "~1").Replace
	// Unescape reads one.
	Unescape = strings.NewReplacer("~1", "/", "~0", "~").Replace

	sectionsV2 = []string{"#/definitions/", "#/parameters/", "#/responses/", "#/securityDefinitions/"}
	sectionsV3 = []string{
		"#/components/schemas/", "#/components/callbacks/", "#/components/examples/", "#/components/headers/",
		"#/components/links/", "#/components/mediaTypes/", "#/components/parameters/", "#/components/pathItems/",
		"#/components/requestBodies/", "#/components/responses/", "#/components/securitySchemes/",
	}
)

// Sections returns the places of the components, with that of the schemas first.
func (d *Document) Sections() []string {
	if d.Release == V20 {
		return sectionsV2
	}
	return sectionsV3
}

// SchemaSection returns the place of the named schemas.
func (d *Document) SchemaSection() string {
	return d.Sections()[0]
}

// SectionOf returns the object that holds the components of a section, or nil.
func SectionOf(root *jsontree.Node, section string) *jsontree.Node {
	for name := range strings.SplitSeq(strings.Trim(section, "#/"), "/") {
		root = root.Get(name)
	}
	return root
}

func (d *Document) indexComponents(root *jsontree.Node) {
	d.components = make(map[string]*Component, SectionOf(root, d.SchemaSection()).Len())
	for _, section := range d.Sections() {
		members := SectionOf(root, section)
		if !members.Is(jsontree.Object) {
			continue
		}
		components := make([]Component, 0, members.Len()) // one allocation for all
		for n := range members.All {
			components = append(components, newComponent(section, n))
			c := &components[len(components)-1]
			if d.components[c.Ref] = c; section == d.SchemaSection() {
				d.Schemas = append(d.Schemas, c)
			}
		}
	}
	d.Schemas = slices.DeleteFunc(d.Schemas, func(c *Component) bool { return d.components[c.Ref] != c })
}

func newComponent(section string, n *jsontree.Node) Component {
	c := Component{Ref: section + string(n.Name), Raw: n.Raw, Section: section}
	if c.Name = c.Ref[len(section):]; strings.ContainsAny(c.Name, "~/") {
		c.Ref = section + Escape(c.Name)
	}
	c.delegates = n.Folded // the scan opens only schemas
	for member := range n.All {
		if string(member.Name) == KindExtension {
			c.kinds = member.Raw
		}
		c.delegates = c.delegates || string(member.Name) == "$ref" || slices.Contains(combinators, string(member.Name))
	}
	return c
}

// Component returns the component at a canonical reference, or nil.
func (d *Document) Component(ref string) *Component {
	return d.components[ref]
}

// ComponentAt is [Document.Component] for the value of a "$ref". It allocates nothing.
func (d *Document) ComponentAt(ref *jsontree.Node) *Component {
	return d.components[string(ref.Bytes())]
}

// Named returns the component of that name in a section, or nil.
func (d *Document) Named(section, name string) *Component {
	return d.components[section+Escape(name)]
}

// Components returns all of them, in the order of their references.
func (d *Document) Components() []*Component {
	return slices.SortedFunc(maps.Values(d.components), func(a, b *Component) int {
		return strings.Compare(a.Ref, b.Ref)
	})
}

// KindsOf returns the Kubernetes kinds that a schema describes.
func (d *Document) KindsOf(c *Component) []Kind {
	return d.kinds()[c]
}

// findKinds collects the Kubernetes kinds of each schema. It ignores a kind that is damaged.
func (d *Document) findKinds() map[*Component][]Kind {
	var parser jsontree.Parser
	kinds := map[*Component][]Kind{}
	for _, c := range d.Schemas {
		parser.Recycle()
		list := parser.Parse(c.kinds)
		if list.Kind == jsontree.Object {
			list = jsontree.NewArray(list)
		}
		for item := range list.All {
			if kind := KindOf(item); kind.Kind != "" && kind.Version != "" {
				kinds[c] = append(kinds[c], kind)
			}
		}
	}
	return kinds
}
