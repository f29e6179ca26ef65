package discovery

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

// verbs is how Kubernetes spells each verb of discovery as an operation.
var verbs = []struct {
	verb, action, method string
	onCollection         bool
}{
	{"list", "list", http.MethodGet, true},
	{"create", "post", http.MethodPost, true},
	{"deletecollection", "deletecollection", http.MethodDelete, true},
	{"get", "get", http.MethodGet, false},
	{"update", "put", http.MethodPut, false},
	{"patch", "patch", http.MethodPatch, false},
	{"delete", "delete", http.MethodDelete, false},
}

// Operations returns the operations in the OpenAPI documents, and the operations that follow from discovery.
func (c *Catalog) Operations() []*openapi.Operation {
	c.operationsOnce.Do(func() {
		type endpoint struct{ method, path string }
		written, shapes := map[endpoint]bool{}, map[endpoint]bool{}
		for _, s := range c.specs {
			for _, o := range s.doc.Operations() {
				// An add-on's v3 documents may each hold all of its versions.
				if key := (endpoint{o.Method, o.Path}); !written[key] && !c.outdated[groupVersionOf(o.Path)] {
					written[key], shapes[endpoint{o.Method, shapeOf(o.Path)}] = true, true
					c.operations = append(c.operations, o)
				}
			}
		}
		if c.source == SourceFile {
			return
		}
		c.implied(func(method, path, action string, kind schema.GroupVersionKind) {
			if key := (endpoint{method, shapeOf(path)}); !shapes[key] {
				shapes[key] = true
				c.operations = append(c.operations, &openapi.Operation{
					Method: method,
					Path:   path,
					ID:     pathtemplate.OperationID(method, path),
					Action: action,
					Kind:   openapi.GroupVersionKind(kind),
				})
			}
		})
	})
	return slices.Clone(c.operations)
}

func shapeOf(path string) string {
	template, _ := pathtemplate.Parse(path) // paths in a catalog are valid
	template.TrailingSlash = false
	return template.Shape()
}

// implied yields the operations that a server with this discovery must have.
func (c *Catalog) implied(add func(method, path, action string, kind schema.GroupVersionKind)) {
	if len(c.specs) == 0 || c.source == SourceV3 {
		for _, path := range []string{"/version/", "/api/", "/apis/"} {
			add(http.MethodGet, path, "", schema.GroupVersionKind{})
		}
	}
	for _, a := range c.apis {
		root := pathtemplate.Root(a.gv.Group, a.gv.Version)
		if a.failure == nil {
			add(http.MethodGet, root+"/", "", schema.GroupVersionKind{})
		}
		for _, r := range a.resources {
			collection := root + "/" + r.Name
			if r.Namespaced {
				if slices.Contains(r.Verbs, "list") {
					add(http.MethodGet, collection, "list", r.GroupVersionKind())
				}
				collection = root + "/namespaces/{namespace}/" + r.Name
			}
			for _, v := range verbs {
				path := collection + "/{name}"
				for _, sub := range r.Subresources {
					if slices.Contains(sub.Verbs, v.verb) && v.verb != "deletecollection" {
						add(v.method, path+"/"+sub.Name, v.action, sub.Kind)
					}
				}
				if v.onCollection {
					path = collection
				}
				if slices.Contains(r.Verbs, v.verb) {
					add(v.method, path, v.action, r.GroupVersionKind())
				}
			}
		}
	}
}
