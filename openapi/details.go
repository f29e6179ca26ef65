package openapi

import (
	"slices"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// Details decodes the operation's parameters, body and responses, again at each call. An operation that is known only
// from discovery has no details.
func (o *Operation) Details() Details {
	if o.document == nil {
		return Details{}
	}
	w := repair.NewWalker(o.document.index)
	w.Muted = true
	item := new(jsontree.Parser).Parse(o.document.index.PathItem(o.Path)).Named(o.Path)
	w.Path(&item)
	for method, operation := range repair.Operations(&item) {
		if method == o.Method {
			return detailsReader{o.document, w, operation}.read(item.Get("parameters"))
		}
	}
	return Details{}
}

// detailsReader decodes one repaired operation.
type detailsReader struct {
	*Document
	*repair.Walker
	operation *jsontree.Node
}

func (r detailsReader) read(shared *jsontree.Node) Details {
	n := r.operation
	details := Details{
		Summary: n.Get("summary").Text(), Description: n.Get("description").Text(),
		Tags: textsOf(n.Get("tags")), Deprecated: n.Get("deprecated").True(),
	}
	inherited := r.Inherited(slices.Collect(shared.All), n)
	for _, parameter := range slices.AppendSeq(inherited, n.Get("parameters").All) {
		if parameter = r.Behind(parameter, r.Grammar.Parameter); parameter.Get("in").Text() == "body" {
			details.Body = r.bodyOf(parameter)
		} else {
			details.Parameters = append(details.Parameters, r.parameterOf(parameter))
		}
	}
	if body := n.Get("requestBody"); body != nil {
		details.Body = r.bodyOf(r.Behind(body, r.Grammar.RequestBody))
	}
	for written := range n.Get("responses").All {
		if !repair.IsExtension(written.Name) {
			content := r.Behind(written, r.Grammar.Response)
			response := Response{Status: string(written.Name), Description: content.Get("description").Text()}
			response.MediaTypes, response.Schema = r.contentOf(content, "produces")
			details.Responses = append(details.Responses, response)
		}
	}
	return details
}

func (r detailsReader) bodyOf(n *jsontree.Node) *Body {
	body := &Body{Required: n.Get("required").True()}
	body.MediaTypes, body.Schema = r.contentOf(n, "consumes")
	return body
}

func (r detailsReader) parameterOf(n *jsontree.Node) Parameter {
	parameter := Parameter{
		Name: n.Get("name").Text(), In: n.Get("in").Text(),
		Description: n.Get("description").Text(), Required: n.Get("required").True(),
	}
	if r.index.Release > index.V20 {
		_, parameter.Schema = r.contentOf(n, "")
	} else {
		parameter.Schema = r.decodeSchema(n) // Swagger 2.0 writes the keywords on the parameter itself
	}
	return parameter
}

// contentOf reads a schema and its media types, which Swagger 2.0 lists apart, in a field of the operation.
func (r detailsReader) contentOf(n *jsontree.Node, field string) (mediaTypes []string, schema *Schema) {
	if own := n.Get("schema"); own != nil {
		if listed := r.operation.Get(field); listed != nil {
			return textsOf(listed), r.decodeSchema(own)
		}
		return slices.Clone(r.mediaTypes[field]), r.decodeSchema(own)
	}
	for written := range n.Get("content").All {
		mediaTypes = append(mediaTypes, string(written.Name))
		if schema == nil || string(written.Name) == "application/json" {
			media := r.Behind(written, r.Grammar.MediaType)
			if own := media.Get("schema"); own != nil {
				schema = r.decodeSchema(own)
			} else if item := media.Get("itemSchema"); item != nil { // a stream
				schema = &Schema{Type: "array", Items: r.decodeSchema(item)}
			}
		}
	}
	return mediaTypes, schema
}

func textsOf(list *jsontree.Node) (texts []string) {
	for item := range list.All {
		texts = append(texts, item.Text())
	}
	return texts
}
