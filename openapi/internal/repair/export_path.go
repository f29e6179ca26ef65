package repair

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// exportPath gives a mended path its standard spelling, and reports whether it keeps a place of its own.
func (w *walker) exportPath(item *jsontree.Node) bool {
	template, _ := pathtemplate.Parse(w.route.path) // the walk has checked it
	if !w.grammar.v3 {
		w.settleBodies(item)
	}
	if standard := template.String(); standard != w.route.path {
		if strings.ContainsAny(w.route.path, ":*+") {
			w.lose("a template cannot hold a pattern; the path is written as %s", standard)
		}
		item.Name = []byte(standard)
	}
	if twin := w.exporter.pathsByShape[template.Shape()]; twin != nil {
		w.mergePath(twin, item)
		return false
	}
	w.exporter.pathsByShape[template.Shape()] = item
	item.Fold()
	return true
}

// settleBodies leaves each operation with either a body or a form, and the path with neither.
func (w *walker) settleBodies(item *jsontree.Node) {
	in := func(parameter *jsontree.Node) string {
		return w.behind(parameter, w.grammar.parameter).Get("in").Text()
	}
	w.pushDown(item, func(parameter *jsontree.Node) bool { return in(parameter) == "body" || in(parameter) == "formData" })
	for operation := range operationsOf(item) {
		parameters := slices.Collect(operation.Get("parameters").All)
		if !slices.ContainsFunc(parameters, func(p *jsontree.Node) bool { return in(p) == "body" }) {
			continue
		}
		for _, parameter := range parameters {
			if in(parameter) == "formData" {
				w.lose("an operation cannot have both a body and a form; the form is left out")
				parameter.Drop()
			}
		}
	}
}

// pushDown moves chosen parameters from a path to those of its operations that do not override them.
func (w *walker) pushDown(item *jsontree.Node, chosen func(*jsontree.Node) bool) {
	for shared := range item.Get("parameters").All {
		if !chosen(shared) {
			continue
		}
		for operation := range operationsOf(item) {
			own := operation.Ensure("parameters", jsontree.NewArray())
			overridden := func(p *jsontree.Node) bool { return w.parameterKey(p) == w.parameterKey(shared) }
			if !slices.ContainsFunc(slices.Collect(own.All), overridden) {
				own.Children = append(own.Children, w.parser.Parse(shared.Append(nil)))
			}
		}
		shared.Drop()
	}
}

// mergePath moves operations to a path that differs only in its variables'
// names, for OpenAPI forbids the two to stand side by side.
func (w *walker) mergePath(twin, item *jsontree.Node) {
	newNames, _ := pathtemplate.Variables(string(twin.Name)) // it was parsed before
	all := func(*jsontree.Node) bool { return true }
	w.pushDown(w.parser.Unfold(twin), all)
	w.pushDown(item, all)
	for operation := range operationsOf(item) {
		if twin.Get(string(operation.Name)) != nil {
			w.lose("%s is the same endpoint as in %s; it is kept there as an extension", httpMethods[string(operation.Name)], twin.Name)
			twin.Set(unusedName("x-"+string(operation.Name), func(name string) bool { return twin.Get(name) != nil }), *operation)
			continue
		}
		w.renameVariables(operation.Ensure("parameters", jsontree.NewArray()), newNames)
		twin.Set(string(operation.Name), *operation)
	}
	twin.Fold()
}

// renameVariables declares each of the new names once. Either path may use one name in several places.
func (w *walker) renameVariables(parameters *jsontree.Node, newNames []string) {
	declared := map[string]bool{}
	for item, parameter := range w.pathParameters(parameters) {
		name := newNames[slices.Index(w.route.variables, parameter.Get("name").Text())]
		item.Replace(w.parser.Parse(parameter.Append(nil)))
		if item.Set("name", jsontree.NewString(name)); declared[name] {
			item.Drop()
		}
		declared[name] = true
	}
	for _, name := range newNames {
		if !declared[name] {
			parameters.Children, declared[name] = append(parameters.Children, w.newPathParameter(name)), true
		}
	}
}

func operationsOf(item *jsontree.Node) func(yield func(*jsontree.Node) bool) {
	return func(yield func(*jsontree.Node) bool) {
		for member := range item.All {
			if httpMethods[string(member.Name)] != "" && !yield(member) {
				return
			}
		}
	}
}
