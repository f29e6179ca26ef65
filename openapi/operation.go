package openapi

// Operation is a method and a path.
type Operation struct {
	// Method is the HTTP method in upper case, such as "GET".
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

// Details describes an operation's parameters, request body and responses.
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
	// In is "path", "query", "header", "cookie", "formData" or "querystring".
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
	// Schema is the schema of the content, or nil. If there are several media types, JSON is preferred.
	Schema *Schema

	_ struct{}
}

// Response is one possible response.
type Response struct {
	// Status is a code, a range such as "2XX", or "default".
	Status      string
	Description string
	MediaTypes  []string
	// Schema is the schema of the content, or nil. If there are several media types, JSON is preferred.
	Schema *Schema

	_ struct{}
}
