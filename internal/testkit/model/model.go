// Package model is an API server in memory, with a garbage collector, for tests that need thousands of runs.
//
// It stores a few kinds with no schemas, defaults or watches. Server-side apply is the real library's, with lists that are owned as a whole.
package model

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// served are the resources of each API version.
var served = map[string][]metav1.APIResource{
	"v1": {
		{Name: "namespaces", Kind: "Namespace"},
		{Name: "persistentvolumes", Kind: "PersistentVolume"},
		{Name: "configmaps", Kind: "ConfigMap", Namespaced: true},
		{Name: "endpoints", Kind: "Endpoints", Namespaced: true},
		{Name: "persistentvolumeclaims", Kind: "PersistentVolumeClaim", Namespaced: true},
		{Name: "secrets", Kind: "Secret", Namespaced: true},
		{Name: "serviceaccounts", Kind: "ServiceAccount", Namespaced: true},
		{Name: "services", Kind: "Service", Namespaced: true},
	},
	"apps/v1":                      {{Name: "statefulsets", Kind: "StatefulSet", Namespaced: true}},
	"rbac.authorization.k8s.io/v1": {{Name: "clusterroles", Kind: "ClusterRole"}},
	"admissionregistration.k8s.io/v1": {
		{Name: "validatingwebhookconfigurations", Kind: "ValidatingWebhookConfiguration"},
	},
	"apiextensions.k8s.io/v1": {{Name: "customresourcedefinitions", Kind: "CustomResourceDefinition"}},
	"example.com/v1":          {{Name: "things", Kind: "Thing", Namespaced: true}},
}

// Cluster is one cluster. It is safe for concurrent use.
type Cluster struct {
	// Eager makes the garbage collector run after each request, and not only in [Cluster.Collect].
	Eager bool
	// Intercept, if set, may fail a request for objects with a status. It may make requests of its own.
	Intercept func(*http.Request) error

	mutex    sync.Mutex
	objects  map[key]*unstructured.Unstructured
	revision int
}

// key names an object or, with no name, a collection.
type key struct {
	kind            schema.GroupVersionKind
	resource        string
	namespace, name string
}

func (k key) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.kind.Group, Resource: k.resource}
}

func namespaceKey(name string) key {
	return key{kind: schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, resource: "namespaces", name: name}
}

// New returns a cluster that has the namespace "default".
func New() *Cluster {
	c := &Cluster{objects: map[key]*unstructured.Unstructured{}, revision: 1}
	home := namespaceKey("default")
	_, _ = c.store(home, blank(home), false) // it needs no namespace, and has no rival
	return c
}

// Config returns a configuration for any client.
func (c *Cluster) Config() *rest.Config {
	return &rest.Config{Host: "http://model.invalid", Transport: c}
}

// RoundTrip serves a request, with no network.
func (c *Cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	reply, err := c.serve(r)
	if err != nil {
		status := apierrors.NewInternalError(err).Status()
		if known, isStatus := err.(apierrors.APIStatus); isStatus {
			status = known.Status()
		}
		status.Kind, status.APIVersion = "Status", "v1"
		recorder.WriteHeader(int(status.Code))
		reply = status
	}
	if err := json.NewEncoder(recorder).Encode(reply); err != nil {
		return nil, err
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}

var errNoSuchPath = apierrors.NewNotFound(schema.GroupResource{}, "")

func (c *Cluster) serve(r *http.Request) (any, error) {
	group, version, rest := pathtemplate.GroupVersion(r.URL.Path)
	if rest == "" {
		return describe(r.URL.Path, schema.GroupVersion{Group: group, Version: version})
	}
	k, isServed := keyOf(schema.GroupVersion{Group: group, Version: version}, strings.Split(rest, "/"))
	if !isServed {
		return nil, errNoSuchPath
	}
	body, err := io.ReadAll(cmp.Or(r.Body, io.ReadCloser(http.NoBody)))
	if err == nil && c.Intercept != nil {
		err = c.Intercept(r)
	}
	if err != nil {
		return nil, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.Eager {
		defer c.collect()
	}
	return c.handle(r, k, body)
}

func keyOf(gv schema.GroupVersion, segments []string) (k key, isServed bool) {
	if len(segments) > 2 && segments[0] == "namespaces" {
		k.namespace, segments = segments[1], segments[2:]
	}
	if len(segments) > 1 {
		k.name = segments[1]
	}
	for _, resource := range served[gv.String()] {
		if resource.Name == segments[0] {
			k.kind, k.resource = gv.WithKind(resource.Kind), resource.Name
			return k, true
		}
	}
	return k, false
}

// describe serves discovery, in its legacy form.
func describe(path string, gv schema.GroupVersion) (any, error) {
	switch {
	case path == "/version":
		return map[string]string{"gitVersion": "v1.34.0"}, nil
	case path == "/api":
		return metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}, nil
	case path == "/apis":
		list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList"}}
		for _, apiVersion := range slices.Sorted(maps.Keys(served)) {
			if group, version, hasGroup := strings.Cut(apiVersion, "/"); hasGroup {
				only := metav1.GroupVersionForDiscovery{GroupVersion: apiVersion, Version: version}
				versions := []metav1.GroupVersionForDiscovery{only}
				list.Groups = append(list.Groups,
					metav1.APIGroup{Name: group, Versions: versions, PreferredVersion: only})
			}
		}
		return list, nil
	case served[gv.String()] == nil:
		return nil, errNoSuchPath
	}
	resources := slices.Clone(served[gv.String()])
	for i := range resources {
		resources[i].Verbs = []string{"create", "delete", "get", "list", "patch"}
	}
	list := metav1.APIResourceList{GroupVersion: gv.String(), APIResources: resources}
	list.Kind = "APIResourceList"
	return list, nil
}
