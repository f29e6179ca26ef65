package fields

import (
	"maps"
	"slices"

	"github.com/kubefluent/kubefluent/openapi"
)

// metadataSchema is what a CRD leaves unsaid about its objects: the lists in their metadata have several owners.
var metadataSchema = &openapi.Schema{Type: "object", Properties: map[string]*openapi.Schema{
	"labels":      {Type: "object"},
	"annotations": {Type: "object"},
	"finalizers":  {Type: "array", ListType: "set"},
	"ownerReferences": {
		Type:        "array",
		ListType:    "map",
		ListMapKeys: []string{"uid"},
		Items:       &openapi.Schema{Type: "object", MapType: "atomic"},
	},
}}

// ShapeOfCustomResource takes the schema of one version in a CRD, or nil.
func ShapeOfCustomResource(declared *openapi.Schema) Shape {
	root := openapi.Schema{PreserveUnknownFields: true}
	if declared != nil {
		root = *declared
	}
	properties := map[string]*openapi.Schema{}
	maps.Copy(properties, root.Properties)
	properties["metadata"], root.Properties = metadataSchema, properties
	return ShapeOf(&root)
}

// Lacks reports whether some content has a field that a CRD's schema neither declares nor preserves.
func (s Shape) Lacks(content any) bool {
	switch content := content.(type) {
	case map[string]any:
		for name, inner := range content {
			field := s.Field(name)
			if field.Lacks(inner) || s.IsKnown() && !field.IsKnown() && !s.target.PreserveUnknownFields {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(content, s.item().Lacks)
	}
	return false
}
