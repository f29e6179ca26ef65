// Package readable knows what is valid OpenAPI, but what client-go cannot read. Heal repairs it, and the doctor reports it.
package readable

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/text"
)

const (
	v3Path    = "/openapi/v3"
	v2Section = "#/definitions/"
	v3Section = "#/components/schemas/"
	// maxName keeps a huge name from making a huge warning.
	maxName = 300
	// maxReports is enough to name the culprits.
	maxReports = 1000
)

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// Faults returns the parts of a document that client-go cannot read. The source is the document's URL path.
func Faults(source string, isV2 bool, data []byte) (found diag.Warnings) {
	report := func(section, name, owner, problem string) {
		if problem == "" || len(found) >= maxReports {
			return
		}
		name = text.Clip(name, maxName)
		found = append(found, diag.Warning{
			Code:       diag.NotConvertible,
			Action:     diag.Repaired,
			Source:     source,
			Pointer:    section + pointerEscaper.Replace(name),
			Subject:    name,
			APIService: cmp.Or(pathtemplate.APIService(strings.TrimPrefix(source, v3Path)), owner),
			Message:    "client-go cannot read " + problem,
			Remedy:     diag.InvalidSchema.Remedy(),
		})
	}
	root := new(jsontree.Parser).Levels(data, 2)
	report("", "", "", problemInRoot(isV2, &root, data))

	reader := schemaReader{section: v2Section, names: map[string]bool{}}
	schemas := root.Get("definitions")
	if !isV2 {
		reader.section, schemas = v3Section, new(jsontree.Parser).Unfold(root.Get("components").Get("schemas"))
	}
	for schema := range schemas.All {
		reader.names[string(schema.Name)] = true
	}
	var parser jsontree.Parser // reused, so that a large document is never held as one tree
	for schema := range schemas.All {
		parser.Recycle()
		name, whole := string(schema.Name), *schema
		parser.Unfold(&whole)
		report(reader.section[1:], name, ownerOf(&whole), reader.problemIn(&whole))
	}
	for item := range root.Get("paths").All {
		parser.Recycle()
		path, toResponses := string(item.Name), parser.Levels(item.Raw, 4)
		report("/paths/", path, pathtemplate.APIService(path), problemInPath(&toResponses))
	}
	return found
}

func problemInRoot(isV2 bool, root *jsontree.Node, data []byte) (problem string) {
	switch {
	case len(root.Raw) != len(bytes.Trim(data, " \t\r\n")):
		return "a document that is not plain JSON"
	case isV2 && root.Get("swagger").Text() != "2.0",
		!isV2 && !strings.HasPrefix(root.Get("openapi").Text(), "3.0"):
		return "a document that is not of version 2.0 or 3.0"
	case !root.Get("info").Get("title").Is(jsontree.String) || !root.Get("info").Get("version").Is(jsontree.String) || root.Get("paths") == nil:
		return "a document that lacks its title, version or paths"
	case !isV2 && root.Get("components") == nil:
		return "a document without components"
	}
	return ""
}

func problemInPath(item *jsontree.Node) (problem string) {
	for operation := range item.All {
		for response := range operation.Get("responses").All {
			switch {
			case isStatusRange(response):
				return "a range of status codes"
			case !bytes.HasPrefix(response.Name, []byte("x-")) && response.Get("description") == nil && response.Get("$ref") == nil:
				return "a response without a description"
			}
		}
	}
	return ""
}

func isStatusRange(response *jsontree.Node) bool {
	return len(response.Name) == 3 && bytes.HasSuffix(response.Name, []byte("XX"))
}

func isV3Discriminator(member *jsontree.Node) bool {
	return string(member.Name) == "discriminator" && member.Get("propertyName").Is(jsontree.String)
}

// unknownPatchStrategy returns the strategy of a list, if it is valid for a patch but stops client-go's type converter.
func unknownPatchStrategy(schema *jsontree.Node) *jsontree.Node {
	strategy := schema.Get("x-kubernetes-patch-strategy")
	if written := strategy.Text(); written != "replace" && written != "retainKeys,merge" ||
		schema.Get("type").Text() != "array" || schema.Get("x-kubernetes-list-type") != nil {
		return nil
	}
	return strategy
}

// Repair rewrites what the repair of a document keeps, and client-go refuses.
func Repair(n *jsontree.Node) {
	if strategy := unknownPatchStrategy(n); strategy.Text() == "replace" {
		strategy.Drop() // the default for a list
	} else if strategy != nil {
		strategy.Replace(jsontree.NewString("merge,retainKeys"))
	}
	for child := range n.All {
		if isV3Discriminator(child) || string(n.Name) == "responses" && isStatusRange(child) {
			child.Name = append([]byte("x-"), child.Name...)
		}
		Repair(child)
	}
}

// schemaReader knows how client-go reads the schemas of one document.
type schemaReader struct {
	section string
	names   map[string]bool
}

// canFollow reports whether a reference is to a named schema, with no escapes.
func (r schemaReader) canFollow(ref string) bool {
	name, ok := strings.CutPrefix(ref, r.section)
	return ok && r.names[name] && !strings.Contains(name, "/")
}

func (r schemaReader) problemIn(schema *jsontree.Node) (problem string) {
	for member := range schema.All {
		switch name := string(member.Name); {
		case name == "$ref" && !r.canFollow(member.Text()):
			problem = fmt.Sprintf("the reference %q, which is not a schema's plain name",
				text.Clip(member.Text(), maxName))
		case name == "$ref" && r.section == v2Section && (schema.Get("type") != nil || schema.Get("properties") != nil):
			problem = "a reference beside a type or properties"
		case name == "type" && member.Text() == "file":
			problem = `the type "file"`
		case name == "x-kubernetes-patch-strategy" && unknownPatchStrategy(schema) != nil:
			problem = fmt.Sprintf("a list with the patch strategy %q", member.Text())
		case isV3Discriminator(member):
			problem = "a discriminator"
		case name == "items" || name == "additionalProperties" || name == "not":
			problem = r.problemIn(member)
		case slices.Contains([]string{"properties", "allOf", "anyOf", "oneOf"}, name):
			for child := range member.All {
				if problem = r.problemIn(child); problem != "" {
					break
				}
			}
		}
		if problem != "" {
			return problem
		}
	}
	return ""
}

// ownerOf returns the APIService of the first kind that a schema describes, or "".
func ownerOf(schema *jsontree.Node) string {
	for kind := range schema.Get("x-kubernetes-group-version-kind").All {
		return kind.Get("version").Text() + "." + kind.Get("group").Text()
	}
	return ""
}
