package export

import (
	"cmp"
	"fmt"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// refusal says why the output cannot hold a valid object at all, or returns "". If the target of a reference is
// refused, the reference is refused too.
func (e *exporter) refusal(n *jsontree.Node, s *repair.Shape) string {
	switch s.Role {
	case repair.Server: // which is adapted
	case repair.Parameter:
		if n.Get("in").Text() == "querystring" {
			return fmt.Sprintf("OpenAPI 3.0 has no parameter for the whole query string, such as %q",
				n.Get("name").Text())
		}
	case repair.Example:
		if value := n.Get("value"); (value == nil || value.Is(jsontree.Null)) && n.Get("externalValue").Text() == "" {
			return "strict loaders refuse an example without a value"
		}
	case repair.SecurityScheme:
		if n.Get("type").Text() == "mutualTLS" {
			return "OpenAPI 3.0 has no mutualTLS security scheme"
		}
	case repair.Requirement:
		for member := range n.All {
			if _, scheme := e.Scheme(member); e.refusal(scheme, e.Grammar.SecurityScheme) != "" {
				return fmt.Sprintf("this requirement needs the security scheme %q, which cannot be written",
					member.Name)
			}
		}
	default:
		if s.Present != "" && n.Get(s.Present).Text() == "" {
			return fmt.Sprintf("strict loaders refuse a %s with an empty %q", s.Noun, s.Present)
		}
	}
	return ""
}

// adaptations run on an object before its members are adapted, so they see the references as they were written.
var adaptations = map[repair.Role]func(*exporter, *jsontree.Node){
	repair.Schema:    (*exporter).prepareSchema,
	repair.Parameter: (*exporter).adaptValue,
	repair.Items:     (*exporter).adaptConstraints,
	repair.Header:    (*exporter).adaptValue,
	repair.Encoding:  (*exporter).adaptStyle,
	repair.MediaType: (*exporter).setAsideUnfitExamples,
	repair.Server:    (*exporter).adaptServer,
	repair.Scopes:    (*exporter).adaptScopes,
	repair.Response:  func(_ *exporter, n *jsontree.Node) { n.Ensure("description", jsontree.NewString("")) },
}

// setAside turns a member into an extension, and says why.
func (e *exporter) setAside(parent, member *jsontree.Node, why string) {
	e.Lose("%s; it is kept as an extension", why)
	repair.Demote(parent, member)
}

func (e *exporter) adaptValue(n *jsontree.Node) {
	if e.isV3() {
		e.adaptStyle(n)
		e.setAsideUnfitExamples(n)
	} else {
		e.adaptConstraints(n)
	}
}

func (e *exporter) adaptStyle(n *jsontree.Node) {
	switch style := n.Get("style"); style.Text() {
	case "cookie":
		e.setAside(n, style, `OpenAPI 3.0 has no style "cookie"`)
	case "deepObject":
		if explode := n.Get("explode"); explode != nil && !explode.True() {
			e.Lose(`"deepObject" is defined only with "explode", which is set`)
		}
		n.Set("explode", jsontree.NewBool(true))
	}
}

// adaptServer adapts a server for strict loaders. They require a URL, and refuse a variable that is unused or has no
// default.
func (e *exporter) adaptServer(n *jsontree.Node) {
	used := map[*jsontree.Node]bool{}
	url := repair.ExpandServer(n, func(placeholder string, variable *jsontree.Node) string {
		if used[variable] = variable.Get("default").Text() != ""; used[variable] {
			return placeholder
		}
		return ""
	})
	for variable := range n.Get("variables").All {
		if !used[variable] {
			e.Lose(
				"strict loaders refuse the variable %q, which is unused or empty by default; it is left out",
				variable.Name,
			)
			variable.Drop()
		}
	}
	if url == "" {
		e.Lose(`strict loaders refuse an empty URL; it is written as "/"`)
	}
	n.Set("url", jsontree.NewString(cmp.Or(url, "/")))
}

func (e *exporter) adaptScopes(n *jsontree.Node) {
	for scope := range n.All {
		if scope.Kind != jsontree.String {
			e.Lose("strict loaders take the extension %q for a scope; it is left out", scope.Name)
			scope.Drop()
		}
	}
}

func (e *exporter) renameSchemes(requirement *jsontree.Node) {
	for member := range requirement.All {
		component, scheme := e.Scheme(member)
		member.Name = []byte(e.components.of(component))
		if kind := scheme.Get("type").Text(); kind != "oauth2" && kind != "openIdConnect" && member.Len() > 0 {
			e.Lose("only OAuth and OpenID schemes can have scopes")
			member.Children = nil
		}
	}
}

// assertions are the keywords that make a schema accept less.
var assertions = []string{
	"type",
	"properties",
	"format",
	"enum",
	"pattern",
	"maximum",
	"minimum",
	"exclusiveMaximum",
	"exclusiveMinimum",
	"multipleOf",
	"maxLength",
	"minLength",
	"items",
	"maxItems",
	"minItems",
	"uniqueItems",
	"required",
	"additionalProperties",
	"maxProperties",
	"minProperties",
	"allOf",
	"anyOf",
	"oneOf",
	"not",
}

func (e *exporter) prepareSchema(n *jsontree.Node) {
	if n.Get("$ref") != nil && e.Doc.Release < index.V31 {
		e.setAsideIgnored(n)
	}
	if writeOnly := n.Get("writeOnly"); writeOnly.True() && n.Get("readOnly").True() {
		e.setAside(n, writeOnly, `in OpenAPI 3.0 "writeOnly" cannot stand beside "readOnly"`)
	}
	e.adaptConstraints(n)
	if !e.isV3() {
		e.moveUndeclaredRequired(n)
	}
}

// adaptConstraints adapts the enum and the default of a schema or, in Swagger 2.0, of a parameter, a header or their
// items.
func (e *exporter) adaptConstraints(n *jsontree.Node) {
	if repeated := dropRepeatedValues(n.Get("enum")); repeated != nil {
		e.Adjust("strict loaders refuse an enum that has %s twice; it is written once", repeated)
	}
	e.setAsideUnfitValues(n)
}

// setAsideIgnored turns the keywords beside a reference into extensions. Before OpenAPI 3.1 they have no effect, but
// they would take effect when finishSchema moves the reference into an allOf.
func (e *exporter) setAsideIgnored(schema *jsontree.Node) {
	ignored := assertions
	if !e.isV3() { // it stays in place, and Kubernetes' loader refuses only these
		ignored = assertions[:2]
	}
	for _, name := range ignored {
		if member := schema.Get(name); member != nil {
			e.setAside(schema, member, fmt.Sprintf("%q has no effect beside a reference", name))
		}
	}
}

func (e *exporter) finishSchema(n *jsontree.Node) {
	if enum := n.Get("enum"); enum != nil && enum.Len() < len(enum.Children) { // what is left of it would accept less
		enum.Drop()
	}
	ref := n.Get("$ref")
	if ref == nil {
		return
	}
	e.pointAtName(ref)
	// Siblings would be refused or lost. In Swagger 2.0, Kubernetes itself writes descriptions and extensions there.
	if n.Len() > 1 && e.isV3() {
		alone := jsontree.NewObject(*ref)
		ref.Drop()
		all := n.Ensure("allOf", jsontree.NewArray())
		all.Children = append(all.Children, alone)
	}
}
