package generate_test

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

func sample(t *testing.T) *fluenttest.Server {
	t.Helper()
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func TestTheTreeOfACluster(t *testing.T) {
	server := sample(t)
	output := fromCluster(t, load(t, server.Config()))
	checkText(t, output)
	for name, wants := range map[string][]string{
		"core_tree.go": {
			"Pods(namespace string) fluent.Resource[corev1.Pod]", "Nodes() fluent.Resource[corev1.Node]",
			"PodsEviction(namespace string) fluent.Resource[policyv1.Eviction]", "PodsLog(namespace, name string) fluent.Node", "NodesProxy(name string) fluent.Node",
		},
		"networking.k8s.io_tree.go":    {"NetworkPolicies(namespace string)"},
		"apiextensions.k8s.io_tree.go": {"CustomResourceDefinitions() fluent.Resource[apiextensionsv1.CustomResourceDefinition]"},
		"noid.example.com_tree.go":     {"Namespaces(namespace string)", "Tap() fluent.Node"},
		"tree.go":                      {"Version() fluent.Node"},

		"dangling.example.com/v1alpha1/widget_types.go": {"Size *int64", "Spec json.RawMessage"},
	} {
		for _, want := range wants {
			assert.Contains(t, code(t, output, name), want)
		}
	}
	assert.NotContains(t, code(t, output, "core_tree.go"), "Watch(")
	assert.Len(t, output.Warnings.Only(diag.DanglingReference, diag.GroupUnavailable), 2)
	assert.Equal(t, output.Files, fromCluster(t, load(t, server.Config(), discovery.OnDemand())).Files)
}

func TestChosenGroupsCostOnlyTheirOwnDocumentsAndWarnings(t *testing.T) {
	server := sample(t)
	cluster := load(t, server.Config(), discovery.OnDemand())
	server.Requests()
	assert.Empty(t, fromCluster(t, cluster, "core", "apps/v1", "healthy.example.com").Warnings)
	assert.Len(t, server.Requests(), 2, "the index and one document")

	_, err := generate.FromCluster(t.Context(), cluster, options("absent.example.com"))
	assert.True(t, meta.IsNoMatchError(err))
	_, err = generate.FromCluster(t.Context(), cluster, options("down.example.com"))
	require.ErrorContains(t, err, "group-unavailable")
	assert.False(t, meta.IsNoMatchError(err))
}

func TestAnOutageLeavesAGroupsCodeAsItIs(t *testing.T) {
	healthy := schema.GroupVersion{Group: "healthy.example.com", Version: "v1alpha1"}
	for name, begin := range map[string]func(*fluenttest.Server){
		"the API":       func(s *fluenttest.Server) { s.TakeDown(healthy) },
		"its documents": func(s *fluenttest.Server) { s.Inject("/openapi/*", fluenttest.Status(http.StatusInternalServerError)) },
	} {
		server, dir := sample(t), t.TempDir()
		write(t, fromCluster(t, load(t, server.Config(), discovery.OnDemand()), "apps", healthy.Group), dir)
		begin(server)
		output := fromCluster(t, load(t, server.Config(), discovery.OnDemand()), "apps", healthy.Group)
		assert.NotEmpty(t, output.Warnings, name)
		assert.Equal(t, generate.Changes{}, write(t, output, dir), name)
	}
}

func TestCodeThatNeverHadASchemaIsStillKeptCurrent(t *testing.T) {
	const widget = "healthy.example.com/v1alpha1/widget_types.go"
	server, dir := sample(t), t.TempDir()
	generateNow := func() *generate.Output {
		return fromCluster(t, load(t, server.Config(), discovery.OnDemand()), "healthy.example.com")
	}
	undo := server.Inject("/openapi/*", fluenttest.Status(http.StatusNotFound))
	open := generateNow()
	assert.NotEmpty(t, open.Warnings.Only(diag.SpecMissing))
	write(t, open, dir)
	put(t, dir, widget, string(open.Files[widget])+"// edited")
	assert.Equal(t, []string{widget}, write(t, open, dir).Written)
	undo()
	assert.Contains(t, write(t, generateNow(), dir).Written, widget)
}

func TestKubernetesHasEveryTypeOfTheTable(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(string(testkit.Read(t, "builtin.txt"))), "\n")[1:]
	require.NotEmpty(t, rows)
	for _, row := range rows {
		words := strings.Fields(row)
		for _, name := range words[2:] {
			kind := schema.FromAPIVersionAndKind(words[0], name)
			object, err := scheme.Scheme.New(kind)
			require.NoError(t, err)
			goType := reflect.TypeOf(object).Elem()
			assert.Equal(t, "k8s.io/api/"+words[1]+"/"+kind.Version+"."+name, goType.PkgPath()+"."+goType.Name())
		}
	}
}

func TestWithoutDiscoveryTheDocumentsStandInAndNothingIsRemoved(t *testing.T) {
	server, dir := sample(t), t.TempDir()
	write(t, fromCRDs(t, decode(t, groupA)), dir)
	server.Inject("/apis", fluenttest.Status(http.StatusInternalServerError))
	cluster := load(t, server.Config())
	output := fromCluster(t, cluster, "apps")
	assert.Contains(t, code(t, output, "apps_tree.go"), "Deployments(namespace string)")
	assert.Empty(t, write(t, output, dir).Removed)

	_, err := generate.FromCluster(t.Context(), cluster, options("a.example.com"))
	require.ErrorContains(t, err, "cannot tell whether")
	assert.False(t, meta.IsNoMatchError(err))
}
