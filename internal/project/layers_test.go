// Package project_test checks the project as a whole: its layers and its docs.
package project_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	module = "github.com/kubefluent/kubefluent/"
)

// layers lists the public packages so that each imports only those before it.
var layers = []string{
	"diag",
	"openapi",
	"openapi/kin",
	"openapi/goopenapi",
	"openapi/kube",
	"discovery",
	"discovery/heal",
	"fluent",
	"fluent/remote",
	"manifest",
	"manifest/cel",
	"doctor",
	"apply",
	"fluent/generate",
	"fluent/fluenttest",
	"fluent/optional",
}

// goCommand returns the standard output alone: on a new machine, go reports its downloads on standard error.
func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = root
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(stdout)
}

func TestEachPackageLinksOnlyWhatItMay(t *testing.T) {
	const kin, goOpenAPI, apiTypes = "github.com/getkin/", "github.com/go-openapi/spec", "k8s.io/api/"
	light := []string{
		kin,
		goOpenAPI,
		apiTypes,
		"k8s.io/client-go/discovery",
		"k8s.io/client-go/restmapper",
		"k8s.io/client-go/tools/cache",
		"sigs.k8s.io/controller-runtime",
		"github.com/google/cel-go",
		"k8s.io/apiserver",
		"testing",
	}
	forbidden := map[string][]string{
		"diag":    {"k8s.io/"},
		"openapi": {"k8s.io/", "sigs.k8s.io/", "net/http", kin, goOpenAPI},
		"openapi/kin": {
			"k8s.io/",
			goOpenAPI,
		},
		"openapi/goopenapi": {"k8s.io/", kin},
		"openapi/kube":      {kin, goOpenAPI, apiTypes},
		"discovery":         light,
		"discovery/heal":    light,
		"fluent":            light,
		"manifest":          light,
		"doctor":            light,
		"fluent/generate":   light,
		"apply": append(
			slices.DeleteFunc(slices.Clone(light), func(prefix string) bool { return prefix == apiTypes }),
			apiTypes+"apps/",
		), // kstatus reads Pods
	}
	public := 0
	for line := range strings.Lines(goCommand(t, "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{join .Deps " "}}{{end}}`, "./...")) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.Contains(fields[0], "/internal/") || strings.Contains(fields[0], "/examples/") {
			continue
		}
		public++
		name := strings.TrimPrefix(fields[0], module)
		require.Contains(t, layers, name)
		for _, dependency := range fields[1:] {
			assert.Less(t, slices.Index(layers, strings.TrimPrefix(dependency, module)), slices.Index(layers, name),
				"%s imports %s", name, dependency)
			for _, prefix := range forbidden[name] {
				assert.False(t, strings.HasPrefix(dependency, prefix), "%s links %s", name, dependency)
			}
		}
	}
	assert.Len(t, layers, public)
}

// They may use the warnings and the schemas that the public packages share, and nothing that reaches a cluster.
func TestSharedInternalPackagesStandBelowDiscovery(t *testing.T) {
	listed := 0
	for line := range strings.Lines(goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./internal/...")) {
		fields := strings.Fields(line)
		if listed++; strings.Contains(fields[0], "/testkit") { // only tests import it
			continue
		}
		for _, dependency := range fields[1:] {
			assert.LessOrEqual(t, slices.Index(layers, strings.TrimPrefix(dependency, module)),
				slices.Index(layers, "openapi"), "%s imports %s", fields[0], dependency)
		}
	}
	assert.Greater(t, listed, 10)
}

// The command takes its demo from fluenttest.
func TestTheCommandDoesNotLinkPackageTesting(t *testing.T) {
	assert.NotContains(t, strings.Fields(goCommand(t, "list", "-deps", "./cmd/kubefluent")), "testing")
}

func TestALargeLibraryIsLinkedOnlyByThePackageThatNeedsIt(t *testing.T) {
	linkedBy := map[string][]string{}
	for _, name := range layers {
		dependencies := strings.Fields(goCommand(t, "list", "-deps", "./"+name))
		for _, library := range []string{
			"github.com/google/cel-go/cel",
			"sigs.k8s.io/controller-runtime/pkg/client",
			"github.com/getkin/kin-openapi/openapi3",
			"github.com/go-openapi/spec",
		} {
			if slices.Contains(dependencies, library) {
				linkedBy[library] = append(linkedBy[library], name)
			}
		}
	}
	assert.Equal(t, map[string][]string{
		"github.com/google/cel-go/cel":              {"manifest/cel"},
		"sigs.k8s.io/controller-runtime/pkg/client": {"fluent/optional"},
		"github.com/getkin/kin-openapi/openapi3":    {"openapi/kin"},
		"github.com/go-openapi/spec":                {"openapi/goopenapi"},
	}, linkedBy)
}
