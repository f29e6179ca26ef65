package apply_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit/model"
)

var (
	pruning    = apply.Options{Set: "set", Prune: true, AllowEmpty: true}
	pruningAll = apply.Options{Set: "set", Prune: true, AllowEmpty: true, PruneDefinitions: true}
)

const (
	keep      = `annotations: {kubefluent/keep: "true"}`
	thingsCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.com},
		spec: {group: example.com, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [{name: v1, served: true}]}}`
)

// of returns a manifest. Each of the rest goes in its metadata, or after that if it starts with a comma.
func of(kind, name string, rest ...string) string {
	groups := map[string]string{
		"StatefulSet":                    "apps/",
		"ClusterRole":                    "rbac.authorization.k8s.io/",
		"ValidatingWebhookConfiguration": "admissionregistration.k8s.io/",
		"Thing":                          "example.com/",
	}
	metadata, content := "name: "+name, ""
	for _, part := range rest {
		if strings.HasPrefix(part, ",") {
			content += part
		} else {
			metadata += ", " + part
		}
	}
	return fmt.Sprintf(`{apiVersion: %sv1, kind: %s, metadata: {%s}%s}`, groups[kind], kind, metadata, content)
}

// modelled is the model of a cluster, whose garbage collector is eager.
type modelled struct {
	*model.Cluster
	t      *testing.T
	client *fluent.Client
}

func newModel(t *testing.T) modelled {
	t.Helper()
	cluster := model.New()
	cluster.Eager = true
	c, err := fluent.New(t.Context(), cluster.Config(), discovery.OnDemand())
	require.NoError(t, err)
	return modelled{cluster, t, c}
}

func (m modelled) try(options apply.Options, manifests ...string) (*apply.Result, error) {
	return apply.Apply(m.t.Context(), m.client, documents(manifests...), options)
}

func (m modelled) apply(options apply.Options, manifests ...string) *apply.Result {
	m.t.Helper()
	result, err := m.try(options, manifests...)
	require.NoError(m.t, err)
	return result
}

func (m modelled) in(manifest string) (_ fluent.Resource[unstructured.Unstructured], name string) {
	object := documents(manifest)[0].Object
	objects := m.client.Kind(object.GroupVersionKind()).Namespace("default")
	if object.GetNamespace() != "" {
		objects = objects.Namespace(object.GetNamespace())
	}
	return objects, object.GetName()
}

// read returns the object that a manifest names, or nil.
func (m modelled) read(manifest string) *unstructured.Unstructured {
	m.t.Helper()
	objects, name := m.in(manifest)
	live, err := objects.Get(m.t.Context(), name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(m.t, err)
	return live
}

func (m modelled) patch(manifest, patch string) {
	m.t.Helper()
	objects, name := m.in(manifest)
	_, err := objects.Patch(m.t.Context(), name, types.MergePatchType, []byte(patch), fluent.FieldManager("controller"))
	require.NoError(m.t, err)
}

func (m modelled) delete(manifest string) {
	m.t.Helper()
	objects, name := m.in(manifest)
	require.NoError(m.t, objects.Delete(m.t.Context(), name))
}

func (m modelled) referenceTo(manifest string) *metav1.OwnerReference {
	owner := m.read(manifest)
	return metav1.NewControllerRef(owner, owner.GroupVersionKind())
}

// own gives an object some owners, as a controller would.
func (m modelled) own(dependent string, owners ...string) {
	m.t.Helper()
	var references []string
	for _, owner := range owners {
		r := m.referenceTo(owner)
		const format = `{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q}`
		references = append(references, fmt.Sprintf(format, r.APIVersion, r.Kind, r.Name, r.UID))
	}
	m.patch(dependent, `{"metadata":{"ownerReferences":[`+strings.Join(references, ",")+`]}}`)
}

// before calls act ahead of the first request with a method whose path ends so. If act returns a status, that is the response.
// It replaces any earlier interception, and is for runs with a Parallelism of 1, or with one object.
func (m modelled) before(method, suffix string, act func() error) {
	m.Intercept = func(r *http.Request) error {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
			return nil
		}
		m.Intercept = nil
		return act()
	}
}

// refuse fails each request with a method whose path ends so.
func (m modelled) refuse(method, suffix string, code int32) {
	m.Intercept = func(r *http.Request) error {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
			return nil
		}
		return status(code)
	}
}

func status(code int32) error {
	return &apierrors.StatusError{
		ErrStatus: metav1.Status{Code: code, Message: http.StatusText(int(code))},
	}
}

// said returns each change as "name action".
func said(result *apply.Result) (all []string) {
	for _, change := range result.Changes {
		all = append(all, fmt.Sprint(change.Name, " ", change.Action))
	}
	return all
}
