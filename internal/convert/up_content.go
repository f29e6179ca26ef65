package convert

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// mediaTypes returns what an operation consumes or produces. Without an operation, it returns the document's list.
func (u upgrade) mediaTypes(operation *value, field string) []string {
	list := operation.get(field)
	if list == nil {
		list = u.root.get(field)
	}
	return distinct(u.copyOf(list).texts())
}

// content repeats a schema for each media type.
func (u upgrade) content(mediaTypes []string, schema jsontree.Node) jsontree.Node {
	content := jsontree.NewObject()
	for i, name := range mediaTypes {
		if i > 0 && u.copyOf(&value{Node: &schema}) == nil {
			break
		}
		content.Children = append(content.Children, jsontree.NewObject(schema.Named("schema")).Named(name))
	}
	return content
}

// requestBodyOrReference keeps a reference only if the shared body has the media types that the operation needs.
func (u upgrade) requestBodyOrReference(parameter *value, consumes []string) jsontree.Node {
	name, isShared := strings.CutPrefix(parameter.get("$ref").text(), parametersV2)
	if isShared && slices.Equal(consumes, u.mediaTypes(nil, "consumes")) {
		return newReference(bodiesV3 + name)
	}
	return u.requestBody(u.inlined(parameter), consumes)
}

func (u upgrade) requestBody(parameter *value, consumes []string) jsontree.Node {
	if len(consumes) == 0 {
		consumes = []string{"*/*"}
	}
	body := jsontree.NewObject()
	for member := range parameter.children {
		switch member.name {
		case "in", bodyNameExtension:
		case "name":
			body.Set(bodyNameExtension, *member.Node)
		case "schema":
			body.Set("content", u.content(consumes, u.schema(member)))
		default:
			u.carry(&body, member, "description", "required")
		}
	}
	return body
}

func (u upgrade) responses(from *value) jsontree.Node {
	produces := u.mediaTypes(from.parent, "produces")
	isUsual := slices.Equal(produces, u.mediaTypes(nil, "produces"))
	responses := convertEach(from, func(response *value) jsontree.Node {
		name, isShared := strings.CutPrefix(response.get("$ref").text(), responsesV2)
		switch {
		case response.isExtension():
			return *response.Node
		case isShared && (isUsual || u.follow(response).get("schema") == nil):
			return newReference(responsesV3 + name)
		}
		return u.response(u.inlined(response), produces)
	})
	if own := from.parent.get("produces"); own.node().Len() > 0 && !u.hasSchema(from) {
		u.placeMediaTypes(&responses, own)
	}
	return responses
}

func (u upgrade) hasSchema(responses *value) bool {
	for response := range responses.children {
		if !response.isExtension() && u.follow(response).get("schema") != nil {
			return true
		}
	}
	return false
}

// placeMediaTypes is for an operation that says what it produces, but has no schema, such as the download of an
// image. The media types go to the response with the status 200, which then has a body of any shape.
func (u upgrade) placeMediaTypes(responses *jsontree.Node, produces *value) {
	success := responses.Get("200")
	if success == nil || success.Get("$ref") != nil {
		u.lose(
			produces,
			"no response has a body, so OpenAPI 3.0 has no place for %s",
			strings.Join(produces.texts(), ", "),
		)
		return
	}
	content := success.Ensure("content", jsontree.NewObject())
	for _, name := range produces.texts() {
		content.Ensure(name, jsontree.NewObject())
	}
}

func (u upgrade) response(written *value, produces []string) jsontree.Node {
	if len(produces) == 0 {
		produces = []string{mediaJSON}
	}
	from, response, content := u.follow(written), jsontree.NewObject(), jsontree.NewObject()
	for member := range from.children {
		switch member.name {
		case "examples":
		case "schema":
			content = u.content(produces, u.schema(member))
		case "headers":
			response.Set(member.name, convertEach(member, u.simpleValue))
		default:
			u.carry(&response, member, "description")
		}
	}
	for example := range from.get("examples").children {
		media := content.Ensure(example.name, jsontree.NewObject())
		if schema := u.copyOf(from.get("schema")); schema != nil {
			media.Ensure("schema", u.schema(schema))
		}
		media.Set("example", *example.Node)
	}
	setIfAny(&response, "content", content)
	return response
}
