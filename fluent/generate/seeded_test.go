package generate_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/manifest"
)

type object = map[string]any

// seededObjects returns objects for each served version of each CRD. They have the shapes that the schemas
// allow, and the values that Go types tend to lose: zeros, empty lists, nulls, large numbers and odd spellings.
func seededObjects(documents []manifest.Document, each int) (objects []object) {
	s := seeder{rand.New(rand.NewPCG(1, 1))}
	for _, document := range documents {
		d := crd.From(document.Object)
		for _, v := range d.Versions() {
			var schema unstructured.Unstructured
			if v.Schema != nil {
				_ = schema.UnmarshalJSON([]byte(`{"kind":"x",` + string(v.Schema.OpenAPIV3Schema[1:])))
			}
			for i := 0; i < each && v.Served && !strings.Contains(d.Spec.Group, "/"); i++ {
				o := s.object(schema.Object, d.KeepsUnknownFields(), 0)
				o["apiVersion"], o["kind"], o["metadata"] = d.Spec.Group+"/"+v.Name, d.Spec.Names.Kind, object{
					"name":   "a",
					"labels": object{"b": ""},
				}
				objects = append(objects, o)
			}
		}
	}
	return objects
}

type seeder struct{ *rand.Rand }

func (s seeder) pick(values ...any) any {
	return values[s.IntN(len(values))]
}

func (s seeder) anything() any {
	return s.pick(false, "", int64(1)<<53+1, 0.5, []any{}, object{}, object{"a": []any{nil, object{"<b>": int64(0)}}})
}

func (s seeder) value(schema object, open bool, depth int) any {
	enum, _ := schema["enum"].([]any)
	switch {
	case schema["nullable"] == true && s.IntN(3) == 0:
		return nil
	case len(enum) > 0:
		return s.pick(enum...)
	case schema["x-kubernetes-int-or-string"] == true:
		return s.pick(int64(0), int64(1), int64(1)<<40, "1", "0.5", "1000m", "1024Mi", "1e1.5", "50%")
	case schema["format"] == "date-time":
		return s.pick(
			"2024-05-06T07:08:09Z",
			"2024-05-06T07:08:09.123456+02:00",
			"2024-05-06t07:08:09z",
			"0001-01-01T00:00:00Z",
		)
	case schema["format"] == "byte":
		return s.pick("", "YQ==", "YR==")
	}
	switch schema["type"] {
	case "string":
		return s.pick("", "a", "<é>\n")
	case "integer":
		return s.pick(int64(0), int64(-1), int64(1)<<53+1, int64(7), int64(8), 1000000000.5)
	case "number":
		return s.pick(int64(0), 0.1, 1e300, int64(1)<<53+1)
	case "boolean":
		return s.pick(false, true)
	case "array":
		items, _ := schema["items"].(object)
		if schema["x-kubernetes-preserve-unknown-fields"] == true {
			items = maps.Clone(items)
			items["x-kubernetes-preserve-unknown-fields"] = true
		}
		list := make([]any, s.IntN(3))
		for i := range list {
			list[i] = s.value(items, open, depth+1)
		}
		return list
	}
	if schema["type"] == "object" || schema["properties"] != nil {
		return s.object(schema, open, depth+1)
	}
	return s.anything()
}

func (s seeder) object(schema object, open bool, depth int) object {
	o := object{}
	properties, _ := schema["properties"].(object)
	required, _ := schema["required"].([]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if slices.Contains(required, any(name)) || s.IntN(depth/2+2) == 0 || depth == 0 {
			o[name] = s.value(properties[name].(object), open, depth)
		}
	}
	if more, ok := schema["additionalProperties"].(object); ok {
		for _, key := range []string{"a", "B.c/d"}[:s.IntN(3)] {
			o[key] = s.value(more, open, depth)
		}
	} else if open || schema["additionalProperties"] == true || schema["x-kubernetes-preserve-unknown-fields"] == true {
		o["undeclared"] = s.pick(nil, s.anything())
	}
	if schema["x-kubernetes-embedded-resource"] == true {
		o["apiVersion"], o["kind"], o["metadata"] = "v1", "Pod", s.pick(
			object{},
			object{"name": "a", "creationTimestamp": nil},
		)
	}
	return o
}
