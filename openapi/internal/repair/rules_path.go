package repair

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

// Operations yields the operations of a repaired path item, each after its method.
func Operations(item *jsontree.Node) iter.Seq2[string, *jsontree.Node] {
	return func(yield func(string, *jsontree.Node) bool) {
		for member := range item.All {
			if method := index.Methods[string(member.Name)]; method != "" && !yield(method, member) {
				return
			}
		}
		for member := range item.Get("additionalOperations").All {
			if !yield(string(member.Name), member) {
				return
			}
		}
	}
}

func checkMethods(w *Walker, operations *jsontree.Node) bool {
	for operation := range operations.All {
		if !httpToken.Match(operation.Name) || index.Methods[strings.ToLower(string(operation.Name))] != "" {
			w.Skipped("%q is not an additional HTTP method", operation.Name)
			operation.Drop()
		}
	}
	return true
}

var pathsName = []byte("paths")

// Path moves to a path item, whose name is the path, and repairs it. It reports whether the path is usable.
func (w *Walker) Path(item *jsontree.Node) bool {
	w.Truncate(0)
	w.Enter(pathsName)
	w.Enter(item.Name)
	w.Code = diag.InvalidPath
	path := string(item.Name)
	variables, err := pathtemplate.Variables(path)
	switch {
	case err != nil:
		return w.Skipped("%v", err)
	case len(variables) > w.Doc.Limits.Depth:
		return w.PastLimit("the number of its variables", "Depth", w.Doc.Limits.Depth)
	case !strings.HasPrefix(path, "/"):
		w.Repaired(`the path does not start with "/"`)
	}
	if !w.Visit(item, w.Grammar.PathItem) {
		return false
	}
	shared := w.dropUnusedPathParameters(item, variables, make([]string, 0, 4))
	for method, operation := range Operations(item) {
		if w.Truncate(2); string(operation.Name) == method { // the fixed ones are in lower case
			w.Enter([]byte("additionalOperations"))
		}
		w.Enter(operation.Name)
		w.declareVariables(operation, variables, shared)
		w.checkID(operation, method, path)
	}
	w.Truncate(2)
	return true
}

// checkID derives an operationId if the operation has none, and reports an ID that an earlier operation has too.
func (w *Walker) checkID(operation *jsontree.Node, method, path string) {
	id := operation.Get("operationId").Text()
	if strings.TrimSpace(id) == "" {
		w.Warn(diag.MissingOperationID, diag.Repaired, "no operationId; the endpoint works under a derived name")
		id = pathtemplate.OperationID(method, path)
		operation.Set("operationId", jsontree.NewString(id))
	}
	if w.ids[id] && id != pathtemplate.OperationID(method, path) {
		w.Warn(
			diag.DuplicateOperationID,
			diag.Kept,
			"the operationId %q is not unique; the endpoint works all the same",
			id,
		)
	}
	w.ids[id] = true
}

// declareVariables adds a parameter to an operation for each variable of the path that is not declared yet.
func (w *Walker) declareVariables(operation *jsontree.Node, variables, declared []string) {
	declared = w.dropUnusedPathParameters(operation, variables, declared)
	for _, name := range variables {
		if !slices.Contains(declared, name) {
			w.Warn(
				diag.UndeclaredPathParameter,
				diag.Repaired,
				"the path has {%s}, but no such parameter is declared",
				name,
			)
			list := w.parser.Unfold(operation.Ensure("parameters", jsontree.NewArray()))
			list.Children, declared = append(list.Children, w.NewPathParameter(name)), append(declared, name)
		}
	}
}

// NewPathParameter declares a variable as a string.
func (w *Walker) NewPathParameter(name string) jsontree.Node {
	text := `{"name":"","in":"path","required":true,"type":"string"}`
	if w.Doc.Release > index.V20 {
		text = `{"name":"","in":"path","required":true,"schema":{"type":"string"}}`
	}
	parameter := literal(text)
	parameter.Set("name", jsontree.NewString(name))
	return parameter
}

// PathParameters yields each item of a repaired list that is a path parameter, and the parameter behind it.
func (w *Walker) PathParameters(list *jsontree.Node) iter.Seq2[*jsontree.Node, *jsontree.Node] {
	return func(yield func(item, parameter *jsontree.Node) bool) {
		for item := range list.All {
			parameter := w.Behind(item, w.Grammar.Parameter)
			if string(parameter.Get("in").Bytes()) == "path" && !yield(item, parameter) {
				return
			}
		}
	}
}

// dropUnusedPathParameters drops the path parameters of an operation or a path item that are not in the path. It
// appends the names of the others to declared.
func (w *Walker) dropUnusedPathParameters(owner *jsontree.Node, variables, declared []string) []string {
	for item, parameter := range w.PathParameters(owner.Get("parameters")) {
		name := parameter.Get("name").Bytes()
		if i := slices.Index(variables, string(name)); i >= 0 {
			declared = append(declared, variables[i])
		} else {
			w.Warn(diag.InvalidParameter, diag.Skipped, "the path parameter %q is not in the path", name)
			item.Drop()
		}
	}
	return declared
}

func (w *Walker) checkLocation(parameter *jsontree.Node, locations ...string) bool {
	in := parameter.Get("in").Text()
	if !slices.Contains(locations, in) {
		return w.Skipped(
			"the parameter %q is in %q, which version %s does not have",
			parameter.Get("name").Text(),
			in,
			w.Doc.Version,
		)
	}
	if in == "path" {
		parameter.Set("required", jsontree.NewBool(true))
	}
	return true
}

// parameterKey is what identifies a repaired parameter. There can be one body, whatever its name.
func (w *Walker) parameterKey(item *jsontree.Node) string {
	parameter := w.Behind(item, w.Grammar.Parameter)
	in := parameter.Get("in").Bytes()
	if string(in) == "body" {
		return "body"
	}
	return string(in) + " parameter " + string(parameter.Get("name").Bytes())
}

// Inherited returns those of a path's parameters that an operation does not override.
func (w *Walker) Inherited(shared []*jsontree.Node, operation *jsontree.Node) []*jsontree.Node {
	overridden := map[string]bool{}
	for parameter := range operation.Get("parameters").All {
		overridden[w.parameterKey(parameter)] = true
	}
	return slices.DeleteFunc(slices.Clone(shared), func(p *jsontree.Node) bool { return overridden[w.parameterKey(p)] })
}

func dropRepeatedParameters(w *Walker, list *jsontree.Node) bool {
	dropRepeatsBy(list, w.parameterKey, func(key string) {
		w.Skipped("the %s is declared twice; the last one counts", key)
	})
	return true
}

func blankResponse() jsontree.Node {
	return literal(`{"description":""}`)
}

var (
	statusV2 = regexp.MustCompile(`^([1-5]\d\d|default)$`)
	statusV3 = regexp.MustCompile(`^([1-5](\d\d|XX)|default)$`)
)

func finishResponses(w *Walker, n *jsontree.Node) bool {
	status, usable := statusV2, 0
	var strangers []*jsontree.Node
	if w.Doc.Release > index.V20 {
		status = statusV3
	}
	for response := range n.All {
		switch name := response.Name; {
		case IsExtension(name):
		case string(name) == "200" || string(name) == "401" || status.Match(name):
			usable++
		default:
			w.Skipped("%q is not a status code", name)
			strangers = append(strangers, response)
		}
	}
	Demote(n, strangers...)
	return usable > 0
}

func finishOperation(w *Walker, n *jsontree.Node) bool {
	if n.Get("responses") == nil {
		if w.Doc.Release < index.V31 {
			w.Warn(diag.InvalidResponse, diag.Repaired, "the operation has no responses; any response is accepted")
		}
		n.Set("responses", literal(`{"default":{"description":""}}`))
	}
	return true
}
