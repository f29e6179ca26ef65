package convert

import (
	"mime"
	"slices"
)

// The sections of each version that references point into.
const (
	schemasV2    = "#/definitions/"
	parametersV2 = "#/parameters/"
	responsesV2  = "#/responses/"

	schemasV3    = "#/components/schemas/"
	parametersV3 = "#/components/parameters/"
	bodiesV3     = "#/components/requestBodies/"
	responsesV3  = "#/components/responses/"
)

// These lists name the fields that mean the same in both versions.
var (
	rootFields      = []string{"info", "tags", "externalDocs"}
	methods         = []string{"get", "put", "post", "delete", "options", "head", "patch"}
	operationFields = []string{"operationId", "tags", "summary", "description", "deprecated", "externalDocs"}
	parameterFields = []string{"name", "in", "description", "required"}

	// valueKeywords stand in a schema in OpenAPI 3.0, and on a parameter or a header itself in Swagger 2.0.
	valueKeywords = []string{
		"type", "format", "default", "enum", "pattern", "multipleOf", "minimum", "maximum", "exclusiveMinimum",
		"exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems",
	}
	annotations    = []string{"title", "description", "example", "externalDocs", "xml"}
	schemaKeywords = slices.Concat(
		valueKeywords, annotations, []string{"required", "minProperties", "maxProperties", "readOnly"},
	)
)

// onlyAnnotates reports whether a schema has nothing but annotations, extensions and some keywords.
func onlyAnnotates(schema *value, keywords ...string) bool {
	for member := range schema.children {
		if !member.isExtension() && !slices.Contains(annotations, member.name) &&
			!slices.Contains(keywords, member.name) {
			return false
		}
	}
	return true
}

const (
	mediaJSON       = "application/json"
	mediaURLEncoded = "application/x-www-form-urlencoded"
	mediaMultipart  = "multipart/form-data"
)

func isForm(mediaType string) bool {
	bare, _, _ := mime.ParseMediaType(mediaType) // what does not parse is no form
	return bare == mediaURLEncoded || bare == mediaMultipart
}

// bodyNameExtension holds the name of a body parameter in OpenAPI 3.0, where a body has none. kin-openapi reads it too.
const bodyNameExtension = "x-originalParamName"

// flowNames gives the name of each OAuth flow in Swagger 2.0, by its name in OpenAPI 3.0.
var flowNames = map[string]string{
	"implicit":          "implicit",
	"password":          "password",
	"clientCredentials": "application",
	"authorizationCode": "accessCode",
}

// delimiterStyles gives the style of OpenAPI 3.0 for a collectionFormat in a query or a form.
var delimiterStyles = map[string]string{"csv": "form", "ssv": "spaceDelimited", "pipes": "pipeDelimited"}

// keyOf returns the key that has a value in a table, or "".
func keyOf(table map[string]string, wanted string) string {
	for key, value := range table {
		if value == wanted {
			return key
		}
	}
	return ""
}

// distinct returns the first of each text, in order.
func distinct(texts []string) (unique []string) {
	seen := make(map[string]bool, len(texts))
	for _, text := range texts {
		if !seen[text] {
			unique, seen[text] = append(unique, text), true
		}
	}
	return unique
}
