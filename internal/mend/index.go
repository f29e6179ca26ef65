package mend

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

const kindExtension = "x-kubernetes-group-version-kind"

// Component is a named piece that references can point to.
type Component struct {
	Name  string
	Ref   string // the canonical reference
	Kinds []Kind // of a schema

	raw     []byte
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
		for n := range members.All {
			c := &Component{Name: string(n.Name), raw: n.Raw, section: section}
			c.Ref = section + pointerEscaper.Replace(c.Name)
			s.components[c.Ref] = c
			if section == s.grammar.schema.section {
				c.Kinds = readKinds(&parser, n.Get(kindExtension))
				c.delegates = n.Get("$ref") != nil || slices.ContainsFunc(combinators, func(name string) bool { return n.Get(name) != nil })
				s.Schemas = append(s.Schemas, c)
			}
		}
	}
	s.Schemas = slices.DeleteFunc(s.Schemas, func(c *Component) bool { return s.components[c.Ref] != c })

	s.pathItems = make(map[string][]byte, root.Get("paths").Len())
	for item := range root.Get("paths").All {
		s.pathItems[string(item.Name)] = item.Raw
	}
}

// sectionOf returns the object that holds the components of a section, or nil.
func sectionOf(root *jsontree.Node, section string) *jsontree.Node {
	for name := range strings.SplitSeq(strings.Trim(section, "#/"), "/") {
		root = root.Get(name)
	}
	return root
}

// readKinds reads one group, version and kind, or a list of them, and passes over any that is damaged.
func readKinds(parser *jsontree.Parser, n *jsontree.Node) (kinds []Kind) {
	if n == nil {
		return nil
	}
	parser.Recycle()
	list := parser.Parse(n.Raw)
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
