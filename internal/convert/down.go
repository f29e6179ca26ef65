package convert

import (
	"slices"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// downgrade converts OpenAPI 3.0 to Swagger 2.0.
type downgrade struct {
	*converter
	// bodyNames gives the name of each shared request body among the shared parameters.
	bodyNames map[string]string
	// inlines is set if shared parameters and responses are copied into the operations that use them.
	inlines bool
	// ownSchema replaces the conversion of schemas, if it is set.
	ownSchema func(*jsontree.Node) jsontree.Node
}

// OperationsToV2 is for a caller that merges documents, and converts their schemas in its own way. The object that it
// returns has "paths", which refer to nothing but schemas, and any "security" and "securityDefinitions".
func OperationsToV2(
	root *jsontree.Node,
	schema func(*jsontree.Node) jsontree.Node,
	limits diag.Limits,
) (jsontree.Node, []Loss, error) {
	d := downgrade{converter: newConverter(root, "Swagger 2.0", limits), inlines: true, ownSchema: schema}
	output := jsontree.NewObject()
	if paths := d.root.get("paths"); paths != nil {
		output.Set("paths", convertEach(paths, d.pathItem))
	}
	if security := d.root.get("security"); security != nil {
		output.Set("security", d.security(security))
	}
	if schemes := d.root.get("components").get("securitySchemes"); schemes != nil {
		output.Set("securityDefinitions", convertEach(schemes, d.securityScheme))
	}
	return output, d.losses, d.limitError()
}

// ToV2 converts OpenAPI 3.0 to Swagger 2.0. Its only error is a [*diag.LimitError].
func ToV2(root *jsontree.Node, limits diag.Limits) (Result, error) {
	d := downgrade{converter: newConverter(root, "Swagger 2.0", limits)}
	d.bodyNames = d.nameBodies()
	output := jsontree.NewObject(newString("swagger", "2.0"))
	for member := range d.root.children {
		switch member.name {
		case "openapi":
		case "servers":
			d.servers(&output, member)
		case "security":
			output.Set(member.name, d.security(member))
		case "paths":
			output.Set(member.name, convertEach(member, d.pathItem))
		case "components":
			d.components(&output, member)
		default:
			d.carry(&output, member, rootFields...)
		}
	}
	moves := map[string][]string{
		schemasV3:                       {schemasV2},
		parametersV3:                    {parametersV2},
		responsesV3:                     {responsesV2},
		"#/components/securitySchemes/": {"#/securityDefinitions/"},
	}
	return d.finish(output, moves)
}

// nameBodies leaves out forms, because a form becomes several parameters.
func (d downgrade) nameBodies() map[string]string {
	components, names, taken := d.root.get("components"), map[string]string{}, map[string]bool{}
	for _, name := range components.get("parameters").names() {
		taken[name] = true
	}
	for body := range components.get("requestBodies").children {
		if d.formOf(d.follow(body)) != nil {
			continue
		}
		name := body.name
		for taken[name] {
			name += "Body"
		}
		names[bodiesV3+body.name], taken[name] = name, true
	}
	return names
}

func (d downgrade) components(output *jsontree.Node, components *value) {
	parameters, rest := jsontree.NewObject(), jsontree.NewObject()
	for section := range components.children {
		switch section.name {
		case "schemas":
			output.Set("definitions", convertEach(section, d.schema))
		case "responses":
			output.Set("responses", convertEach(section, d.response))
		case "securitySchemes":
			output.Set("securityDefinitions", convertEach(section, d.securityScheme))
		case "parameters", "requestBodies":
			shared, others := d.sharedParameters(section)
			parameters.Children = append(parameters.Children, shared...)
			setIfAny(&rest, section.name, jsontree.NewObject(others...))
		default:
			rest.Set(section.name, *section.Node)
			if section.Len() > 0 || section.isExtension() {
				d.lose(section, `Swagger 2.0 has no shared %q; they are kept in "x-components"`, section.name)
			}
		}
	}
	setIfAny(output, "parameters", parameters)
	if rest.Len() > 0 {
		addExtension(output, components, rest)
	}
}

// sharedParameters converts the components that can be one parameter, and returns the others as they are.
func (d downgrade) sharedParameters(section *value) (shared, others []jsontree.Node) {
	for component := range section.children {
		target, bodyName := d.follow(component), d.bodyNames[bodiesV3+component.name]
		switch {
		case section.name == "parameters" && !isCookie(target):
			shared = append(shared, d.parameter(target).Named(component.name))
		case section.name == "requestBodies" && bodyName != "":
			shared = append(shared, d.bodyParameter(target).Named(bodyName))
		default:
			others = append(others, *component.Node)
			d.lose(
				component,
				`Swagger 2.0 cannot share %q, a cookie or a form; it is kept in "x-components"`,
				component.name,
			)
		}
	}
	return shared, others
}

func (d downgrade) pathItem(from *value) jsontree.Node {
	if from.isExtension() {
		return *from.Node
	}
	item := jsontree.NewObject()
	for member := range from.children {
		switch {
		case slices.Contains(methods, member.name):
			item.Set(member.name, d.operation(member))
		case member.name == "parameters":
			setIfAny(&item, member.name, jsontree.NewArray(d.parameters(member)...))
		default:
			d.carry(&item, member)
		}
	}
	return item
}

func (d downgrade) operation(from *value) jsontree.Node {
	operation := jsontree.NewObject()
	var body, parameters []jsontree.Node
	for member := range from.children {
		switch member.name {
		case "parameters":
			parameters = d.parameters(member)
		case "requestBody":
			body = d.body(member)
			setIfAny(&operation, "consumes", newStrings(d.mediaTypesOf(member)))
		case "responses":
			setIfAny(&operation, "produces", newStrings(d.produces(member)))
			operation.Set(member.name, d.responses(member))
		case "security":
			operation.Set(member.name, d.security(member))
		default:
			d.carry(&operation, member, operationFields...)
		}
	}
	setIfAny(&operation, "parameters", jsontree.NewArray(slices.Concat(body, parameters)...))
	return operation
}

func (d downgrade) schema(from *value) jsontree.Node {
	switch {
	case from == nil:
		return jsontree.NewObject()
	case from.Kind != jsontree.Object: // additionalProperties can be a boolean
		return *from.Node
	case d.ownSchema != nil:
		return d.ownSchema(from.Node)
	}
	schema := jsontree.NewObject()
	for member := range from.children {
		switch member.name {
		case "$ref":
			schema.Set(member.name, moveReference(member, schemasV3, schemasV2))
		case "items", "additionalProperties":
			schema.Set(member.name, d.schema(member))
		case "properties", "allOf":
			schema.Set(member.name, convertEach(member, d.schema))
		case "nullable":
			schema.Set("x-nullable", *member.Node)
		case "x-nullable":
			schema.Ensure(member.name, *member.Node)
		case "oneOf", "anyOf":
			d.setAside(&schema, member, convertEach(member, d.schema))
		case "not":
			d.setAside(&schema, member, d.schema(member))
		case "discriminator":
			d.discriminator(&schema, member)
		default:
			d.carry(&schema, member, schemaKeywords...)
		}
	}
	return schema
}

// discriminator keeps what Swagger 2.0 allows: the name of a required property of the same schema.
func (d downgrade) discriminator(schema *jsontree.Node, from *value) {
	property, owner := from.get("propertyName").text(), from.parent
	isRequired := slices.Contains(owner.get("required").texts(), property)
	if from.Len() == 1 && isRequired && owner.get("properties").get(property) != nil {
		schema.Set(from.name, jsontree.NewString(property))
		return
	}
	name := addExtension(schema, from, convertEach(from, func(member *value) jsontree.Node {
		if member.name != "mapping" {
			return *member.Node
		}
		return convertEach(member, func(ref *value) jsontree.Node { return moveReference(ref, schemasV3, schemasV2) })
	}))
	d.lose(from, "in Swagger 2.0 a discriminator is only the name of a required property; it is kept as %q", name)
}
