package generate_test

import (
	"bytes"
	"fmt"
	"go/format"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
)

const module = "github.com/kubefluent/kubefluent"

func options(groups ...string) generate.Options {
	return generate.Options{Package: "example.com/m/kube", Groups: groups}
}

// definition returns a CRD whose spec has some properties.
func definition(group, kind, properties string) string {
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: x}, spec: {
		group: %s, scope: Namespaced, names: {kind: %s, plural: %ss}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}]}}`, group,
		kind, strings.ToLower(kind), properties,
	)
}

func decode(t *testing.T, parts ...string) []manifest.Document {
	t.Helper()
	documents, err := manifest.Decode(
		"crds.yaml",
		strings.NewReader(strings.ReplaceAll(strings.Join(parts, "\n---\n"), "\t", " ")),
	)
	require.NoError(t, err)
	return documents
}

func read(t *testing.T, path string) []manifest.Document {
	t.Helper()
	documents, err := manifest.Read(path)
	require.NoError(t, err)
	return documents
}

func fromCRDs(t *testing.T, documents []manifest.Document, groups ...string) *generate.Output {
	t.Helper()
	output, err := generate.FromCRDs(t.Context(), documents, options(groups...))
	require.NoError(t, err)
	return output
}

func load(t *testing.T, config *rest.Config, options ...discovery.Option) *discovery.Cluster {
	t.Helper()
	cluster, err := discovery.Load(t.Context(), config, options...)
	require.NoError(t, err)
	return cluster
}

func fromCluster(t *testing.T, cluster *discovery.Cluster, groups ...string) *generate.Output {
	t.Helper()
	output, err := generate.FromCluster(t.Context(), cluster, options(groups...))
	require.NoError(t, err)
	return output
}

func write(t *testing.T, output *generate.Output, dir string) generate.Changes {
	t.Helper()
	changes, err := output.Write(dir)
	require.NoError(t, err)
	return changes
}

// code returns a file with each run of white space as one space.
func code(t *testing.T, output *generate.Output, name string) string {
	t.Helper()
	require.Contains(t, output.Files, name)
	return strings.Join(strings.Fields(string(output.Files[name])), " ")
}

// contents returns all that is in a folder.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if found[name] = ""; err == nil && entry.Type().IsRegular() {
			found[name] = string(testkit.Read(t, filepath.Join(dir, name)))
		}
		return err
	}))
	return found
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

// newModule returns the folder of example.com/m, which has this project's dependencies.
func newModule(t *testing.T) string {
	t.Helper()
	dir, root := t.TempDir(), filepath.Dir(testkit.Path(""))
	header := fmt.Sprintf("module example.com/m\nrequire %s v0.0.0\nreplace %[1]s => %q", module, root)
	put(t, dir, "go.mod", strings.Replace(string(testkit.Read(t, root+"/go.mod")), "module "+module, header, 1))
	put(t, dir, "go.sum", string(testkit.Read(t, root+"/go.sum")))
	return dir
}

func goCommand(t *testing.T, dir, stdin string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(stdout)
}

var (
	directive = regexp.MustCompile(`(?m)^\s*(//[^ \n]|//\s*(\+\w|go:))`)
	// ownMarker matches the markers that the generator writes. Any other comes from a description, and must be quoted.
	ownMarker = regexp.MustCompile(
		`(?m)^\t?// \+(kubebuilder:(validation:|pruning:|default=)|(default|listType|listMapKey|mapType|structType)=|required$|nullable$)`,
	)
	imported = regexp.MustCompile(`(?m)^\t(?:\w+ )?"([^"/]*\.[^"]*)"$`)
)

// checkText holds what is true of every file.
func checkText(t *testing.T, output *generate.Output) {
	t.Helper()
	for name, content := range output.Files {
		assert.True(t, filepath.IsLocal(name), name)
		formatted, err := format.Source(content)
		require.NoError(t, err, name)
		if !bytes.Equal(formatted, content) {
			assert.Equal(t, string(formatted), string(content), name)
		}
		assert.Empty(t, directive.FindString(ownMarker.ReplaceAllString(string(content), "ours")), name)
		for _, match := range imported.FindAllSubmatch(content, -1) {
			assert.True(t, !strings.Contains(name, "/") || bytes.HasPrefix(match[1], []byte("k8s.io/apimachinery/")),
				"%s imports %s", name, match[1])
		}
	}
}
