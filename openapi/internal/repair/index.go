package repair

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

const kindExtension = "x-kubernetes-group-version-kind"

// Component is a named piece that references can point to.
type Component struct {
	Name string
	Ref  string // the canonical reference

	raw     []byte
	kinds   []byte // the text of a schema's kindExtension
	section string // the reference, less the name
	// delegates is set if a schema passes its value whole to others, and so may be part of a loop.
	delegates bool
}

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

func (s *Source) index(root *jsontree.Node) {
	var parser jsontree.Parser
	s.components = make(map[string]*Component, sectionOf(root, s.grammar.schema.section).Len())
	for _, section := range s.grammar.sections {
		members := sectionOf(root, section)
		if !members.Is(jsontree.Object) {
			continue
		}
		components := make([]Component, 0, members.Len()) // one allocation for all
		for n := range members.All {
			components = append(components, newComponent(section, n))
			c := &components[len(components)-1]
			s.components[c.Ref] = c
			if section == s.grammar.schema.section {
				c.describeSchema(&parser, *n)
				s.Schemas = append(s.Schemas, c)
			}
		}
	}
	s.Schemas = slices.DeleteFunc(s.Schemas, func(c *Component) bool { return s.components[c.Ref] != c })

	s.pathItems = make(map[string][]byte, root.Get("paths").Len())
	for item := range root.Get("paths").All {
		s.pathItems[string(item.Name)] = item.Raw
	}
	s.members = make(map[string][]byte, root.Len())
	for member := range root.All {
		s.members[string(member.Name)] = member.Raw
	}
}

// sectionOf returns the object that holds the components of a section, or nil.
func sectionOf(root *jsontree.Node, section string) *jsontree.Node {
	for name := range strings.SplitSeq(strings.Trim(section, "#/"), "/") {
		root = root.Get(name)
	}
	return root
}

func newComponent(section string, n *jsontree.Node) Component {
	c := Component{Ref: section + string(n.Name), raw: n.Raw, section: section}
	if c.Name = c.Ref[len(section):]; strings.ContainsAny(c.Name, "~/") {
		c.Ref = section + pointerEscaper.Replace(c.Name)
	}
	return c
}

func (c *Component) describeSchema(parser *jsontree.Parser, schema jsontree.Node) {
	if schema.Kind != jsontree.Object {
		return
	}
	parser.Recycle()
	for member := range parser.Unfold(&schema).All {
		if string(member.Name) == kindExtension {
			c.kinds = member.Raw
		}
		c.delegates = c.delegates || string(member.Name) == "$ref" || slices.Contains(combinators, string(member.Name))
	}
}

// readKinds reads a schema's group, version and kind, or its list of them, and passes over any that is damaged.
func (c *Component) readKinds(parser *jsontree.Parser) (kinds []Kind) {
	parser.Recycle()
	list := parser.Parse(c.kinds)
	if list.Kind != jsontree.Array {
		list = jsontree.NewArray(list)
	}
	for item := range list.All {
		if kind := (Kind{item.Get("group").Text(), item.Get("version").Text(), item.Get("kind").Text()}); kind.Kind != "" && kind.Version != "" {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// findKinds returns the kinds of each schema that has any.
func (s *Source) findKinds() map[*Component][]Kind {
	var parser jsontree.Parser
	kinds := map[*Component][]Kind{}
	for _, c := range s.Schemas {
		if c.kinds != nil {
			kinds[c] = c.readKinds(&parser)
		}
	}
	return kinds
}

// KindsOf returns the Kubernetes kinds that a schema describes.
func (s *Source) KindsOf(c *Component) []Kind {
	return s.schemaKinds()[c]
}

// SchemaNamed returns the named schema, or nil.
func (s *Source) SchemaNamed(name string) *Component {
	return s.components[s.grammar.schema.section+pointerEscaper.Replace(name)]
}

// NameAt returns the name of the component at a canonical reference, or "".
func (s *Source) NameAt(ref string) string {
	if c := s.components[ref]; c != nil {
		return c.Name
	}
	return ""
}
