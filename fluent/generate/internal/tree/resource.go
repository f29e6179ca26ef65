package tree

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

func (w *writer) writeResources(r receiver, v Version) {
	resources := slices.SortedFunc(slices.Values(v.Resources), func(a, b discovery.Resource) int {
		return gocode.PlainFirst(a.Name, b.Name)
	})
	names := make([]string, len(resources))
	for i, resource := range resources { // before any subresource can take one
		names[i] = r.methods.Claim(pluralName(resource))
	}
	for i, resource := range resources {
		parameter, argument, handle, where := "", "", handleOf(resource), ""
		if resource.Namespaced {
			parameter, argument, where = "namespace string", "namespace", " in a namespace"
			handle += ".Namespace(namespace)"
		}
		w.Comment(fmt.Sprintf("%s returns the %s%s.", names[i], resource.Name, where))
		w.writeHandle(r, names[i], parameter, v.TypeOf(resource.GroupVersionKind()), handle)

		for _, sub := range slices.SortedFunc(slices.Values(resource.Subresources), func(a, b discovery.Subresource) int { return gocode.PlainFirst(a.Name, b.Name) }) {
			name := r.methods.Claim(names[i] + gocode.Words(sub.Name))
			if !HoldsObjects(resource, sub) {
				w.writeStream(r, name, resource, sub)
				continue
			}
			w.Comment(fmt.Sprintf("%s returns the subresource %s of the %s%s.", name, sub.Name, resource.Name, where))
			w.writeHandle(
				r,
				name,
				parameter,
				v.TypeOf(sub.Kind),
				fmt.Sprintf("v.%s(%s).Subresource(%q)", names[i], argument, sub.Name),
			)
		}
	}
}

// pluralName takes the capitals from the kind: NetworkPolicy and networkpolicies make NetworkPolicies.
func pluralName(resource discovery.Resource) string {
	kind, plural := []rune(resource.Kind), []rune(resource.Name)
	shared := 0
	for shared < min(len(kind), len(plural)) && strings.EqualFold(string(kind[shared]), string(plural[shared])) {
		shared++
	}
	return gocode.Verbatim(string(kind[:shared]) + string(plural[shared:]))
}

// handleOf returns the expression for a resource's handle. It uses the resource's name, because two resources can share
// a kind. If the name has a dot, which would be read as the start of the group, it uses the kind.
func handleOf(resource discovery.Resource) string {
	if strings.Contains(resource.Name, ".") && resource.Kind != "" {
		return fmt.Sprintf("v.client.Kind(struct{ Group, Version, Kind string }{%q, %q, %q})", resource.Group,
			resource.Version, resource.Kind)
	}
	return fmt.Sprintf("v.client.Resource(%q)", resource)
}

func (w *writer) writeHandle(r receiver, name, parameter string, t Type, handle string) {
	var goType string
	if t == (Type{}) {
		goType = w.Import("unstructured", "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured") + ".Unstructured"
	} else {
		goType = w.alias(t.Package) + "." + t.Name
	}
	w.Printf("func (v %s) %s(%s) fluent.Resource[%s] {\nreturn fluent.As[%[4]s](%s)\n}", r.goType, name, parameter,
		goType, handle)
}

// HoldsObjects is false for a subresource that is a stream, such as log, exec or proxy.
func HoldsObjects(resource discovery.Resource, sub discovery.Subresource) bool {
	isLog := sub.Name == "log" && resource.GroupVersionKind().GroupKind() == schema.GroupKind{Kind: "Pod"}
	return !isLog && (!strings.HasSuffix(sub.Kind.Kind, "Options") || sub.Kind.Kind == resource.Kind) &&
		sub.Name != "proxy"
}

func (w *writer) writeStream(r receiver, name string, resource discovery.Resource, sub discovery.Subresource) {
	parameters, segments := "name string", fmt.Sprintf("%q, name", resource.Name)
	if resource.Namespaced {
		parameters, segments = "namespace, "+parameters, `"namespaces", namespace, `+segments
	}
	for segment := range strings.SplitSeq(sub.Name, "/") {
		segments += fmt.Sprintf(", %q", segment)
	}
	w.Comment(
		fmt.Sprintf("%s returns the subresource %s of one of the %s. It is a path, since it holds no object.", name,
			sub.Name, resource.Name),
	)
	w.Printf("func (v %s) %s(%s) fluent.Node {\nreturn %s.Path(%s)\n}", r.goType, name, parameters, r.node, segments)
}

// belongsTo returns a test for the operations that the methods of some resources reach already.
func belongsTo(resources []discovery.Resource) func(*openapi.Operation) bool {
	shapes, watches := map[string]bool{"": true}, map[string]bool{}
	for _, resource := range resources {
		collections := []string{resource.Name}
		if resource.Namespaced {
			collections = append(collections, "namespaces/{}/"+resource.Name)
		}
		for _, collection := range collections {
			shapes[collection], shapes[collection+"/{}"] = true, true
			watches["watch/"+collection], watches["watch/"+collection+"/{}"] = true, true
			for _, sub := range resource.Subresources {
				shapes[collection+"/{}/"+sub.Name], shapes[collection+"/{}/"+sub.Name+"/{}"] = true, !HoldsObjects(
					resource,
					sub,
				)
			}
		}
	}
	return func(operation *openapi.Operation) bool {
		template, _ := pathtemplate.Parse(operation.Path) // paths in a document are valid
		_, _, shape := pathtemplate.GroupVersion(strings.TrimSuffix(template.Shape(), "/"))
		return shapes[shape] || watches[shape] && operation.Method == http.MethodGet
	}
}
