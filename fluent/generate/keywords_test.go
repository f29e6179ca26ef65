package generate_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// comparison sorts the keywords of schemas by what became of them in a round trip through controller-gen.
// Each required name and each CEL rule counts as one keyword. Descriptions, titles and examples do not count.
type comparison struct {
	total, returned int
	// lost lists the keywords that controller-gen has no way to say, by the reason. The reason "" is a fault of ours.
	lost     map[string][]string
	stricter []string
}

func (c *comparison) share() float64 {
	return float64(c.returned) / float64(c.total)
}

func childrenOf(schema object) map[string]object {
	children := map[string]object{}
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		children["."+name], _ = property.(object)
	}
	if items, ok := schema["items"].(object); ok {
		children["[]"] = items
	}
	if values, ok := schema["additionalProperties"].(object); ok {
		children["{}"] = values
	}
	return children
}

func keywordsOf(schema object) object {
	keywords := object{}
	for name, value := range schema {
		list, _ := value.([]any)
		switch {
		case name == "required" || name == "x-kubernetes-validations":
			for _, item := range list {
				keywords[fmt.Sprintf("%s %v", name, item)] = true
			}
		case name == "additionalProperties" && value == true, name == "default":
			keywords[name] = value
		case value == false || value == "" || value == nil:
		case !slices.Contains(uncounted, name):
			keywords[name] = value
		}
	}
	return keywords
}

var uncounted = []string{
	"description",
	"title",
	"example",
	"externalDocs",
	"properties",
	"items",
	"additionalProperties",
}

func (c *comparison) compare(path string, before, after object) {
	c.compareWithin(path, before, after, "")
}

// compareWithin takes the reason for which an enclosing schema could not keep its content, or "".
func (c *comparison) compareWithin(path string, before, after object, reason string) {
	if reason == "" {
		reason = whyContentIsLost(path, before, after)
	}
	was, is := keywordsOf(before), keywordsOf(after)
	for name, value := range was {
		c.total++
		if reflect.DeepEqual(value, is[name]) {
			c.returned++
			continue
		}
		why := whyKeywordIsLost(path, name, before)
		if why == "" {
			why = reason
		}
		c.lost[why] = append(c.lost[why], path+" "+name)
		if after != nil && (name == "nullable" || name == "x-kubernetes-preserve-unknown-fields") &&
			reason != inCondition {
			c.stricter = append(c.stricter, path+" lost "+name)
		}
	}
	for name, value := range is {
		if !reflect.DeepEqual(value, was[name]) && !acceptsAsMuch(name, value, before) && reason != inCondition {
			c.stricter = append(c.stricter, fmt.Sprintf("%s got %s: %v", path, name, value))
		}
	}
	children := childrenOf(after)
	for step, child := range childrenOf(before) {
		if after != nil && children[step] == nil && after["x-kubernetes-preserve-unknown-fields"] != true &&
			!strings.HasSuffix(path, ".metadata") {
			c.stricter = append(c.stricter, path+step+" would be pruned")
		}
		c.compareWithin(path+step, child, children[step], reason)
	}
}

// acceptsAsMuch reports whether a keyword that controller-gen adds refuses nothing that the server accepted before.
func acceptsAsMuch(name string, value any, before object) bool {
	switch name {
	case "x-kubernetes-preserve-unknown-fields":
		return true
	case "anyOf": // which says again that the value is an integer or a string
		return before["x-kubernetes-int-or-string"] == true
	case "format": // a server has no larger integers
		return value == "int64"
	case "type": // of a struct, in a CRD of v1beta1
		return value == "object" && before["type"] == nil && before["properties"] != nil
	}
	return false
}

const inCondition = "within a metav1.Condition"

func whyContentIsLost(path string, before, after object) string {
	children := childrenOf(before)
	switch {
	case strings.HasSuffix(path, ".metadata") && len(childrenOf(after)) == 0 && after["x-kubernetes-preserve-unknown-fields"] == nil:
		return "within the metadata of an object"
	case len(children) == 6 && children[".lastTransitionTime"] != nil && children[".observedGeneration"] != nil &&
		childrenOf(after)[".reason"]["pattern"] != nil:
		return inCondition
	case after["x-kubernetes-preserve-unknown-fields"] == true && len(childrenOf(after)) == 0 && holdsAnyJSON(before):
		return "in a list or a map of any JSON, of nulls or of unusual quantities"
	case after == nil && strings.ContainsAny(path, "\",`") || strings.HasSuffix(path, ".") || strings.HasSuffix(path, ".-"):
		return "in a property whose name cannot stand in a struct tag"
	}
	return ""
}

// holdsAnyJSON reports whether the Go type of a schema ends in something of which controller-gen has the wrong idea.
func holdsAnyJSON(schema object) bool {
	for step, child := range childrenOf(schema) {
		if step == "[]" || step == "{}" {
			return child["nullable"] == true || child["x-kubernetes-int-or-string"] == true || holdsAnyJSON(child)
		}
	}
	hasFields := schema["properties"] != nil && schema["type"] == "object" &&
		schema["x-kubernetes-embedded-resource"] == nil
	return !hasFields && (schema["type"] == nil || schema["type"] == "object")
}

var (
	elementPath = regexp.MustCompile(`(\[\]|\{\})$`)
	// deepPath matches the elements that no marker on a field reaches.
	deepPath     = regexp.MustCompile(`(\{\}|[\]}]\[\])$`)
	rootPath     = regexp.MustCompile(`/\w+$`)
	typeMetaPath = regexp.MustCompile(`/\w+\.(kind|apiVersion)$`)
)

func whyKeywordIsLost(path, name string, schema object) string {
	keyword, argument, _ := strings.Cut(name, " ")
	switch {
	case slices.Contains([]string{"oneOf", "anyOf", "allOf", "not", "additionalProperties"}, keyword):
		return "oneOf, anyOf, allOf, not, and additionalProperties: true"
	case keyword == "required" && childrenOf(schema)["."+argument] == nil:
		return "a required name that is no property"
	case typeMetaPath.MatchString(path), rootPath.MatchString(path) && (argument == "kind" || argument == "apiVersion"):
		return "on the kind or the apiVersion of an object"
	case schema["x-kubernetes-int-or-string"] == true && (strings.HasSuffix(keyword, "imum") || keyword == "format"):
		return "a bound or a format of an int-or-string"
	case keyword == "enum" && strings.ContainsAny(fmt.Sprint(schema["enum"])[1:], "<["):
		return "an enum with null, an object or a list"
	case elementPath.MatchString(path):
		return whyElementsKeywordIsLost(path, keyword, schema)
	}
	return ""
}

func whyElementsKeywordIsLost(path, keyword string, schema object) string {
	isStruct := schema["properties"] != nil
	isPlain := slices.Contains([]any{"string", "boolean", "number", "integer"}, schema["type"]) &&
		schema["format"] != "date-time" && schema["format"] != "byte"
	switch {
	case keyword == "default", strings.HasPrefix(keyword, "x-kubernetes-list"),
		keyword == "x-kubernetes-map-type" && !isStruct:
		return "a default, a list type or a map type of an element"
	case !deepPath.MatchString(path) || keyword == "type":
		return ""
	case !isPlain && !isStruct, keyword == "format" && schema["type"] == "integer":
		return "on a map's value or a nested item that is no plain string, number or struct"
	}
	return ""
}
