package repair

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// exporter holds the document-wide decisions of an export.
type exporter struct {
	source       *Source
	newNames     map[string]string // by reference
	taken        map[string]bool   // references, old and new
	hoisted      []string          // references to schemas that had no name
	operationIDs map[string]bool   // all that were written, so that no new one takes theirs
	pathsByShape map[string]*jsontree.Node
}

// Export writes the document as JSON that strict loaders accept: Swagger 2.0
// or OpenAPI 3.0. It returns every fault, and all that it could not carry.
func (s *Source) Export() ([]byte, diag.Warnings) {
	return s.export(s.newWalker(exporting))
}

// ExportForConversion is like [Source.Export], but also sets aside, with a
// warning, what a converter to the other major version would silently drop.
func (s *Source) ExportForConversion() ([]byte, diag.Warnings) {
	w := s.newWalker(exporting)
	w.converting = true
	return s.export(w)
}

func (s *Source) export(w *walker) ([]byte, diag.Warnings) {
	root := new(jsontree.Parser).Levels(s.text.JSON, 4)
	w.exporter = s.newExporter(&root)
	w.visit(&root, s.grammar.root)

	for _, section := range s.grammar.sections {
		for n := range sectionOf(&root, section).All {
			n.Name = []byte(w.exporter.nameOf(s.components[section+pointerEscaper.Replace(string(n.Name))]))
		}
	}
	w.addHoisted(&root)
	s.completeRoot(&root)
	return root.Append(make([]byte, 0, len(s.text.JSON))), slices.Concat(s.inputFaults, w.faults)
}

var unportable = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

func (s *Source) newExporter(root *jsontree.Node) *exporter {
	e := &exporter{
		source: s, newNames: map[string]string{}, taken: map[string]bool{},
		operationIDs: map[string]bool{}, pathsByShape: map[string]*jsontree.Node{},
	}
	var misnamed []*Component
	for ref, c := range s.components {
		e.taken[ref] = true
		if c.Name == "" || unportable.MatchString(c.Name) {
			misnamed = append(misnamed, c)
		}
	}
	slices.SortFunc(misnamed, func(a, b *Component) int { return strings.Compare(a.Ref, b.Ref) })
	for _, c := range misnamed {
		e.rename(c.Ref, c.section, c.Name)
	}
	for item := range root.Get("paths").All {
		for operation := range item.All {
			e.operationIDs[operation.Get("operationId").Text()] = true
		}
	}
	return e
}

// rename finds a free name made of the characters that OpenAPI 3 allows and that client-go needs.
func (e *exporter) rename(ref, section, wish string) {
	wish = unportable.ReplaceAllString(strings.ReplaceAll(wish, "/", "."), "_")
	name := unusedName(wish, func(name string) bool { return name == "" || e.taken[section+name] })
	e.newNames[ref], e.taken[section+name] = name, true
}

func unusedName(wish string, taken func(string) bool) string {
	name := wish
	for n := 2; taken(name); n++ {
		name = wish + "_" + strconv.Itoa(n)
	}
	return name
}

func (e *exporter) renames(ref string) bool {
	return e != nil && e.newNames[ref] != ""
}

func (e *exporter) nameOf(c *Component) string {
	if e.renames(c.Ref) {
		return e.newNames[c.Ref]
	}
	return c.Name
}

// schemaReference returns a reference that strict loaders can follow: one to a named schema.
func (e *exporter) schemaReference(ref string) string {
	section := e.source.grammar.schema.section
	if c := e.source.components[ref]; c != nil && c.section == section {
		return section + e.nameOf(c)
	}
	key := "hoisted " + ref
	if !e.renames(key) {
		e.rename(key, section, strings.TrimPrefix(strings.TrimPrefix(ref, section), "#/"))
		e.hoisted = append(e.hoisted, ref)
	}
	return section + e.newNames[key]
}

// addHoisted gives a name to a copy of each schema that is referred to by its place.
func (w *walker) addHoisted(root *jsontree.Node) {
	if len(w.exporter.hoisted) == 0 {
		return
	}
	schemas := root
	for name := range strings.SplitSeq(strings.Trim(w.grammar.schema.section, "#/"), "/") {
		schemas = schemas.Ensure(name, emptyObject())
	}
	for i := 0; i < len(w.exporter.hoisted); i++ { // walking one may hoist more
		ref, schema := w.exporter.hoisted[i], emptyObject()
		w.moveTo(ref)
		w.inline(ref, func(copied jsontree.Node) bool {
			w.muted, schema = true, copied // its faults were reported where it stands
			w.visit(&schema, w.grammar.schema)
			w.muted = false
			return true
		})
		schemas.Children = append(schemas.Children, schema.Named(w.exporter.newNames["hoisted "+ref]))
	}
}

var exactVersion30 = regexp.MustCompile(`^3\.0\.[0-4]$`)

// completeRoot adds what strict loaders demand and that means nothing.
func (s *Source) completeRoot(root *jsontree.Node) {
	switch {
	case !s.grammar.v3:
		root.Set("swagger", jsontree.NewString("2.0"))
	case exactVersion30.MatchString(s.Version):
		root.Set("openapi", jsontree.NewString(s.Version))
	default:
		root.Set("openapi", jsontree.NewString("3.0.3"))
	}
	info := root.Ensure("info", emptyObject())
	for _, name := range []string{"title", "version"} {
		if info.Get(name).Text() == "" {
			info.Set(name, jsontree.NewString("unknown"))
		}
	}
	root.Ensure("paths", emptyObject())
	if s.grammar.v3 {
		root.Ensure("components", emptyObject()) // client-go dereferences it unchecked
	}
}

// isolateReference moves a reference into allOf if its siblings would be refused or ignored.
func (w *walker) isolateReference(schema, ref *jsontree.Node) {
	crowded := schema.Len() > 1
	if !w.grammar.v3 && !w.converting { // Kubernetes itself writes descriptions and extensions there
		crowded = schema.Get("type") != nil || schema.Get("properties") != nil
	}
	if crowded {
		alone := jsontree.NewObject(*ref)
		ref.Drop()
		all := schema.Ensure("allOf", jsontree.NewArray())
		all.Children = append(all.Children, alone)
	}
}

// scrub makes a free-form value, such as an example, safe for any JSON decoder.
func (w *walker) scrub(n *jsontree.Node) bool {
	switch w.parser.Unfold(n); n.Kind {
	case jsontree.Number:
		return checkNumber(w, n)
	case jsontree.Object:
		w.dropDuplicateKeys(n)
		for child := range n.All {
			w.visitChild(child, -1, anything)
		}
	case jsontree.Array:
		for i := range n.Children {
			w.visitChild(&n.Children[i], i, anything)
		}
	default:
	}
	return true
}
