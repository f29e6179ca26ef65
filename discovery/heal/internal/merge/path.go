package merge

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch"}

// maxHops bounds a chain of references.
const maxHops = 16

// resolve follows the reference of a shared parameter, body or response.
func (c converter) resolve(n *jsontree.Node, section string) *jsontree.Node {
	for range maxHops {
		name, ok := strings.CutPrefix(n.Get("$ref").Text(), "#/components/"+section+"/")
		if !ok {
			return n
		}
		n = c.root.Get("components").Get(section).Get(name)
	}
	return nil
}

func (c converter) pathItem(from *jsontree.Node) jsontree.Node {
	item := pick(from)
	for member := range from.All {
		if method := string(member.Name); slices.Contains(methods, method) {
			item.Set(method, c.operation(member))
		}
	}
	setList(&item, "parameters", c.parameters(from))
	return item
}

func setList(object *jsontree.Node, name string, items []jsontree.Node) {
	if len(items) > 0 {
		object.Set(name, jsontree.NewArray(items...))
	}
}

func (c converter) operation(from *jsontree.Node) jsontree.Node {
	operation := pick(from, "operationId", "tags", "summary", "description", "deprecated", "externalDocs")
	parameters, consumes, produces := c.parameters(from), mediaTypes{}, mediaTypes{}
	if body := c.resolve(from.Get("requestBody"), "requestBodies"); body != nil {
		parameter := pick(body, "description", "required")
		parameter.Set("name", jsontree.NewString("body"))
		parameter.Set("in", jsontree.NewString("body"))
		parameter.Set("schema", c.schema(consumes.add(body)))
		parameters = slices.Insert(parameters, 0, parameter)
	}
	responses := jsontree.NewObject()
	for written := range from.Get("responses").All {
		status := string(written.Name)
		if strings.ContainsAny(status, "xX") { // an extension, or a range such as 4XX, which v2 lacks
			continue
		}
		written = c.resolve(written, "responses")
		response := pick(written, "description")
		if schema := produces.add(written); schema != nil {
			response.Set("schema", c.schema(schema))
		}
		responses.Set(status, response)
	}
	setList(&operation, "parameters", parameters)
	setList(&operation, "consumes", consumes.list())
	setList(&operation, "produces", produces.list())
	operation.Set("responses", responses)
	return operation
}

// mediaTypes are those of one operation's requests, or of its responses.
type mediaTypes map[string]bool

// add notes the media types of a body or a response, and returns its schema: that of JSON, or else the first.
func (types mediaTypes) add(message *jsontree.Node) (schema *jsontree.Node) {
	for content := range message.Get("content").All {
		types[string(content.Name)] = true
		if schema == nil || string(content.Name) == "application/json" {
			schema = content.Get("schema")
		}
	}
	return schema
}

func (types mediaTypes) list() (names []jsontree.Node) {
	for _, name := range slices.Sorted(maps.Keys(types)) {
		names = append(names, jsontree.NewString(name))
	}
	return names
}

func (c converter) parameters(owner *jsontree.Node) (parameters []jsontree.Node) {
	for from := range owner.Get("parameters").All {
		if from = c.resolve(from, "parameters"); from == nil || from.Get("in").Text() == "cookie" {
			continue
		}
		parameter, value := pick(from, "name", "in", "description", "required"), simpleType(from.Get("schema"))
		for member := range value.All {
			parameter.Set(string(member.Name), *member)
		}
		parameters = append(parameters, parameter)
	}
	return parameters
}

// simpleType returns the type of a parameter, which v2 can only send as text.
func simpleType(schema *jsontree.Node) jsontree.Node {
	switch value := pick(schema, constraints...); schema.Get("type").Text() {
	case "array":
		value.Set("items", simpleType(schema.Get("items")))
		return value
	case "string", "integer", "number", "boolean":
		return value
	}
	return jsontree.NewObject(jsontree.NewString("string").Named("type"))
}
