package repair

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// route is a path and its item, while they are walked.
type route struct {
	path      string
	item      *jsontree.Node
	variables []string
}

func (r *route) methods() string {
	if r == nil {
		return ""
	}
	var methods []string
	for member := range r.item.All {
		if method := httpMethods[string(member.Name)]; method != "" {
			methods = append(methods, method)
		}
	}
	return strings.Join(methods, ",")
}

func visitPath(w *walker, item *jsontree.Node) bool {
	w.route = &route{path: string(item.Name), item: item}
	if item.Folded && w.purpose == surveying {
		item.Replace(w.parser.Levels(item.Raw, 2))
	}
	w.parser.Unfold(item)
	defer func() { w.route = nil }()

	var err error
	if w.route.variables, err = pathtemplate.Variables(w.route.path); err != nil {
		return w.skipped("%v", err)
	}
	if !strings.HasPrefix(w.route.path, "/") {
		w.repaired(`the path does not start with "/"`)
	}
	if !w.visit(item, w.grammar.pathItem) {
		return false
	}
	shared := w.dropUnusedPathParameters(item)
	for operation := range item.All {
		if method := httpMethods[string(operation.Name)]; method != "" {
			w.position = append(w.position, step{operation.Name, -1})
			w.finishEndpoint(method, operation, shared)
			w.position = w.position[:len(w.position)-1]
		}
	}
	switch w.purpose {
	case exporting:
		return w.exportPath(item)
	case surveying: // nothing looks at this path again
		w.parser.Recycle()
		item.Children = nil
	default:
	}
	return true
}

// finishEndpoint applies the rules that need to know an operation's path.
func (w *walker) finishEndpoint(method string, operation *jsontree.Node, shared []string) {
	own := w.dropUnusedPathParameters(operation)
	for _, name := range w.route.variables {
		if !slices.Contains(own, name) && !slices.Contains(shared, name) {
			w.warn(diag.UndeclaredPathParameter, diag.Repaired, "the path has {%s}, but no such parameter is declared", name)
			list := w.parser.Unfold(operation.Ensure("parameters", jsontree.NewArray()))
			list.Children = append(list.Children, w.newPathParameter(name))
			own = append(slices.Clip(own), name)
		}
	}

	e := Endpoint{
		Method: method, Path: w.route.path, ID: operation.Get("operationId").Text(),
		Action: w.intern(operation.Get("x-kubernetes-action").Bytes()), Kind: w.kindOf(operation.Get(kindExtension)),
	}
	if strings.TrimSpace(e.ID) == "" {
		w.warn(diag.MissingOperationID, diag.Repaired, "no operationId; the endpoint works under a derived name")
		e.ID, e.derivedID = pathtemplate.OperationID(method, e.Path), true
	}
	if w.purpose != exporting {
		w.endpoints = append(w.endpoints, e)
		return
	}
	if !w.claimOperationID(e) {
		e.ID = unusedName(e.ID, func(name string) bool { return w.operationIDs[name] || w.exporter.operationIDs[name] })
		w.operationIDs[e.ID] = true
	}
	operation.Set("operationId", jsontree.NewString(e.ID))
}

// claimOperationID reports whether an endpoint is the first to have its ID.
func (w *walker) claimOperationID(e Endpoint) bool {
	taken := w.operationIDs[e.ID]
	if taken && !e.derivedID {
		here := w.position
		w.position = []step{{[]byte("paths"), -1}, {[]byte(e.Path), -1}, {[]byte(strings.ToLower(e.Method)), -1}}
		w.warn(diag.DuplicateOperationID, diag.Kept, "the operationId %q is not unique; the endpoint works all the same", e.ID)
		w.position = here
	}
	w.operationIDs[e.ID] = true
	return !taken
}

func (w *walker) intern(content []byte) string {
	s, known := w.interned[string(content)]
	if !known {
		s = string(content)
		w.interned[s] = s
	}
	return s
}

func (w *walker) kindOf(n *jsontree.Node) Kind {
	if n == nil {
		return Kind{}
	}
	kind, known := w.kinds[string(n.Raw)]
	if !known {
		w.parser.Unfold(n)
		kind = Kind{w.intern(n.Get("group").Bytes()), w.intern(n.Get("version").Bytes()), w.intern(n.Get("kind").Bytes())}
		w.kinds[string(n.Raw)] = kind
	}
	return kind
}

func (w *walker) newPathParameter(name string) jsontree.Node {
	parameter := jsontree.NewObject(
		jsontree.NewString(name).Named("name"), jsontree.NewString("path").Named("in"), jsontree.NewBool(true).Named("required"))
	stringType := jsontree.NewString("string").Named("type")
	if w.grammar.v3 {
		stringType = jsontree.NewObject(stringType).Named("schema")
	}
	parameter.Children = append(parameter.Children, stringType)
	return parameter
}

// parameterGist is what identifies a parameter.
func parameterGist(w *walker, n *jsontree.Node) []jsontree.Node {
	gist := make([]jsontree.Node, 0, 2)
	for member := range w.behind(n, w.grammar.parameter).All {
		if string(member.Name) == "in" || string(member.Name) == "name" {
			gist = append(gist, *member)
		}
	}
	return gist
}

// parameterListGist is the path parameters, which each path judges anew.
// During a survey, a rule of an operation or a path can count on seeing no others.
func parameterListGist(w *walker, list *jsontree.Node) (gist []jsontree.Node) {
	for item := range w.pathParameters(list) {
		gist = append(gist, jsontree.NewObject(parameterGist(w, item)...))
	}
	return gist
}

// pathParameters yields each item of a mended list that is a path parameter, and the parameter behind it.
func (w *walker) pathParameters(list *jsontree.Node) iter.Seq2[*jsontree.Node, *jsontree.Node] {
	return func(yield func(item, parameter *jsontree.Node) bool) {
		for item := range list.All {
			if parameter := w.behind(item, w.grammar.parameter); string(parameter.Get("in").Bytes()) == "path" && !yield(item, parameter) {
				return
			}
		}
	}
}

// dropUnusedPathParameters takes an operation or a path item, and returns the names that it declares.
func (w *walker) dropUnusedPathParameters(owner *jsontree.Node) (names []string) {
	for item, parameter := range w.pathParameters(owner.Get("parameters")) {
		name := w.intern(parameter.Get("name").Bytes())
		if names = append(names, name); !slices.Contains(w.route.variables, name) {
			w.warn(diag.InvalidParameter, diag.Skipped, "the path parameter %q is not in the path", name)
			item.Drop()
		}
	}
	return names
}

func (w *walker) checkLocation(parameter *jsontree.Node, locations ...string) bool {
	in := parameter.Get("in").Text()
	if !slices.Contains(locations, in) {
		return w.skipped("the parameter %q is in %q, which version %s does not have", parameter.Get("name").Text(), in, w.Version)
	}
	if in == "path" {
		parameter.Set("required", jsontree.NewBool(true))
	}
	return true
}

// parameterKey is what identifies a mended parameter. There can be one body, whatever its name.
func (w *walker) parameterKey(item *jsontree.Node) string {
	parameter := w.behind(item, w.grammar.parameter)
	in := parameter.Get("in").Bytes()
	if string(in) == "body" {
		return "body"
	}
	return string(in) + " parameter " + string(parameter.Get("name").Bytes())
}

func dropRepeatedParameters(w *walker, list *jsontree.Node) bool {
	dropRepeatsBy(list, w.parameterKey, func(key string) { w.skipped("the %s is declared twice; the last one counts", key) })
	return true
}

func blankResponse() jsontree.Node {
	return jsontree.NewObject(jsontree.NewString("").Named("description"))
}

func finishResponse(w *walker, n *jsontree.Node) bool {
	if w.purpose == exporting {
		n.Ensure("description", jsontree.NewString(""))
	}
	return true
}

var (
	statusV2 = regexp.MustCompile(`^([1-5]\d\d|default)$`)
	statusV3 = regexp.MustCompile(`^([1-5](\d\d|XX)|default)$`)
)

func finishResponses(w *walker, n *jsontree.Node) bool {
	status, usable := statusV2, 0
	if w.grammar.v3 {
		status = statusV3
	}
	for response := range n.All {
		switch name := response.Name; {
		case isExtension(name):
		case string(name) == "200" || string(name) == "401" || status.Match(name):
			usable++
		default:
			w.skipped("%q is not a status code", name)
			w.demote(n, response)
		}
	}
	return usable > 0
}

func finishOperation(w *walker, n *jsontree.Node) bool {
	if n.Get("responses") == nil {
		if !w.is31 {
			w.warn(diag.InvalidResponse, diag.Repaired, "the operation has no responses; any answer is accepted")
		}
		n.Set("responses", jsontree.NewObject(blankResponse().Named("default")))
	}
	return true
}
