package project_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

func matches(t *testing.T, path, pattern string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(testkit.Read(t, path), -1) {
		found = append(found, string(match[1]))
	}
	return found
}

func pages(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	return append([]string{root + "/README.md"}, paths...)
}

func TestEveryCodeIsDocumentedAndHasARemedy(t *testing.T) {
	declared := matches(t, root+"/diag/code.go", `Code = "(.+)"`)
	require.NotEmpty(t, declared)
	assert.ElementsMatch(t, declared, matches(t, root+"/docs/codes.md", "(?m)^\\| `([^`]+)` \\|"))
	for _, code := range declared {
		assert.NotEmpty(t, diag.Code(code).Remedy(), code)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range matches(t, page, `\]\(([\w.-]*[./#][\w./#-]*)\)`) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if anchor != "" {
				headings := strings.ToLower(
					strings.ReplaceAll(strings.Join(matches(t, target, `(?m)^#+ (.+)$`), "\n"), " ", "-"),
				)
				headings = regexp.MustCompile(`[^\w\n-]`).ReplaceAllString(headings, "")
				assert.Contains(t, strings.Split(headings, "\n"), anchor, page)
			}
		}
	}
}

// snippetImports are the packages that snippets may use, under the names that they use.
var snippetImports = map[string]string{
	"kube":              module + "examples/generated/kube",
	"shopv1":            module + "examples/generated/kube/shop.example.com/v1",
	"exec":              "os/exec",
	"context":           "context",
	"errors":            "errors",
	"fmt":               "fmt",
	"os":                "os",
	"slog":              "log/slog",
	"time":              "time",
	"corev1":            "k8s.io/api/core/v1",
	"autoscalingv1":     "k8s.io/api/autoscaling/v1",
	"apierrors":         "k8s.io/apimachinery/pkg/api/errors",
	"metav1":            "k8s.io/apimachinery/pkg/apis/meta/v1",
	"schema":            "k8s.io/apimachinery/pkg/runtime/schema",
	"types":             "k8s.io/apimachinery/pkg/types",
	"networkingv1":      "k8s.io/api/networking/v1",
	"networkingv1beta1": "k8s.io/api/networking/v1beta1",
	"meta":              "k8s.io/apimachinery/pkg/api/meta",
	"unstructured":      "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured",
	"toolscache":        "k8s.io/client-go/tools/cache",
	"ctrl":              "sigs.k8s.io/controller-runtime",
	"client":            "sigs.k8s.io/controller-runtime/pkg/client",
	"fake":              "sigs.k8s.io/controller-runtime/pkg/client/fake",
	"reconcile":         "sigs.k8s.io/controller-runtime/pkg/reconcile",
	"rest":              "k8s.io/client-go/rest",
	"clientcmd":         "k8s.io/client-go/tools/clientcmd",
}

// TestSnippetsCompileAndTheREADMEsPrintsWhatItSays builds them all into one program, which runs the README's client.
func TestSnippetsCompileAndTheREADMEsPrintsWhatItSays(t *testing.T) {
	var snippets []string
	for _, page := range pages(t) {
		snippets = append(snippets, matches(t, page, "(?s)```go\n(.*?)```")...)
	}
	require.Greater(t, len(snippets), 10)
	client := slices.IndexFunc(snippets, func(snippet string) bool { return strings.Contains(snippet, "fluent.New(") })
	code := fmt.Sprintf(
		`func main() { config, _ := discovery.OpenSnapshot(fluenttest.Sample()); _ = snippet%d(context.Background(), config, nil, nil) }`,
		client,
	)
	code += "\nvar mgr ctrl.Manager\nvar reconciler interface{ reconcile.Reconciler; SetupWithManager(ctrl.Manager) error }"
	for i, snippet := range snippets {
		code += fmt.Sprintf(
			"\nfunc snippet%d(ctx context.Context, config *rest.Config, c *fluent.Client, err error) error {{\n%s}\nreturn nil }",
			i,
			snippet,
		)
	}
	source := "package main\n"
	use := func(name, path string) {
		if regexp.MustCompile(`[^\w."]` + name + `\.[A-Z]`).MatchString(code) {
			source += fmt.Sprintf("import %s %q\n", name, path)
		}
	}
	for name, path := range snippetImports {
		use(name, path)
	}
	for _, layer := range layers {
		if name := filepath.Base(layer); snippetImports[name] == "" {
			use(name, module+layer)
		}
	}

	// An overlay puts the program within the module without writing there.
	dir := t.TempDir()
	virtual, err := filepath.Abs("snippets/main.go")
	require.NoError(t, err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {virtual: filepath.Join(dir, "main.go")}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source+code), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	assert.Equal(t, matches(t, root+"/README.md", "(?s)```text\n(.*?)```")[0],
		goCommand(t, "run", "-overlay", filepath.Join(dir, "overlay.json"), virtual))
}
