// Package upstream runs controller-runtime's own test suites, with package optional's manager, cache and client
// in place of the originals. The suites are read from the module cache, and an overlay changes their constructors.
// Their subpackages are left out, and with them the tests that download servers.
package upstream

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/test/lab"
)

const (
	ours   = "github.com/kubefluent/kubefluent"
	theirs = "sigs.k8s.io/controller-runtime"
)

var libraries = flag.String("libraries", "", `"oldest" or "newest": which controller-runtime's suites to run`)

// swaps say, for each suite, which calls in its tests go to which function of package swap.
var swaps = map[string]struct {
	call     *regexp.Regexp
	function string
}{
	"builder": {regexp.MustCompile(`(\W)manager\.New\b`), "NewManager"},
	"cache":   {regexp.MustCompile(`(\W)cache\.New\b`), "NewCache"},
	"client":  {regexp.MustCompile(`(\W)client\.New\b`), "NewClient"},
	"manager": {regexp.MustCompile(`([^\w."])New\b`), "NewManager"},
}

func TestWhatPassesOnControllerRuntimePassesOnOurs(t *testing.T) {
	if *libraries == "" {
		t.Skip("it takes minutes; pass -libraries=oldest or -libraries=newest")
	}
	m := newModule(t)
	for _, suite := range slices.Sorted(maps.Keys(swaps)) {
		t.Run(suite, func(t *testing.T) {
			passed, failed := m.run(t, suite, true, ".")
			t.Logf("%d passed, %d failed", len(passed), len(failed))
			require.NotEmpty(t, passed)
			if len(failed) == 0 {
				return
			}
			_, failedOnStock := m.run(t, suite, false, pattern(slices.Collect(maps.Keys(failed))))
			for test, message := range failed {
				t.Logf("failed on ours: %s", test)
				assert.Contains(t, failedOnStock, test, "it does not fail on stock, and on ours it says: %.600s",
					message)
			}
		})
	}
}

// pattern matches the tests whose names hold any of some texts.
func pattern(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, regexp.QuoteMeta(text))
	}
	return strings.Join(quoted, "|")
}

// module is a temporary one, which requires kubefluent and controller-runtime.
type module struct {
	dir string
	// linked leads to controller-runtime in the module cache. Go refuses an overlay on that path itself.
	linked string
	env    []string
}

func newModule(t *testing.T) module {
	t.Helper()
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	source, release := root, "1.34"
	if *libraries == "newest" {
		source, release = filepath.Join(root, "test"), "1.37"
	}
	apiServer, etcd, err := lab.Binaries(t.Context(), release)
	require.NoError(t, err)
	kubectl, err := lab.Kubectl(t.Context())
	require.NoError(t, err)

	m := module{dir: t.TempDir(), linked: filepath.Join(t.TempDir(), "controller-runtime")}
	m.env = append(os.Environ(), "GOWORK=off", "USE_EXISTING_CLUSTER=false", "KUBECONFIG="+os.DevNull,
		"TEST_ASSET_KUBE_APISERVER="+apiServer, "TEST_ASSET_ETCD="+etcd, "TEST_ASSET_KUBECTL="+kubectl,
		"KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=2m", "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=1s")
	require.NoError(t, os.CopyFS(filepath.Join(m.dir, "swap"), os.DirFS("swap")))
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(source, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(m.dir, name), content, 0o600))
	}
	m.must(t, "mod", "edit", "-module=suites", "-require="+ours+"@v0.0.0", "-replace="+ours+"="+root)
	var download struct{ Dir, Version string }
	require.NoError(t, json.Unmarshal(m.must(t, "mod", "download", "-json", theirs), &download))
	t.Logf("controller-runtime %s, Kubernetes %s", download.Version, release)
	require.NoError(t, os.Symlink(download.Dir, m.linked))
	m.must(t, "mod", "edit", "-replace="+theirs+"="+m.linked)
	return m
}

func (m module) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = m.dir, m.env
	return cmd
}

func (m module) must(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := m.command(t, args...)
	cmd.Stderr = &stderr
	said, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return said
}

// overlay returns the path of one that makes a suite call package swap.
func (m module) overlay(t *testing.T, suite string) string {
	t.Helper()
	dir, swap := filepath.Join(m.linked, "pkg", suite), swaps[suite]
	replaced, scratch := map[string]string{}, t.TempDir()
	replace := func(name, content string) {
		replaced[filepath.Join(dir, name)] = filepath.Join(scratch, name)
		require.NoError(t, os.WriteFile(filepath.Join(scratch, name), []byte(content), 0o600))
	}
	// The variable is declared within the package and set from outside, because swap imports that package.
	types := map[string]string{
		"NewManager": "func(*rest.Config, manager.Options) (manager.Manager, error)",
		"NewCache":   "func(*rest.Config, Options) (Cache, error)",
		"NewClient":  "func(*rest.Config, Options) (Client, error)",
	}
	imports, signature := `"k8s.io/client-go/rest"`, types[swap.function]
	if suite == "builder" {
		imports += `; "` + theirs + `/pkg/manager"`
	} else {
		signature = strings.ReplaceAll(signature, "manager.", "")
	}
	replace("swapped_test.go", fmt.Sprintf("package %s\nimport (%s)\nvar Swapped %s\n", suite, imports, signature))
	const swapping = `package %[1]s_test
		import ("suites/swap"; %[2]q)
		var _ = func() bool { %[1]s.Swapped = swap.%[3]s; return true }()
		var swapped = swap.%[3]s`
	replace("swapping_test.go", fmt.Sprintf(swapping, suite, theirs+"/pkg/"+suite, swap.function))

	files, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	require.NoError(t, err)
	calls := 0
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		name := "${1}Swapped"
		if strings.Contains(string(content), "\npackage "+suite+"_test\n") {
			name = "${1}swapped"
		}
		found := len(swap.call.FindAll(content, -1))
		if found > 0 && !strings.HasPrefix(filepath.Base(file), "example") {
			calls += found
			replace(filepath.Base(file), swap.call.ReplaceAllString(string(content), name))
		}
	}
	require.Greater(t, calls, 10, "the suite would not test ours")
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": replaced})
	require.NoError(t, err)
	path := filepath.Join(scratch, "overlay.json")
	require.NoError(t, os.WriteFile(path, encoded, 0o600))
	return path
}

// ginkgoTests are the Go tests that run Ginkgo. They fail if any of its tests does.
var ginkgoTests = map[string]string{
	"builder": "TestBuilder",
	"cache":   "TestSource",
	"client":  "TestClient",
	"manager": "TestSource",
}

var goResult = regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL): (\S+)`)

// run returns the tests of a suite that pass, and the message of each that fails.
func (m module) run(
	t *testing.T,
	suite string,
	isSwapped bool,
	focus string,
) (passed []string, failed map[string]string) {
	t.Helper()
	args := []string{"test", "-mod=mod", "-vet=off", "-count=1", "-v", "-timeout=9m"}
	if isSwapped {
		args = append(args, "-overlay="+m.overlay(t, suite))
	}
	report := filepath.Join(t.TempDir(), "report.json")
	args = append(args, theirs+"/pkg/"+suite, "-ginkgo.json-report="+report, "-ginkgo.timeout=8m",
		"-ginkgo.focus="+focus)
	said, _ := m.command(t, args...).CombinedOutput() // the report says what has failed
	encoded, err := os.ReadFile(report)
	require.NoError(t, err, "%s", said[max(0, len(said)-4000):])
	require.NotContains(t, string(said), "\npanic: ")
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts []string
			LeafNodeText, State     string
			Failure                 struct{ Message string }
		}
	}
	require.NoError(t, json.Unmarshal(encoded, &suites))
	failed = map[string]string{}
	for _, spec := range suites[0].SpecReports {
		switch name := strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " "); spec.State {
		case "passed":
			if name != "" { // the suite's own set-up has no name
				passed = append(passed, name)
			}
		case "skipped", "pending":
		default:
			require.NotContains(t, []string{"timedout", "interrupted"}, spec.State, name)
			require.NotEmpty(t, name, spec.Failure.Message)
			failed[name] = spec.Failure.Message
		}
	}
	for _, match := range goResult.FindAllStringSubmatch(string(said), -1) { // some tests do not use Ginkgo
		if match[2] == ginkgoTests[suite] {
			continue
		}
		if match[1] == "PASS" {
			passed = append(passed, match[2])
		} else {
			failed[match[2]] = "see go test"
		}
	}
	return passed, failed
}
