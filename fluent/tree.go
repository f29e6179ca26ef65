package fluent

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

// tree is a catalog's operations, by path. It is built when it is first walked, and never changes.
type tree struct {
	catalog *discovery.Catalog
	root    *branch
	// unlisted has the paths that a server has and no document lists.
	unlisted *branch
}

// branch is one place in the tree. Templates that differ only in their variables' names lead to the same one.
type branch struct {
	segment    pathtemplate.Segment
	literals   map[string]*branch
	templates  []*branch // the most specific first
	operations []*openapi.Operation
}

func (c *Client) currentTree() *tree {
	catalog := c.Catalog()
	t := c.tree.Load()
	if t == nil || t.catalog != catalog {
		t = newTree(catalog)
		c.tree.Store(t)
	}
	return t
}

func newTree(catalog *discovery.Catalog) *tree {
	var unlisted []*openapi.Operation
	if catalog.Source() != discovery.SourceFile {
		for _, path := range unlistedPaths {
			unlisted = append(unlisted, newGet(path))
		}
	}
	return &tree{catalog: catalog, root: newBranch(catalog.Operations()), unlisted: newBranch(unlisted)}
}

// unlistedPaths are kube-apiserver's own, which no document describes. The server lists most of them at "/", but few
// users may read that list. One check of its health is at a path such as /readyz/poststarthook/NAME.
var unlistedPaths = []string{
	"/healthz", "/healthz/{check:*}", "/livez", "/livez/{check:*}", "/readyz", "/readyz/{check:*}",
	"/metrics", "/metrics/slis", "/openapi/v2", "/openapi/v3", "/openapi/v3/{path:*}",
	"/statusz", "/flagz", "/debug/pprof/", "/debug/{path:*}",
}

func newGet(path string) *openapi.Operation {
	return &openapi.Operation{Method: http.MethodGet, Path: path, ID: pathtemplate.OperationID(http.MethodGet, path)}
}

// reach returns every branch that the segments lead to, the best match first.
func (t *tree) reach(segments []string) []*branch {
	branches := t.root.reach(segments)
	if len(branches) == 0 {
		return t.unlisted.reach(segments)
	}
	return branches
}

func newBranch(operations []*openapi.Operation) *branch {
	root := &branch{}
	var lastPath string
	var at *branch
	for _, operation := range operations {
		if at == nil || operation.Path != lastPath {
			template, _ := pathtemplate.Parse(operation.Path) // paths in a catalog are valid
			at, lastPath = root, operation.Path
			for i, segment := range template.Segments {
				segment.Rest = i == len(template.Segments)-1 && (segment.Rest || takesRest(operation.Path))
				at = at.child(segment)
			}
		}
		at.operations = append(at.operations, operation)
	}
	return root
}

// takesRest knows the paths where Kubernetes drops the star from {path:*} before it publishes them.
func takesRest(path string) bool {
	return strings.HasSuffix(path, "/proxy/{path}") || path == "/logs/{logpath}"
}

func (b *branch) child(segment pathtemplate.Segment) *branch {
	if segment.IsLiteral() {
		if b.literals == nil {
			b.literals = map[string]*branch{}
		}
		if b.literals[segment.Literals[0]] == nil {
			b.literals[segment.Literals[0]] = &branch{}
		}
		return b.literals[segment.Literals[0]]
	}
	i, found := slices.BinarySearchFunc(b.templates, segment, func(other *branch, segment pathtemplate.Segment) int {
		return bySpecificity(other.segment, segment)
	})
	if !found {
		b.templates = slices.Insert(b.templates, i, &branch{segment: segment})
	}
	return b.templates[i]
}

// bySpecificity orders templates so that the order of a document never matters.
func bySpecificity(a, b pathtemplate.Segment) int {
	greed := map[bool]int{false: 0, true: 1}
	return cmp.Or(greed[a.Rest]-greed[b.Rest], len(b.Shape())-len(a.Shape()), strings.Compare(a.Shape(), b.Shape()))
}

// reach returns every branch that the segments lead to, the best match first.
func (b *branch) reach(segments []string) []*branch {
	if len(segments) == 0 {
		return []*branch{b}
	}
	var reached []*branch
	if literal := b.literals[segments[0]]; literal != nil {
		reached = literal.reach(segments[1:])
	}
	for _, template := range b.templates {
		switch {
		case !template.segment.Match(segments[0]):
		case template.segment.Rest:
			reached = append(reached, template)
		default:
			reached = append(reached, template.reach(segments[1:])...)
		}
	}
	return reached
}

// children returns the literal segments in order, and then the templates.
func children(branches []*branch) []string {
	var literals, templates []string
	for _, b := range branches {
		literals = slices.AppendSeq(literals, maps.Keys(b.literals))
		for _, template := range b.templates {
			templates = append(templates, template.segment.String())
		}
	}
	slices.Sort(literals)
	slices.Sort(templates)
	return slices.Compact(append(literals, templates...))
}

func methods(branches []*branch) []string {
	var found []string
	for _, b := range branches {
		for _, operation := range b.operations {
			found = append(found, operation.Method)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// collect appends the operations at a branch and below it.
func (b *branch) collect(operations []*openapi.Operation) []*openapi.Operation {
	operations = append(operations, b.operations...)
	for _, literal := range b.literals {
		operations = literal.collect(operations)
	}
	for _, template := range b.templates {
		operations = template.collect(operations)
	}
	return operations
}

// operationAt returns a method's operation at the best branch that has one, or nil.
func operationAt(branches []*branch, method string, slash bool) *openapi.Operation {
	for _, b := range branches {
		if operation := b.operation(method, slash); operation != nil {
			return operation
		}
	}
	return nil
}

// operation picks a method's operation; of /x and /x/, the one that was asked for.
func (b *branch) operation(method string, slash bool) (chosen *openapi.Operation) {
	for _, operation := range b.operations {
		if operation.Method == method && (chosen == nil || strings.HasSuffix(operation.Path, "/") == slash) {
			chosen = operation
		}
	}
	return chosen
}
