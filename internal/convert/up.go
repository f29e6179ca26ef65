package convert

import (
	"net/url"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// upgrade converts Swagger 2.0 to OpenAPI 3.0.
type upgrade struct {
	*converter
}

// ToV3 converts Swagger 2.0 to OpenAPI 3.0. Body and form parameters must stand on operations, not on paths.
// Its only error is a [*diag.LimitError].
func ToV3(root *jsontree.Node, limits diag.Limits) (Result, error) {
	u := upgrade{newConverter(root, "OpenAPI 3.0", limits)}
	output, components := jsontree.NewObject(newString("openapi", "3.0.3")), jsontree.NewObject()
	for member := range u.root.children {
		switch member.name {
		case "swagger", "consumes", "produces": // the media types go to the operations
		case "host", "basePath", "schemes":
			u.addServers(&output, u.root.get("schemes"))
		case "paths":
			output.Set(member.name, convertEach(member, u.pathItem))
		case "definitions":
			components.Set("schemas", convertEach(member, u.schema))
		case "parameters":
			u.sharedParameters(&components, member)
		case "responses":
			components.Set(member.name, convertEach(member, func(response *value) jsontree.Node {
				return u.response(response, u.mediaTypes(nil, "produces"))
			}))
		case "securityDefinitions":
			components.Set("securitySchemes", convertEach(member, u.securityScheme))
		default:
			u.carry(&output, member, append([]string{"security"}, rootFields...)...)
		}
	}
	output.Set("components", components)
	moves := map[string][]string{
		schemasV2:                {schemasV3},
		parametersV2:             {parametersV3, bodiesV3, "#/components/x-parameters/"},
		responsesV2:              {responsesV3},
		"#/securityDefinitions/": {"#/components/securitySchemes/"},
	}
	return u.finish(output, moves)
}

// addServers gives the document or an operation a server for each scheme.
func (u upgrade) addServers(to *jsontree.Node, schemes *value) {
	address := url.URL{Host: u.root.get("host").text(), Path: u.root.get("basePath").text()}
	if address.Path != "" && !strings.HasPrefix(address.Path, "/") {
		address.Path = "/" + address.Path
	}
	names := schemes.texts()
	switch {
	case address.Host == "":
		if len(names) > 0 {
			to.Ensure("x-schemes", *schemes.Node)
			u.lose(schemes, `in OpenAPI 3.0 a scheme needs a host; the schemes are kept as "x-schemes"`)
		}
		names = []string{""}
	case len(names) == 0:
		names = []string{"https"}
	}
	servers := jsontree.NewArray()
	for _, address.Scheme = range names {
		if address.String() != "" {
			servers.Children = append(servers.Children, jsontree.NewObject(newString("url", address.String())))
		}
	}
	setIfAny(to, "servers", servers)
}

func (u upgrade) sharedParameters(components *jsontree.Node, section *value) {
	for component := range section.children {
		parameter, converted, name := u.follow(component), *component.Node, "x-parameters"
		switch parameter.get("in").text() {
		case "body":
			converted, name = u.requestBody(parameter, u.mediaTypes(nil, "consumes")), "requestBodies"
		case "formData":
			u.lose(
				component,
				"OpenAPI 3.0 cannot share the form field %q; each operation that uses it has a copy",
				component.name,
			)
		default:
			converted, name = u.simpleValue(parameter), "parameters"
		}
		shared := components.Ensure(name, jsontree.NewObject())
		shared.Children = append(shared.Children, converted.Named(component.name))
	}
}

func (u upgrade) pathItem(from *value) jsontree.Node {
	if from.isExtension() {
		return *from.Node
	}
	item := jsontree.NewObject()
	for member := range from.children {
		switch {
		case slices.Contains(methods, member.name):
			item.Set(member.name, u.operation(member))
		case member.name == "parameters":
			u.addParameters(&item, member)
		default:
			u.carry(&item, member)
		}
	}
	return item
}

func (u upgrade) operation(from *value) jsontree.Node {
	operation := jsontree.NewObject()
	for member := range from.children {
		switch member.name {
		case "consumes", "produces": // they go to the body and to the responses
		case "parameters":
			u.addParameters(&operation, member)
		case "responses":
			operation.Set(member.name, u.responses(member))
		case "schemes":
			u.addOperationServers(&operation, member)
		default:
			u.carry(&operation, member, append([]string{"security"}, operationFields...)...)
		}
	}
	return operation
}

// addOperationServers passes over the schemes of a document without a host, if they are only "https". Kubernetes
// writes that on every operation, and a client takes the scheme from the address of the server anyway.
func (u upgrade) addOperationServers(operation *jsontree.Node, schemes *value) {
	if u.root.get("host").text() != "" || !slices.Equal(schemes.texts(), []string{"https"}) {
		u.addServers(operation, schemes)
	}
}

func (u upgrade) schema(from *value) jsontree.Node {
	if from == nil {
		return jsontree.NewObject()
	}
	if from.Kind != jsontree.Object { // additionalProperties can be a boolean
		return *from.Node
	}
	schema := jsontree.NewObject()
	for member := range from.children {
		switch member.name {
		case "$ref":
			schema.Set(member.name, moveReference(member, schemasV2, schemasV3))
		case "items", "additionalProperties":
			schema.Set(member.name, u.schema(member))
		case "properties", "allOf":
			schema.Set(member.name, convertEach(member, u.schema))
		case "x-nullable":
			schema.Set("nullable", *member.Node)
		case "discriminator":
			schema.Set(member.name, jsontree.NewObject(member.Named("propertyName")))
		default:
			u.carry(&schema, member, schemaKeywords...)
		}
	}
	fileToBinary(&schema)
	return schema
}

func fileToBinary(schema *jsontree.Node) {
	if schema.Get("type").Text() == "file" {
		schema.Set("type", jsontree.NewString("string"))
		schema.Set("format", jsontree.NewString("binary"))
	}
}

func (u upgrade) securityScheme(from *value) jsontree.Node {
	scheme, flow := jsontree.NewObject(), jsontree.NewObject()
	for member := range from.children {
		switch member.name {
		case "flow":
		case "authorizationUrl", "tokenUrl", "scopes":
			flow.Set(member.name, *member.Node)
		default:
			u.carry(&scheme, member, "type", "description", "name", "in")
		}
	}
	switch from.get("type").text() {
	case "basic":
		scheme.Set("type", jsontree.NewString("http"))
		scheme.Set("scheme", jsontree.NewString("basic"))
	case "oauth2":
		scheme.Set("flows", jsontree.NewObject(flow.Named(keyOf(flowNames, from.get("flow").text()))))
	}
	return scheme
}
