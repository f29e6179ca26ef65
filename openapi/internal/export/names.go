package export

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// names hands out each name once.
type names struct {
	reserved map[string]bool // for those who were written with them
	last     map[string]int  // by wish: the last number that was tried
}

func newNames() *names {
	return &names{map[string]bool{}, map[string]int{}}
}

// claim returns the name itself on the first call for it, and the name with a number on each later call.
func (n *names) claim(name string) string {
	if n.last[name] == 0 {
		n.reserved[name], n.last[name] = true, 1
		return name
	}
	return n.unused(name)
}

// unused returns the wished name if it is free, and otherwise that name with a number.
func (n *names) unused(wish string) string {
	name := wish
	for n.reserved[name] {
		n.last[wish] = max(n.last[wish], 1) + 1
		name = wish + "_" + strconv.Itoa(n.last[wish])
	}
	n.reserved[name], n.last[name] = true, max(n.last[name], 1)
	return name
}

var unportable = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// componentNames gives components the names that OpenAPI 3 allows and that client-go needs.
type componentNames struct {
	refs    *names
	renamed map[*index.Component]string
	// A reference can point into the middle of another schema. A copy of that target is then hoisted: it gets a name.
	hoisted      []string
	hoistedNames map[string]string
}

func newComponentNames(doc *index.Document) *componentNames {
	c := &componentNames{refs: newNames(), renamed: map[*index.Component]string{}, hoistedNames: map[string]string{}}
	for _, section := range doc.Sections() {
		c.refs.reserved[section] = true // which is the empty name
	}
	components := doc.Components()
	for _, component := range components {
		c.refs.reserved[component.Ref] = true
	}
	for _, component := range components {
		if component.Name == "" || unportable.MatchString(component.Name) {
			c.renamed[component] = c.portable(component.Section, component.Name)
		}
	}
	return c
}

func (c *componentNames) portable(section, wish string) string {
	return c.refs.unused(section + unportable.ReplaceAllString(strings.ReplaceAll(wish, "/", "."), "_"))[len(section):]
}

func (c *componentNames) of(component *index.Component) string {
	return cmp.Or(c.renamed[component], component.Name)
}

// pointAtName rewrites a schema reference so that strict loaders can follow it.
func (e *exporter) pointAtName(reference *jsontree.Node) {
	c, section, ref := e.components, e.Doc.SchemaSection(), reference.Text()
	name := c.hoistedNames[ref]
	if component := e.Doc.Component(ref); component != nil && component.Section == section {
		name = c.of(component)
	} else if name == "" {
		name = c.portable(section, strings.TrimPrefix(strings.TrimPrefix(ref, section), "#/"))
		c.hoisted, c.hoistedNames[ref] = append(c.hoisted, ref), name
	}
	reference.Replace(jsontree.NewString(section + name))
}

func (e *exporter) renameComponents(root *jsontree.Node) {
	for _, section := range e.Doc.Sections() {
		for n := range index.SectionOf(root, section).All {
			n.Name = []byte(e.components.of(e.Doc.Named(section, string(n.Name))))
		}
	}
}

func (e *exporter) addHoisted(root *jsontree.Node) {
	if len(e.components.hoisted) == 0 {
		return
	}
	schemas := root
	for name := range strings.SplitSeq(strings.Trim(e.Doc.SchemaSection(), "#/"), "/") {
		schemas = schemas.Ensure(name, jsontree.NewObject())
	}
	for i := 0; i < len(e.components.hoisted); i++ { // adapting one may hoist more
		ref, schema := e.components.hoisted[i], jsontree.NewObject()
		e.MoveTo(ref)
		e.Inline(ref, e.Locate(ref), func(copied jsontree.Node) bool {
			e.Muted, schema = true, copied // it was reported where it stands
			e.Visit(&schema, e.Grammar.Schema)
			e.adapt(&schema, e.Grammar.Schema)
			e.Muted = false
			return true
		})
		schemas.Children = append(schemas.Children, schema.Named(e.components.hoistedNames[ref]))
	}
}
