package openapi

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// Operation is a method and a path.
type Operation struct {
	// Method is in upper case.
	Method string `json:"method"`
	// Path is the template as the document wrote it.
	Path string `json:"path"`
	// ID is the operationId or, if there is none, a name derived from Method and Path.
	ID string `json:"id"`
	// Action is x-kubernetes-action, such as "list" or "deletecollection", or "".
	Action string `json:"action,omitempty"`
	// Kind is x-kubernetes-group-version-kind, or zero.
	Kind GroupVersionKind `json:"kind,omitzero"`

	document *Document
}

// Details is what an operation takes and gives.
type Details struct {
	Summary     string
	Description string
	Tags        []string
	Deprecated  bool
	// Parameters include those of the path, and exclude the body.
	Parameters []Parameter
	// Body is nil if the operation takes none.
	Body      *Body
	Responses []Response

	_ struct{}
}

// Parameter is a named input.
type Parameter struct {
	Name string
	// In is "path", "query", "header", "cookie" or "formData".
	In          string
	Description string
	Required    bool
	Schema      *Schema

	_ struct{}
}

// Body is the content of a request.
type Body struct {
	Required   bool
	MediaTypes []string
	// Schema is that of JSON if there is a choice, or nil if there is none.
	Schema *Schema

	_ struct{}
}

// Response is one possible answer.
type Response struct {
	// Status is a code, a range such as "2XX", or "default".
	Status      string
	Description string
	MediaTypes  []string
	// Schema is that of JSON if there is a choice, or nil if there is none.
	Schema *Schema

	_ struct{}
}

// Details decodes the rest of the operation, anew at each call. An operation
// that came from no document, as those known only from discovery, has none.
func (o *Operation) Details() Details {
	d := o.document
	if d == nil {
		return Details{}
	}
	n, shared := d.source.Operation(o.Method, o.Path)
	details := Details{
		Summary: n.Get("summary").Text(), Description: n.Get("description").Text(),
		Tags: textsOf(n.Get("tags")), Deprecated: n.Get("deprecated").True(),
	}
	for _, parameter := range slices.Concat(slices.Collect(shared.All), slices.Collect(n.Get("parameters").All)) {
		if parameter.Get("in").Text() == "body" {
			details.Body = &Body{Required: parameter.Get("required").True()}
			details.Body.MediaTypes, details.Body.Schema = d.contentOf(parameter, n, "consumes")
			continue
		}
		next := d.parameterOf(parameter)
		details.Parameters = append(slices.DeleteFunc(details.Parameters, func(p Parameter) bool {
			return p.Name == next.Name && p.In == next.In
		}), next)
	}
	if body := n.Get("requestBody"); body != nil {
		details.Body = &Body{Required: body.Get("required").True()}
		details.Body.MediaTypes, details.Body.Schema = d.contentOf(body, n, "consumes")
	}
	for answer := range n.Get("responses").All {
		if status := string(answer.Name); !strings.HasPrefix(status, "x-") {
			response := Response{Status: status, Description: answer.Get("description").Text()}
			response.MediaTypes, response.Schema = d.contentOf(answer, n, "produces")
			details.Responses = append(details.Responses, response)
		}
	}
	return details
}

func (d *Document) parameterOf(n *jsontree.Node) Parameter {
	parameter := Parameter{
		Name: n.Get("name").Text(), In: n.Get("in").Text(),
		Description: n.Get("description").Text(), Required: n.Get("required").True(),
	}
	if d.source.IsV3() {
		_, parameter.Schema = d.contentOf(n, nil, "")
	} else {
		parameter.Schema = d.decodeSchema(n) // Swagger 2.0 writes the keywords on the parameter itself
	}
	return parameter
}

// contentOf reads a schema and its media types, which Swagger 2.0 lists apart, in a field of the operation.
func (d *Document) contentOf(n, operation *jsontree.Node, field string) (mediaTypes []string, schema *Schema) {
	if own := n.Get("schema"); own != nil {
		if listed := operation.Get(field); listed != nil {
			return textsOf(listed), d.decodeSchema(own)
		}
		return slices.Clone(d.source.MediaTypes[field]), d.decodeSchema(own)
	}
	var chosen *jsontree.Node
	for media := range n.Get("content").All {
		mediaTypes = append(mediaTypes, string(media.Name))
		if chosen == nil || string(media.Name) == "application/json" {
			chosen = media.Get("schema")
		}
	}
	return mediaTypes, d.decodeSchema(chosen)
}

func textsOf(list *jsontree.Node) (texts []string) {
	for item := range list.All {
		texts = append(texts, item.Text())
	}
	return texts
}
