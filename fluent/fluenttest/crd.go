package fluenttest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/transport"
)

var crdVerbs = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}

// AddCRD makes the server describe a custom resource, in discovery and in
// OpenAPI, until undo is called. The manifest is a CRD, in YAML or JSON.
//
// The resource has no objects: a list is empty, and a watch is silent.
func (s *Server) AddCRD(manifest []byte) (undo func(), _ error) {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(manifest, object); err != nil {
		return nil, fmt.Errorf("reading the CRD: %w", err)
	}
	d := crd.From(object)
	if d == nil || d.Spec.Group == "" || d.Spec.Names.Plural == "" || d.Spec.Names.Kind == "" || len(d.Served()) == 0 {
		return nil, errors.New(
			"the manifest must be a CustomResourceDefinition with a group, a plural, a kind and a version that is served",
		)
	}
	var undos []func()
	for _, v := range d.Versions() {
		if !v.Served {
			continue
		}
		added := addedResource{d, v, schema.GroupVersion{Group: d.Spec.Group, Version: v.Name}}
		root := pathtemplate.Root(d.Spec.Group, v.Name)
		undos = append(
			undos,
			s.inject(&injection{root + "/*", added.serveObjects}, true),
			s.Inject(root, editJSON(`{"kind":"APIResourceList","apiVersion":"v1"}`, added.toResourceList)),
			s.Inject("/apis", editJSON("", added.toGroups)),
			s.Inject("/openapi/v2", editJSON("", added.toDocument)),
			s.Inject("/openapi/v3", editJSON("", added.toIndex)),
			s.Inject(
				"/openapi/v3"+root,
				editJSON(`{"openapi":"3.0.0","info":{"title":"Kubernetes","version":"unversioned"}}`, added.toDocument),
			),
		)
	}
	return undoAll(undos...), nil
}

// RemoveCRD makes the server respond as if a custom resource were not installed, until undo is called.
func (s *Server) RemoveCRD(resource schema.GroupResource) (undo func()) {
	prefix := "/apis/" + resource.Group + "/"
	isItsPath := func(path string) bool {
		group, _, rest := pathtemplate.GroupVersion(path)
		return group == resource.Group && resourceIn(rest) == resource.Resource
	}
	withoutPaths := editJSON("", func(document *jsontree.Node) {
		for path := range document.Get("paths").All {
			if isItsPath(string(path.Name)) {
				path.Drop()
			}
		}
	})
	withoutEntries := func(list *jsontree.Node, field string) {
		for entry := range list.All {
			if name, _, _ := strings.Cut(entry.Get(field).Text(), "/"); name == resource.Resource {
				entry.Drop()
			}
		}
	}
	return undoAll(
		s.Inject("/apis", editJSON("", func(groups *jsontree.Node) {
			for version := range find(groups.Get("items"), resource.Group, "metadata", "name").Get("versions").All {
				withoutEntries(version.Get("resources"), "resource")
			}
		})),
		s.Inject("/openapi/v2", withoutPaths),
		s.Inject("/openapi/v3"+prefix+"*", withoutPaths),
		s.inject(&injection{prefix + "*", func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch _, _, rest := pathtemplate.GroupVersion(r.URL.Path); {
				case rest == "":
					editJSON("", func(list *jsontree.Node) {
						withoutEntries(list.Get("resources"), "name")
					})(next).ServeHTTP(w, r)
				case isItsPath(r.URL.Path):
					http.NotFound(w, r)
				default:
					next.ServeHTTP(w, r)
				}
			})
		}}, true),
	)
}

// withinNamespace returns the segments of a path below a group-version, less any namespace.
func withinNamespace(rest string) []string {
	segments := strings.Split(rest, "/")
	if len(segments) > 2 && segments[0] == "namespaces" {
		return segments[2:]
	}
	return segments
}

func resourceIn(rest string) string {
	return withinNamespace(rest)[0]
}

// addedResource is one version of a CRD.
type addedResource struct {
	*crd.Definition
	version crd.Version
	gv      schema.GroupVersion
}

func (a addedResource) serveObjects(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _, rest := pathtemplate.GroupVersion(r.URL.Path)
		segments := withinNamespace(rest)
		if segments[0] != a.Spec.Names.Plural || r.Method != http.MethodGet {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		switch {
		case len(segments) > 1:
			w.WriteHeader(http.StatusNotFound)
			status := apierrors.NewNotFound(a.gv.WithResource(segments[0]).GroupResource(), segments[1]).Status()
			status.APIVersion, status.Kind = "v1", "Status"
			_, _ = w.Write(asNode(status).Raw)
		case r.URL.Query().Has("sendInitialEvents"): // so that an informer lists instead
			transport.WriteStatus(w, http.StatusUnprocessableEntity, "sendInitialEvents is not supported")
		case isWatch(r):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			_, _ = w.Write(asNode(metav1.PartialObjectMetadataList{
				TypeMeta: metav1.TypeMeta{
					APIVersion: a.gv.String(),
					Kind:       a.Spec.Names.Kind + "List",
				},
				ListMeta: metav1.ListMeta{ResourceVersion: "1"},
				Items:    []metav1.PartialObjectMetadata{},
			}).Raw)
		}
	})
}

func (a addedResource) hasStatus() bool {
	return a.version.Subresources != nil && a.version.Subresources.Status != nil
}

func (a addedResource) toResourceList(list *jsontree.Node) {
	names := a.Spec.Names
	list.Set("groupVersion", jsontree.NewString(a.gv.String()))
	put(list, "resources", metav1.APIResource{
		Name:         names.Plural,
		SingularName: names.Singular,
		Kind:         names.Kind,
		Namespaced:   a.Namespaced(),
		Verbs:        crdVerbs,
		ShortNames:   names.ShortNames,
	}, "name")
	if a.hasStatus() {
		put(
			list,
			"resources",
			metav1.APIResource{
				Name:       names.Plural + "/status",
				Kind:       names.Kind,
				Namespaced: a.Namespaced(),
				Verbs:      []string{"get", "patch", "update"},
			},
			"name",
		)
	}
}

func (a addedResource) toGroups(groups *jsontree.Node) {
	type object = map[string]any
	if groups.Get("kind").Text() != "APIGroupDiscoveryList" {
		version := metav1.GroupVersionForDiscovery{GroupVersion: a.gv.String(), Version: a.gv.Version}
		put(
			ensure(groups, "groups", metav1.APIGroup{Name: a.gv.Group, PreferredVersion: version}, "name"),
			"versions",
			version,
			"version",
		)
		return
	}
	names, kind := a.Spec.Names, metav1.GroupVersionKind(a.gv.WithKind(a.Spec.Names.Kind))
	entry := object{
		"resource":         names.Plural,
		"singularResource": names.Singular,
		"responseKind":     kind,
		"verbs":            crdVerbs,
		"shortNames":       names.ShortNames,
		"scope":            map[bool]string{true: "Namespaced", false: "Cluster"}[a.Namespaced()],
	}
	if a.hasStatus() {
		entry["subresources"] = []object{
			{"subresource": "status", "responseKind": kind, "verbs": []string{"get", "patch", "update"}},
		}
	}
	group := ensure(groups, "items", object{"metadata": object{"name": a.gv.Group}}, "metadata", "name")
	put(
		ensure(group, "versions", object{"version": a.gv.Version, "freshness": "Current"}, "version"),
		"resources",
		entry,
		"resource",
	)
}

// toIndex gives no hash, so that clients always ask for the document.
func (a addedResource) toIndex(index *jsontree.Node) {
	root := pathtemplate.Root(a.gv.Group, a.gv.Version)
	index.Ensure("paths", jsontree.NewObject()).
		Set(root[1:], *asNode(map[string]string{"serverRelativeURL": "/openapi/v3" + root}))
}

// toDocument adds the schema, and the one operation that shows whose it is.
func (a addedResource) toDocument(document *jsontree.Node) {
	kind := metav1.GroupVersionKind(a.gv.WithKind(a.Spec.Names.Kind))
	name := crd.SchemaName(schema.GroupVersionKind(kind))
	document.Ensure("paths", jsontree.NewObject()).
		Set(pathtemplate.Root(a.gv.Group, a.gv.Version)+"/"+a.Spec.Names.Plural, *asNode(map[string]any{"get": map[string]any{
			"operationId": "list." + name, "responses": map[string]any{"200": map[string]string{"description": "OK"}},
			"x-kubernetes-action": "list", "x-kubernetes-group-version-kind": kind,
		}}))
	// /openapi/v2 cannot hold every CRD's schema, so there it is open.
	schemas, model := document.Get("definitions"), asNode(map[string]string{"type": "object"})
	if document.Get("openapi") != nil {
		schemas = document.Ensure("components", jsontree.NewObject()).Ensure("schemas", jsontree.NewObject())
		if a.version.Schema != nil && a.version.Schema.OpenAPIV3Schema != nil {
			model = asNode(a.version.Schema.OpenAPIV3Schema)
		}
	}
	if model.Set("x-kubernetes-group-version-kind", *asNode([]any{kind})); schemas != nil {
		schemas.Set(name, *model)
	}
}
