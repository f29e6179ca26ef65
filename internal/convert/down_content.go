package convert

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// mainMedia returns the one media type of a body or a response whose schema Swagger 2.0 keeps.
// That is JSON, or else the first that has a schema. It is nil if none has.
func mainMedia(message *value) (chosen *value) {
	for media := range message.get("content").children {
		if media.get("schema") != nil && (chosen == nil || media.name == mediaJSON) {
			chosen = media
		}
	}
	return chosen
}

// reportMedia reports all that the media types of a body or a response have beyond one schema and some fields.
func (d downgrade) reportMedia(message *value, kept ...string) {
	main := mainMedia(message)
	for media := range message.get("content").children {
		for member := range media.children {
			if member.name != "schema" && !slices.Contains(kept, member.name) {
				d.lose(member, "Swagger 2.0 has no %q for the media type %s; it is left out", member.name, media.name)
			}
		}
		if main != nil && !sameJSON(media.get("schema"), main.get("schema")) {
			d.lose(media, "Swagger 2.0 has one schema for all media types; %s gets that of %s", media.name, main.name)
		}
	}
}

func sameJSON(a, b *value) bool {
	return a != nil && b != nil && bytes.Equal(a.Append(nil), b.Append(nil))
}

// body returns one parameter for a request body, or one for each field of a form.
func (d downgrade) body(from *value) []jsontree.Node {
	if name := d.bodyNames[from.get("$ref").text()]; name != "" {
		return []jsontree.Node{newReference(parametersV2 + name)}
	}
	body := d.inlined(from)
	if form := d.formOf(body); form != nil {
		return d.formParameters(body, form)
	}
	return []jsontree.Node{d.bodyParameter(body)}
}

func (d downgrade) bodyParameter(body *value) jsontree.Node {
	name := cmp.Or(body.get(bodyNameExtension).text(), "body")
	parameter := jsontree.NewObject(newString("name", name), newString("in", "body"))
	for member := range body.children {
		if member.name != "content" && member.name != bodyNameExtension {
			d.carry(&parameter, member, "description", "required")
		}
	}
	d.reportMedia(body)
	parameter.Set("schema", d.schema(mainMedia(body).get("schema")))
	return parameter
}

// formOf returns the schema of a body that is written as the fields of a form, or nil for one body parameter.
// A body that has other media types too is a form only if a form comes first, and no field loses anything.
func (d downgrade) formOf(body *value) *value {
	written, mediaTypes := mainMedia(body).get("schema"), body.get("content").names()
	schema := d.followSchema(written)
	fields := schema.get("properties")
	if fields.node().Len() == 0 || fields.get("") != nil || !isForm(mediaTypes[0]) {
		return nil
	}
	if body.get(bodyNameExtension) != nil { // it was converted from a body parameter
		return nil
	}
	if !slices.ContainsFunc(mediaTypes, func(name string) bool { return !isForm(name) }) {
		return schema
	}
	for field := range fields.children {
		if schema != written || !d.copyKeywords(new(jsontree.NewObject()), field, 0) {
			return nil
		}
	}
	return schema
}

func (d downgrade) formParameters(body, form *value) (parameters []jsontree.Node) {
	d.reportMedia(body, "encoding")
	d.reportForm(body, form)
	required := form.get("required").texts()
	for field := range d.copyOf(form).get("properties").children {
		parameter := jsontree.NewObject(newString("name", field.name), newString("in", "formData"))
		if slices.Contains(required, field.name) {
			parameter.Set("required", jsontree.NewBool(true))
		}
		d.addSimpleType(&parameter, field)
		binaryToFile(&parameter)
		d.addCollectionFormat(&parameter, encodingsOf(body).get(field.name), true)
		parameters = append(parameters, parameter)
	}
	return parameters
}

// encodingsOf returns the encodings of a form's fields, which are those of its first media type.
func encodingsOf(body *value) *value {
	content := body.get("content")
	return content.get(content.names()[0]).get("encoding")
}

// reportForm reports what a form says beyond its fields.
func (d downgrade) reportForm(body, form *value) {
	report := func(owner *value, kept ...string) {
		for member := range owner.children {
			if !slices.Contains(kept, member.name) {
				d.lose(member, "in Swagger 2.0 a form is only a list of fields; %q is left out", member.name)
			}
		}
	}
	report(body, "content", "required")
	report(form, "type", "properties", "required")
	kept := encodingsOf(body)
	for encoding := range kept.children {
		report(encoding, "style", "explode")
	}
	for media := range body.get("content").children {
		if own := media.get("encoding"); own != nil && !sameJSON(own, kept) {
			d.lose(own, "Swagger 2.0 has one encoding for all media types; that of %s is left out", media.name)
		}
	}
}

// binaryToFile is for a form's field and for a response, which are the two places where Swagger 2.0 has files.
func binaryToFile(schema *jsontree.Node) {
	allowed := []string{"type", "format", "name", "in", "title", "description", "required"}
	for member := range schema.All {
		if name := string(member.Name); !slices.Contains(allowed, name) && !strings.HasPrefix(name, "x-") {
			return
		}
	}
	if schema.Get("type").Text() == "string" && schema.Get("format").Text() == "binary" {
		schema.Set("type", jsontree.NewString("file"))
		schema.Get("format").Drop()
	}
}

// mediaTypesOf returns those of a body or a response. If that is shared, each operation gets a copy of the list.
func (d downgrade) mediaTypesOf(message *value) []string {
	if d.isPastLimit() {
		return nil
	}
	names := d.follow(message).get("content").names()
	for _, name := range names {
		d.copied += len(name)
	}
	return names
}

// produces returns the media types of all responses, because Swagger 2.0 has one list for an operation.
func (d downgrade) produces(responses *value) (all []string) {
	own := map[string][]string{}
	for response := range responses.children {
		if !response.isExtension() {
			own[response.name] = d.mediaTypesOf(response)
			all = append(all, own[response.name]...)
		}
	}
	all = distinct(all)
	for response := range responses.children {
		if names := own[response.name]; len(names) > 0 && len(names) < len(all) {
			const message = "Swagger 2.0 has one list of media types for all responses, but the response %s has only %s"
			d.lose(response, message, response.name, strings.Join(names, ", "))
		}
	}
	return all
}

func (d downgrade) responses(from *value) jsontree.Node {
	responses := jsontree.NewObject()
	isRange := func(status string) bool { return strings.HasSuffix(status, "XX") }
	// An operation needs a response, so the first range stands in if there is no other.
	needsDefault := !slices.ContainsFunc(from.names(), func(name string) bool {
		return !isRange(name) && !strings.HasPrefix(name, "x-")
	})
	for response := range from.children {
		switch {
		case response.isExtension():
			d.carry(&responses, response)
		case !isRange(response.name):
			responses.Set(response.name, d.responseOrReference(response))
		case needsDefault:
			d.lose(response, `Swagger 2.0 has no ranges of status codes; %s is written as "default"`, response.name)
			responses.Set("default", d.responseOrReference(response))
			needsDefault = false
		default:
			d.setAside(&responses, response, d.responseOrReference(response))
		}
	}
	return responses
}

func (d downgrade) responseOrReference(from *value) jsontree.Node {
	if name, isShared := strings.CutPrefix(from.get("$ref").text(), responsesV3); isShared && !d.inlines {
		return newReference(responsesV2 + name)
	}
	return d.response(from)
}

func (d downgrade) response(written *value) jsontree.Node {
	from, response := d.inlined(written), jsontree.NewObject()
	for member := range from.children {
		switch member.name {
		case "headers":
			response.Set(member.name, convertEach(member, d.header))
		case "content":
			d.responseContent(&response, from)
		default:
			d.carry(&response, member, "description")
		}
	}
	return response
}

func (d downgrade) responseContent(response *jsontree.Node, from *value) {
	if from.get("content").Len() == 0 {
		return
	}
	d.reportMedia(from, "example")
	schema := d.schema(mainMedia(from).get("schema"))
	binaryToFile(&schema)
	response.Set("schema", schema)
	examples := jsontree.NewObject()
	for media := range from.get("content").children {
		if example := media.get("example"); example != nil {
			examples.Set(media.name, *example.Node)
		}
	}
	setIfAny(response, "examples", examples)
}
