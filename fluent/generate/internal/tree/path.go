package tree

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi"
)

// maxTypeName keeps the output linear in the length of a path.
const maxTypeName = 150

// branch is one place among the paths that are no resources. Templates that differ only in their variables' names lead to the same one.
type branch struct {
	segment    pathtemplate.Segment
	children   map[string]*branch // by shape
	operations []*openapi.Operation
}

// newBranch returns the tree of some operations, less the first segments of each.
func newBranch(operations []*openapi.Operation, skip int) *branch {
	root := &branch{children: map[string]*branch{}}
	for _, operation := range slices.SortedFunc(slices.Values(operations), func(a, b *openapi.Operation) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Method, b.Method))
	}) {
		template, _ := pathtemplate.Parse(operation.Path) // paths in a document are valid
		at := root
		for _, segment := range template.Segments[min(skip, len(template.Segments)):] {
			if at.children[segment.Shape()] == nil {
				at.children[segment.Shape()] = &branch{segment: segment, children: map[string]*branch{}}
			}
			at = at.children[segment.Shape()]
		}
		at.operations = append(at.operations, operation)
	}
	return root
}

// onlyVariable returns the variable that must follow a literal, or nil if anything else can.
func (b *branch) onlyVariable() *branch {
	if !b.segment.IsLiteral() || len(b.operations) > 0 || len(b.children) != 1 {
		return nil
	}
	return b.children["{}"]
}

// writeBranches gives a type a method for each segment that can follow it. The types that those return start with prefix.
func (w *writer) writeBranches(r receiver, prefix string, parent *branch) {
	for _, shape := range slices.SortedFunc(maps.Keys(parent.children), gocode.PlainFirst) {
		b := parent.children[shape]
		name, segments := r.methods.Claim(methodName(b.segment)), []pathtemplate.Segment{b.segment}
		if variable := b.onlyVariable(); variable != nil {
			b, segments = variable, append(segments, variable.segment)
		}
		parameters, arguments := spellSegments(r, segments)
		node := fmt.Sprintf("%s.Path(%s)", r.node, arguments)
		if r.node == rootNode && !segments[0].IsLiteral() { // Client.Path would take a whole path there
			node = fmt.Sprintf("%s.Path().Path(%s)", r.node, arguments)
		}

		w.Comment(b.describe(name, segments)...)
		if len(b.children) == 0 {
			w.Printf("func (%s %s) %s(%s) fluent.Node {\nreturn %s\n}", r.name, r.goType, name, parameters, node)
			continue
		}
		stem := []rune(prefix + name)
		stem = stem[:min(len(stem), maxTypeName)]
		next := receiver{
			name:    "p",
			goType:  w.types.Claim(string(stem) + "Path"),
			methods: gocode.NewScope(nodeMembers()...),
			node:    "p.Node",
		}
		w.Printf("func (%s %s) %s(%s) %s {\nreturn %[5]s{%s}\n}", r.name, r.goType, name, parameters, next.goType, node)
		w.Comment(fmt.Sprintf("%s is the path at [%s.%s].", next.goType, r.goType, name))
		w.Printf("type %s struct{ fluent.Node }", next.goType)
		w.writeBranches(next, string(stem), b)
	}
}

// methodName is Tap for tap, ByName for {name}, and ReportByFormat for report.{format}.
func methodName(segment pathtemplate.Segment) string {
	if segment.IsLiteral() {
		return gocode.Exported(segment.Literals[0])
	}
	return gocode.Exported(strings.Join(segment.Literals, " ") + " by " + strings.Join(segment.Variables, " and "))
}

// spellSegments returns a method's parameters, and the arguments of Path that they make.
func spellSegments(r receiver, segments []pathtemplate.Segment) (parameters, arguments string) {
	var names, spelled []string
	scope := gocode.NewScope(r.name)
	for _, segment := range segments {
		var parts []string
		for i, literal := range segment.Literals {
			if literal != "" {
				parts = append(parts, strconv.Quote(literal))
			}
			if i < len(segment.Variables) {
				names = append(names, scope.Claim(gocode.Unexported(segment.Variables[i])))
				parts = append(parts, names[len(names)-1])
			}
		}
		spelled = append(spelled, strings.Join(parts, "+"))
	}
	if len(names) > 0 {
		parameters = strings.Join(names, ", ") + " string"
	}
	return parameters, strings.Join(spelled, ", ")
}

func (b *branch) describe(name string, segments []pathtemplate.Segment) []string {
	paragraphs := []string{fmt.Sprintf("%s adds %s to the path.", name, pathtemplate.Template{Segments: segments})}
	for _, operation := range b.operations {
		details := operation.Details()
		paragraphs = append(paragraphs, strings.TrimSuffix(
			fmt.Sprintf("%s %s: %s", operation.Method, text.Clip(operation.Path, 400),
				cmp.Or(details.Description, details.Summary)),
			": ",
		))
	}
	return paragraphs
}

// nodeMembers are the names that a segment's method must not hide.
func nodeMembers() []string {
	names := []string{"Node"}
	for method := range reflect.TypeFor[fluent.Node]().Methods() {
		names = append(names, method.Name)
	}
	return names
}
