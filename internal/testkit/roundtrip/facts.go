package roundtrip

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// fact is one thing that a document says, such as the type of one parameter of one operation.
type fact struct {
	value  string
	places []string
}

// isWithin reports whether the fact stands at one of some places, or below one.
func (f fact) isWithin(named map[string]bool) bool {
	for _, place := range f.places {
		for ; place != ""; place = place[:strings.LastIndex(place, "/")] {
			if named[inAnyMediaType(place)] {
				return true
			}
		}
	}
	return false
}

var schemaOfMedia = regexp.MustCompile(`/content/[^/]+/schema`)

// inAnyMediaType gives one place to the schemas of all media types of a body. If those are equal, one warning is
// enough for all. If they differ, there is a warning on the media type itself.
func inAnyMediaType(place string) string {
	return schemaOfMedia.ReplaceAllString(place, "/content/*/schema")
}

// collector gives each fact a key that does not depend on whether its part is shared or written in place.
type collector struct {
	root  part
	isV2  bool
	facts map[string]fact
}

func factsOf(root part) map[string]fact {
	c := collector{root: root, isV2: root.get("swagger").value != nil, facts: map[string]fact{}}
	schemas := root.get("components").get("schemas")
	if c.isV2 {
		schemas = root.get("definitions")
	}
	for name, schema := range schemas.children {
		c.schema("schema "+name, schema)
	}
	for path, item := range root.get("paths").children {
		for _, method := range []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"} {
			if operation := item.get(method); operation.value != nil && !strings.HasPrefix(path, "x-") {
				c.operation(method+" "+path, item, operation)
			}
		}
	}
	return c.facts
}

// note records a part's value, if it has one.
func (c collector) note(key string, p part) {
	if p.value != nil && p.value != false {
		c.facts[key] = fact{fmt.Sprintf("%#v", p.value), p.places}
	}
}

func (c collector) noteText(key, text string, at part) {
	c.note(key, part{text, at.places})
}

func (c collector) follow(p part) part {
	for p.get("$ref").text() != "" {
		target := c.root.locate(p.get("$ref").text())
		p = part{target.value, append(target.places, p.places...)}
	}
	return p
}

func (c collector) operation(key string, item, operation part) {
	for _, field := range []string{"operationId", "summary", "description", "tags", "deprecated"} {
		c.note(key+" "+field, operation.get(field))
	}
	for i, requirement := range operation.get("security").children {
		for scheme, scopes := range requirement.children {
			c.note(key+" security "+i+" "+scheme, scopes)
		}
	}
	for _, list := range []part{item.get("parameters"), operation.get("parameters")} {
		for _, written := range list.children {
			parameter := c.follow(written)
			parameter.places = append(parameter.places, operation.places[0])
			name := key + " " + parameter.get("in").text() + " " + parameter.get("name").text()
			c.parameter(name, parameter)
			if in := parameter.get("in").text(); in == "body" || in == "formData" {
				c.mediaTypes(key+" request", operation, "consumes")
			}
		}
	}
	c.content(key+" request", c.follow(operation.get("requestBody")))
	for status, written := range operation.get("responses").children {
		if !strings.HasPrefix(status, "x-") {
			c.response(key+" response "+status, operation, c.follow(written))
		}
	}
}

func (c collector) response(key string, operation, response part) {
	c.note(key, response.get("description"))
	for name, header := range response.get("headers").children {
		c.parameter(key+" header "+name, c.follow(header))
	}
	c.content(key, response)
	if schema := response.get("schema"); schema.value != nil {
		c.mediaTypes(key, operation, "produces")
		c.schema(key, schema)
	}
	for mediaType, example := range response.get("examples").children {
		c.note(key+" example "+mediaType, example)
	}
}

func (c collector) mediaTypes(key string, operation part, field string) {
	list := operation.get(field)
	if list.value == nil {
		list = c.root.get(field)
	}
	for _, mediaType := range list.children {
		c.note(key+" as "+mediaType.text(), mediaType)
	}
}

func (c collector) content(key string, message part) {
	c.note(key+" description", message.get("description"))
	for mediaType, media := range message.get("content").children {
		c.noteText(key+" as "+mediaType, mediaType, media)
		c.note(key+" example "+mediaType, media.get("example"))
		if strings.Contains(mediaType, "form") {
			c.expanded(key+" "+mediaType, media.get("schema"), 0)
		} else {
			c.schema(key+" "+mediaType, media.get("schema"))
		}
	}
}

func (c collector) parameter(key string, parameter part) {
	c.noteText(key, "exists", parameter)
	for _, field := range []string{"required", "description"} {
		c.note(key+" "+field, parameter.get(field))
	}
	schema := parameter.get("schema")
	switch {
	case c.isV2 && schema.value != nil:
		c.schema(key, schema)
	case c.isV2:
		c.expanded(key, parameter, 0)
		if parameter.get("type").text() == "array" {
			format := parameter.get("collectionFormat")
			c.noteText(key+" format", cmp.Or(format.text(), "csv"), format)
		}
	default:
		c.expanded(key, schema, 0)
		c.content(key, part{map[string]any{"content": parameter.get("content").value}, parameter.places})
		c.style(key, parameter)
	}
}

func (c collector) style(key string, parameter part) {
	style := parameter.get("style")
	usual := cmp.Or(map[string]string{"query": "form", "cookie": "form"}[parameter.get("in").text()], "simple")
	if c.follow(parameter.get("schema")).get("type").text() != "array" {
		return
	}
	name, explode := cmp.Or(style.text(), usual), parameter.get("explode").value
	if usual == "form" && (explode == true || explode == nil && name == "form") && name != "deepObject" {
		name = "repeated"
	}
	c.noteText(key+" style", name, style)
}

var assertions = []string{
	"type", "format", "default", "enum", "pattern", "multipleOf", "minimum", "maximum", "exclusiveMinimum",
	"exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "nullable", "x-nullable",
	"minProperties", "maxProperties", "readOnly", "writeOnly",
}

func (c collector) keywords(key string, schema part) {
	for _, keyword := range assertions {
		c.note(key+" "+strings.TrimPrefix(keyword, "x-"), schema.get(keyword))
	}
	if schema.get("type").text() == "file" {
		c.noteText(key+" type", "string", schema.get("type"))
		c.noteText(key+" format", "binary", schema.get("type"))
	}
	for _, name := range schema.get("required").children {
		c.note(key+" requires "+name.text(), name)
	}
}

// schema records a schema as it is written. A reference counts by its name.
func (c collector) schema(key string, schema part) {
	if more, ok := schema.value.(bool); ok {
		c.noteText(key, fmt.Sprint(more), schema)
	}
	if ref := schema.get("$ref").text(); ref != "" {
		c.noteText(key+" is", ref[strings.LastIndex(ref, "/"):], schema)
	} else {
		c.keywords(key, schema)
	}
	for name, child := range schema.children {
		switch {
		case name == "items" || name == "additionalProperties" || name == "not":
			c.schema(key+"/"+name, child)
		case name == "properties" || strings.HasSuffix(name, "Of") && !strings.HasPrefix(name, "x-"):
			for step, inner := range child.children {
				if name == "allOf" && inner.get("$ref").value != nil && len(child.value.([]any)) == 1 {
					c.schema(key, inner) // the two versions put the siblings of a reference in different places
					continue
				}
				if members, _ := inner.value.(map[string]any); name == "allOf" && len(members) == 1 &&
					members["required"] != nil {
					c.keywords(key, inner) // a repair moves some required names there
					continue
				}
				c.noteText(key+"/"+name+"/"+step, "exists", inner)
				c.schema(key+"/"+name+"/"+step, inner)
			}
		case slices.Contains([]string{"title", "description", "discriminator"}, name),
			strings.HasPrefix(name, "x-kubernetes-"):
			c.note(key+" "+name, child)
		}
	}
}

// expanded records the schema of a parameter or a form, in which Swagger 2.0 has no references.
func (c collector) expanded(key string, written part, depth int) {
	schema := c.follow(written)
	if schema.value == nil || depth > 3 {
		return
	}
	for _, name := range []string{"allOf", "oneOf", "anyOf"} {
		for step, inner := range schema.get(name).children {
			if name == "allOf" && len(schema.get(name).value.([]any)) == 1 {
				c.expanded(key, inner, depth+1)
			} else {
				c.expanded(key+"/"+name+"/"+step, inner, depth+1)
			}
		}
	}
	c.keywords(key, schema)
	if schema.get("type").text() == "array" {
		c.expanded(key+"/items", schema.get("items"), depth+1)
	}
	for name, property := range schema.get("properties").children {
		c.noteText(key+"/"+name, "exists", property)
		c.expanded(key+"/"+name, property, depth+1)
	}
}
