// Package wire checks the protobuf form of /openapi/v2 without decoding it.
//
// Decoding a large document is most of a client's own work, and fetching its
// JSON as well costs the server as much again. Reading the bytes in place takes
// a small part of either. That a server could make protobuf at all shows that
// the document has the right form, so only what gnostic lets through is checked:
// what client-go needs of schemas, and the paths and IDs of operations.
package wire

import (
	"bytes"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// Field numbers, from gnostic's OpenAPIv2.proto.
const (
	documentSwagger     = 1
	documentPaths       = 8
	documentDefinitions = 9

	pathsPath     = 2
	pathItemGet   = 2 // the other methods follow
	pathItemPatch = 8
	operationID   = 5

	schemaRef                  = 1
	schemaAdditionalProperties = 21
	schemaType                 = 22
	schemaItems                = 23
	schemaAllOf                = 24
	schemaProperties           = 25
	schemaExtension            = 31

	only       = 1 // of a message that wraps one field, or one list
	namedName  = 1
	namedValue = 2
	anyYAML    = 2
)

// maxDepth bounds the recursion. A deeper document is judged by its JSON, under the caller's limits.
const maxDepth = 128

// IsValidV2 reports whether data is a Swagger 2.0 document that client-go can use as it is.
func IsValidV2(data []byte) bool {
	c := checker{names: map[string]bool{}, operationIDs: map[string]bool{}, extensions: map[string]extension{}}
	c.require(string(c.field(data, documentSwagger)) == "2.0")
	paths, definitions := c.field(data, documentPaths), c.field(data, documentDefinitions)
	c.require(paths != nil)
	for number, path := range c.fields(paths) {
		if number == pathsPath {
			c.checkPath(path)
		}
	}
	for _, definition := range c.fields(definitions) {
		c.names[string(c.field(definition, namedName))] = true
	}
	c.checkNamedSchemas(definitions, 0)
	return !c.failed
}

type checker struct {
	failed              bool
	names, operationIDs map[string]bool
	extensions          map[string]extension
}

func (c *checker) require(condition bool) {
	c.failed = c.failed || !condition
}

// fields yields the strings and messages within a message, until a check has failed.
func (c *checker) fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 && !c.failed {
			number, kind, tagSize := protowire.ConsumeTag(message)
			if c.require(tagSize > 0); c.failed {
				return
			}
			var value []byte
			var size int
			if kind == protowire.BytesType {
				value, size = protowire.ConsumeBytes(message[tagSize:])
			} else {
				size = protowire.ConsumeFieldValue(number, kind, message[tagSize:])
			}
			if c.require(size > 0); c.failed || kind == protowire.BytesType && !yield(number, value) {
				return
			}
			message = message[tagSize+size:]
		}
	}
}

// field returns one string or message, or nil.
func (c *checker) field(message []byte, wanted protowire.Number) (found []byte) {
	for number, value := range c.fields(message) {
		if number == wanted {
			found = value
		}
	}
	return found
}

func (c *checker) count(list []byte) (n int) {
	for range c.fields(list) {
		n++
	}
	return n
}

func (c *checker) checkPath(named []byte) {
	_, err := pathtemplate.Variables(string(c.field(named, namedName)))
	c.require(err == nil)
	for number, operation := range c.fields(c.field(named, namedValue)) {
		if number >= pathItemGet && number <= pathItemPatch {
			id := string(c.field(operation, operationID))
			c.require(id != "" && !c.operationIDs[id])
			c.operationIDs[id] = true
		}
	}
}

func (c *checker) checkNamedSchemas(list []byte, depth int) {
	for _, named := range c.fields(list) {
		c.checkSchema(c.field(named, namedValue), depth)
	}
}

func (c *checker) checkSchema(schema []byte, depth int) {
	c.require(depth < maxDepth)
	var ref, types, items, properties []byte
	var list listExtensions
	for number, value := range c.fields(schema) {
		switch number {
		case schemaRef:
			ref = value
		case schemaType:
			types = value
		case schemaItems:
			items = value
			c.checkSchema(c.field(value, only), depth+1)
		case schemaProperties:
			properties = value
			c.checkNamedSchemas(value, depth+1)
		case schemaAdditionalProperties:
			c.checkSchema(c.field(value, only), depth+1)
		case schemaAllOf:
			c.checkSchema(value, depth+1)
		case schemaExtension:
			c.checkExtension(value, &list)
		default:
		}
	}
	c.require(list.listType != "map" || list.hasKeys)
	if ref != nil {
		name, isLocal := bytes.CutPrefix(ref, []byte("#/definitions/"))
		c.require(
			isLocal && c.names[string(name)] && !bytes.Contains(name, []byte("/")) && types == nil &&
				len(properties) == 0,
		)
	}
	if types != nil {
		name := string(c.field(types, only))
		c.require(c.count(types) == 1 && slices.Contains(typeNames, name) && (name != "array" || c.count(items) == 1))
		// These strategies are valid for a patch, but stop the type converter.
		c.require(
			name != "array" || list.listType != "" || list.strategy != "replace" && list.strategy != "retainKeys,merge",
		)
	}
}

var typeNames = []string{"string", "object", "array", "integer", "boolean", "number"}

// listExtensions is how a schema says that a list is merged.
type listExtensions struct {
	listType, strategy string
	hasKeys            bool
}

// checkExtension checks those from which client-go builds the types for server-side apply.
func (c *checker) checkExtension(named []byte, list *listExtensions) {
	value := func() extension { return c.decode(c.field(c.field(named, namedValue), anyYAML)) }
	switch string(c.field(named, namedName)) {
	case "x-kubernetes-list-type":
		list.listType = value().text
		c.require(slices.Contains([]string{"atomic", "set", "map"}, list.listType))
	case "x-kubernetes-list-map-keys":
		list.hasKeys = value().isList
	case "x-kubernetes-map-type":
		c.require(slices.Contains([]string{"atomic", "granular"}, value().text))
	case "x-kubernetes-patch-strategy":
		list.strategy = value().text
		c.require(
			slices.Contains(
				[]string{"merge", "replace", "retainKeys", "merge,retainKeys", "retainKeys,merge"},
				list.strategy,
			),
		)
	case "x-kubernetes-patch-merge-key":
		c.require(value().text != "")
	}
}

// extension is a value that should be a string or a list.
type extension struct {
	text   string
	isList bool
}

// decode reads an extension's YAML. A document repeats a few values many times, so each is read once.
func (c *checker) decode(source []byte) extension {
	known, ok := c.extensions[string(source)]
	if !ok {
		var value any
		c.require(yaml.Unmarshal(source, &value) == nil)
		known.text, _ = value.(string)
		_, known.isList = value.([]any)
		c.extensions[string(source)] = known
	}
	return known
}
