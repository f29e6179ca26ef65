package export

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// pathHolder is the first of the paths that differ only in the names of their variables. OpenAPI forbids two such
// paths, so the first path receives the operations of the later ones.
type pathHolder struct {
	item    *jsontree.Node
	members *names // nil until a second path comes
}

func (e *exporter) exportPath(item *jsontree.Node) {
	path := string(item.Name)
	if !e.Path(item) {
		item.Drop()
		return
	}
	e.adapt(item, e.Grammar.PathItem)
	for _, operation := range repair.Operations(item) {
		id := operation.Get("operationId")
		id.Replace(jsontree.NewString(e.ids.claim(id.Text())))
	}
	if !e.isV3() {
		e.settleBodies(item)
	}
	template, _ := pathtemplate.Parse(path) // the repair has checked it
	if standard := template.String(); standard != path {
		if strings.ContainsAny(path, ":*+") {
			e.Lose("a template cannot hold a pattern; the path is written as %s", standard)
		}
		item.Name = []byte(standard)
	}
	if holder := e.pathByShape[template.Shape()]; holder != nil {
		e.mergePath(holder, item)
		item.Drop()
		return
	}
	e.pathByShape[template.Shape()] = &pathHolder{item: item}
	item.Fold()
}

// settleBodies moves body and form parameters from a path to its operations. If an operation has both, it drops the
// form.
func (e *exporter) settleBodies(item *jsontree.Node) {
	in := func(parameter *jsontree.Node) string {
		return e.Behind(parameter, e.Grammar.Parameter).Get("in").Text()
	}
	e.pushDown(item, func(parameter *jsontree.Node) bool {
		return in(parameter) == "body" || in(parameter) == "formData"
	})
	for _, operation := range repair.Operations(item) {
		parameters := slices.Collect(operation.Get("parameters").All)
		if !slices.ContainsFunc(parameters, func(p *jsontree.Node) bool { return in(p) == "body" }) {
			continue
		}
		for _, parameter := range parameters {
			if in(parameter) == "formData" {
				e.Lose("an operation cannot have both a body and a form; the form is left out")
				parameter.Drop()
			}
		}
	}
}

// pushDown moves chosen parameters from a path to those of its operations that do not override them.
func (e *exporter) pushDown(item *jsontree.Node, chosen func(*jsontree.Node) bool) {
	moving := slices.DeleteFunc(slices.Collect(item.Get("parameters").All), func(p *jsontree.Node) bool {
		return !chosen(p)
	})
	if len(moving) == 0 {
		return
	}
	var parser jsontree.Parser
	for _, operation := range repair.Operations(item) {
		own := operation.Ensure("parameters", jsontree.NewArray())
		for _, shared := range e.Inherited(moving, operation) {
			own.Children = append(own.Children, parser.Parse(shared.Append(nil)))
		}
	}
	for _, shared := range moving {
		shared.Drop()
	}
}

// pushAllDown moves the parameters and the servers of a path to its operations.
func (e *exporter) pushAllDown(item *jsontree.Node) {
	e.pushDown(item, func(*jsontree.Node) bool { return true })
	if servers := item.Get("servers"); servers != nil {
		for _, operation := range repair.Operations(item) {
			operation.Ensure("servers", *servers)
		}
		servers.Drop()
	}
}

func (e *exporter) mergePath(holder *pathHolder, item *jsontree.Node) {
	if holder.members == nil {
		e.pushAllDown(new(jsontree.Parser).Unfold(holder.item))
		holder.members = newNames()
		for member := range holder.item.All {
			holder.members.reserved[string(member.Name)] = true
		}
	}
	e.pushAllDown(item)
	item.Get("parameters").Drop()
	for member := range item.All {
		name := string(member.Name)
		if index.Methods[name] != "" && !holder.members.reserved[name] {
			e.renameVariables(member.Ensure("parameters", jsontree.NewArray()), item, holder.item)
		} else {
			e.Lose("the path is the same as %s; its %q is kept there as an extension", holder.item.Name, name)
			name = "x-" + strings.TrimPrefix(name, "x-")
		}
		holder.item.Children = append(holder.item.Children, member.Named(holder.members.unused(name)))
	}
}

// renameVariables gives an operation's path parameters the names that another path uses. A path may use one name
// several times, but each name is declared once.
func (e *exporter) renameVariables(parameters, from, to *jsontree.Node) {
	oldNames, _ := pathtemplate.Variables(string(from.Name)) // both were parsed before
	newNames, _ := pathtemplate.Variables(string(to.Name))
	declared := map[string]bool{}
	for item, parameter := range e.PathParameters(parameters) {
		name := newNames[slices.Index(oldNames, parameter.Get("name").Text())]
		if parameter != item { // a component keeps its name, so this one needs a copy
			item.Replace(new(jsontree.Parser).Parse(parameter.Append(nil)))
			e.adapt(item, e.Grammar.Parameter)
		}
		if item.Set("name", jsontree.NewString(name)); declared[name] {
			item.Drop()
		}
		declared[name] = true
	}
	for _, name := range newNames {
		if !declared[name] {
			parameters.Children, declared[name] = append(parameters.Children, e.NewPathParameter(name)), true
		}
	}
}
