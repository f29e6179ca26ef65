package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"
	clientdiscovery "k8s.io/client-go/discovery"
	clientopenapi "k8s.io/client-go/openapi"
	"k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/test/lab"
)

// clientTask is something that a real client does, and the words with which a finding says that it is stopped.
type clientTask struct {
	name  string
	words []string
	// run returns why the task fails, or nil. A library ignores underHeal.
	run       func(t *testing.T, addOn string, underHeal bool) error
	isProgram bool
}

const (
	stopsAll     = "every release of kubectl and Helm from applying any object"
	stopsOld     = "kubectl up to 1.28 and Helm up to 3.13 from applying any object"
	stopsLists   = "later releases of both from applying a list"
	stopsExplain = "kubectl explain for this API's kinds"
)

// programTask runs a program with a fresh cache. Its arguments and its input depend on the add-on.
func programTask(
	s site,
	path, name string,
	words []string,
	prepare func(t *testing.T, addOn string) []string,
) clientTask {
	run := func(t *testing.T, addOn string, underHeal bool) error {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		args, config := append(prepare(t, addOn), "--namespace", s.namespace), s.cluster.Config(lab.Admin)
		kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
		require.NoError(t, lab.WriteKubeconfig(config, kubeconfig))
		cmd := exec.CommandContext(ctx, path, args...)
		cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir()}
		if underHeal {
			cmd = program(t, "cmd/kubefluent", config, slices.Concat([]string{"heal", "--", path}, args)...)
		}
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, said[max(0, len(said)-300):])
		}
		return nil
	}
	return clientTask{name: name, words: words, run: run, isProgram: true}
}

// applyingTasks has a program apply a ConfigMap, and a list of them.
func applyingTasks(
	s site,
	path, name string,
	isOld bool,
	argsFor func(t *testing.T, manifest string) []string,
) []clientTask {
	forAny, forList := []string{stopsAll}, []string{stopsAll, stopsLists}
	if isOld {
		forAny, forList = []string{stopsAll, stopsOld}, []string{stopsAll, stopsOld}
	}
	one := func() string { return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + unique("c") + "}\n" }
	list := func() string { return "apiVersion: v1\nkind: ConfigMapList\nitems: [" + configMap(unique("c")) + "]\n" }
	return []clientTask{
		programTask(s, path, name+" applies an object", forAny, func(t *testing.T, _ string) []string {
			return argsFor(t, one())
		}),
		programTask(s, path, name+" applies a list", forList, func(t *testing.T, _ string) []string {
			return argsFor(t, list())
		}),
	}
}

func programTasks(t *testing.T, s site) (tasks []clientTask) {
	t.Helper()
	apply := func(t *testing.T, manifest string) []string {
		return []string{"apply", "-f", savedManifest(t, manifest)}
	}
	install := func(t *testing.T, manifest string) []string {
		chart := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
		require.NoError(t, os.WriteFile(
			filepath.Join(chart, "Chart.yaml"),
			[]byte("{apiVersion: v2, name: a, version: 1.0.0}"),
			0o600,
		))
		require.NoError(t, os.WriteFile(filepath.Join(chart, "templates", "a.yaml"), []byte(manifest), 0o600))
		return []string{"install", unique("r"), chart}
	}
	var kubectl string
	for _, version := range []string{"1.17.5", "1.21.2", "1.25.3", "1.29.4", "1.34.3"} {
		var err error
		kubectl, err = lab.KubectlOf(t.Context(), version)
		requireStarted(t, err)
		tasks = append(tasks, applyingTasks(s, kubectl, "kubectl "+version, version < "1.29", apply)...)
	}
	for _, version := range []string{"3.9.0", "3.14.4", "3.19.0", "4.2.0"} {
		helm, err := lab.HelmOf(t.Context(), version)
		requireStarted(t, err)
		tasks = append(tasks, applyingTasks(s, helm, "Helm "+version, version == "3.9.0", install)...)
	}
	explain := func(_ *testing.T, addOn string) []string {
		if addOn == "empty" || addOn == "down" { // which have no kind to explain
			return []string{"explain", "configmaps"}
		}
		return []string{"explain", "widgets", "--api-version", addOn + ".example.com/v1alpha1"}
	}
	if s.cluster.Version >= "1.24" { // or else kubectl explains from /openapi/v2
		tasks = append(tasks, programTask(s, kubectl, "kubectl explain", []string{stopsExplain}, explain))
	}
	return tasks
}

func libraryTasks(s site) []clientTask {
	client := func() *clientdiscovery.DiscoveryClient {
		config := s.cluster.Config(lab.Admin)
		config.Timeout = 10 * time.Second
		return clientdiscovery.NewDiscoveryClientForConfigOrDie(config)
	}
	task := func(words string, run func(ctx context.Context) error) clientTask {
		return clientTask{name: words, words: []string{words}, run: func(t *testing.T, _ string, _ bool) error {
			_, err := guard.Call(func() (bool, error) { return true, run(t.Context()) })
			return err
		}}
	}
	tasks := []clientTask{
		task("client-go's discovery", func(context.Context) error {
			_, _, err := client().ServerGroupsAndResources()
			return err
		}),
		task("client-go's OpenAPI models", func(context.Context) error {
			document, err := client().OpenAPISchema()
			if err == nil {
				_, err = proto.NewOpenAPIData(document)
			}
			return err
		}),
		task("strict loaders", func(ctx context.Context) error { return loadWithKin(ctx, s.cluster) }),
	}
	if s.cluster.Version < "1.24" {
		return tasks
	}
	return append(tasks, task("client-go's type converter", func(context.Context) error {
		_, err := clientopenapi.NewTypeConverter(client().OpenAPIV3(), false)
		return err
	}))
}

// loadWithKin validates the add-ons' parts of /openapi/v2. The rest would take kin-openapi many seconds.
func loadWithKin(ctx context.Context, cluster *lab.Cluster) error {
	data, err := cluster.Get(ctx, "/openapi/v2")
	if err != nil {
		return err
	}
	var v2 openapi2.T
	if err := json.Unmarshal(data, &v2); err != nil {
		return err
	}
	maps.DeleteFunc(v2.Paths, func(path string, _ *openapi2.PathItem) bool {
		return !strings.Contains(path, "example.com")
	})
	maps.DeleteFunc(v2.Definitions, func(name string, _ *openapi2.SchemaRef) bool {
		return strings.HasPrefix(name, "io.k8s.")
	})
	maps.DeleteFunc(v2.Parameters, func(_ string, p *openapi2.Parameter) bool {
		return p.In == "body" && p.Schema != nil && strings.Contains(p.Schema.Ref, "io.k8s.")
	})
	v3, err := openapi2conv.ToV3(&v2)
	if err != nil {
		return err
	}
	if v3.Paths == nil {
		v3.Paths = openapi3.NewPaths()
	}
	return v3.Validate(ctx)
}

// TestTheDoctorNamesTheClientsThatFail installs one add-on at a time. Where a client fails, a finding must say so,
// and no finding may name a client that works. Where a finding advises heal, the client must work under it.
func TestTheDoctorNamesTheClientsThatFail(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it runs nine programs beside each add-on")
	for _, release := range releases() {
		outcomes := map[string]int{}
		for _, addOn := range lab.AddOns {
			t.Run(release+"/"+addOn, func(t *testing.T) {
				s := newSite(t, private(t, release)) // each add-on is alone on its server
				_, err := s.cluster.Install(t.Context(), addOn)
				require.NoError(t, err)
				findings := findingsOf(t, connect(t, s.cluster.Config(lab.Admin)), doctor.Options{})
				for _, task := range append(programTasks(t, s), libraryTasks(s)...) {
					outcomes[compareWithClient(t, task, addOn, findings)]++
				}
			})
		}
		t.Logf("%s: %v", release, outcomes)
	}
}

func compareWithClient(t *testing.T, task clientTask, addOn string, findings diag.Warnings) (outcome string) {
	t.Helper()
	naming := slices.IndexFunc(findings, func(w diag.Warning) bool {
		return slices.ContainsFunc(task.words, func(words string) bool { return strings.Contains(w.Message, words) })
	})
	err := task.run(t, addOn, false)
	switch {
	case err == nil && naming < 0:
		return "works, and is not named"
	case err == nil:
		t.Errorf("%s works, but the doctor says: %s", task.name, findings[naming].Message)
	case naming < 0:
		t.Errorf("%s fails, but no finding says so: %v", task.name, err)
	case !task.isProgram || !strings.Contains(findings[naming].Remedy, "heal cures it"),
		strings.Contains(findings[naming].Remedy, "does not help "+task.name):
		return "fails, and is named"
	default:
		err := task.run(t, addOn, true)
		if err == nil {
			return "fails, is named, and works under heal"
		}
		t.Errorf("%s also fails under heal: %v", task.name, err)
	}
	return "disagreements"
}
