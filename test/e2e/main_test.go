// Package e2e tests kubefluent against real API servers.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

const (
	defaultRelease = "1.34"

	patience = time.Minute
	tick     = 50 * time.Millisecond
)

var (
	releaseList = flag.String("releases", defaultRelease,
		"the releases of Kubernetes to test on, with commas between them")
	exhaustive = flag.Bool("exhaustive", false, "use every case in place of a sample, and the tests that take minutes")

	// Clusters and programs are made on first use, and shared by the tests.
	made     sync.Map // key → func() (any, error)
	scratch  string
	stoppers sync.Map
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// The tests mostly wait. The command line still overrules this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	var err error
	if scratch, err = os.MkdirTemp("", "kubefluent-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	defer stoppers.Range(func(cluster, _ any) bool { cluster.(*lab.Cluster).Stop(); return true })
	m.Run()
}

// releases are those that the tests run on. The checks before a release repeat the suite on each of the others.
func releases() []string {
	return strings.Split(*releaseList, ",")
}

// newest is the release for a test that needs a recent server.
func newest() string {
	return max(slices.Max(releases()), defaultRelease)
}

func onlyIfExhaustive(t *testing.T, reason string) {
	t.Helper()
	if !*exhaustive {
		t.Skip(reason + "; pass -exhaustive")
	}
}

// ranInOwnProcess is for a test that counts all that is in a process. It runs the test in a new process and
// returns true, or returns false if this is that process.
func ranInOwnProcess(t *testing.T) bool {
	t.Helper()
	const variable = "KUBEFLUENT_TEST_ALONE"
	if os.Getenv(variable) != "" {
		return false
	}
	flags := []string{"-test.v", "-test.run=^" + t.Name() + "$", "-releases=" + *releaseList}
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(flags, fmt.Sprint("-exhaustive=", *exhaustive))...)
	cmd.Env = append(os.Environ(), variable+"=1")
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, string(said))
	if bytes.Contains(said, []byte("--- SKIP")) {
		t.Skip(string(said))
	}
	t.Log(string(said))
	return true
}

func once[T any](t *testing.T, key string, create func() (T, error)) T {
	t.Helper()
	get, _ := made.LoadOrStore(key, sync.OnceValues(create))
	value, err := get.(func() (T, error))()
	requireStarted(t, err)
	return value
}

func requireStarted(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, lab.ErrNoBinaries) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func startShared(release string, prepare func(context.Context, *lab.Cluster) error) (*lab.Cluster, error) {
	cluster, err := lab.Start(context.Background(), release)
	if err != nil {
		return nil, err
	}
	stoppers.Store(cluster, true)
	return cluster, prepare(context.Background(), cluster)
}

// faulty returns a shared cluster with every add-on and every conversion webhook, and a node.
func faulty(t *testing.T, release string) *lab.Cluster {
	t.Helper()
	return once(t, release, func() (*lab.Cluster, error) {
		return startShared(release, func(ctx context.Context, cluster *lab.Cluster) error {
			_, err := cluster.Install(ctx, lab.AddOns...)
			var installs errgroup.Group // concurrently, because a server holds back the first object of each new CRD
			for _, fault := range lab.Webhooks {
				installs.Go(func() error {
					return cluster.InstallWebhook(ctx, fault, fault+".hooks.example.com", true)
				})
			}
			return errors.Join(err, installs.Wait(), cluster.AddNode(ctx, "node"))
		})
	})
}

// controlled returns a shared stock cluster in which kube-controller-manager runs.
func controlled(t *testing.T, release string) *lab.Cluster {
	t.Helper()
	return once(t, "controlled "+release, func() (*lab.Cluster, error) {
		return startShared(release, func(ctx context.Context, cluster *lab.Cluster) error {
			return cluster.RunControllers(ctx)
		})
	})
}

// private returns a stock cluster that is this test's own.
func private(t *testing.T, release string) *lab.Cluster {
	t.Helper()
	cluster, err := lab.Start(t.Context(), release)
	requireStarted(t, err)
	t.Cleanup(cluster.Stop)
	return cluster
}

// onEachRelease runs a test on each faulty cluster, in a namespace of its own.
func onEachRelease(t *testing.T, test func(t *testing.T, s site)) {
	t.Helper()
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) { test(t, newSite(t, faulty(t, release))) })
	}
}

// site is a client and a fresh namespace.
type site struct {
	*fluent.Client
	cluster   *lab.Cluster
	namespace string
}

var serial atomic.Int64

func unique(prefix string) string {
	return fmt.Sprintf("%s%d", prefix, serial.Add(1))
}

func newSite(t *testing.T, cluster *lab.Cluster) site {
	t.Helper()
	s := site{
		cluster:   cluster,
		namespace: unique("n"),
		Client:    connect(t, cluster.Config(lab.Admin), discovery.OnDemand()),
	}
	require.NoError(t,
		cluster.Create(t.Context(), `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, s.namespace))
	return s
}

func (s site) in(resource string) fluent.Resource[unstructured.Unstructured] {
	return s.Resource(resource).Namespace(s.namespace)
}

// names lists a resource in the site's namespace.
func (s site) names(t *testing.T, resource string, options ...fluent.Option) []string {
	t.Helper()
	names := []string{}
	for _, object := range collect(t, s.in(resource).List(t.Context(), options...)) {
		names = append(names, object.GetName())
	}
	return names
}

func connect(t *testing.T, config *rest.Config, options ...discovery.Option) *fluent.Client {
	t.Helper()
	c, err := fluent.New(t.Context(), config, options...)
	require.NoError(t, err)
	return c
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		require.NoError(t, err)
		all = append(all, item)
	}
	return all
}

func documents(t *testing.T, parts ...string) []manifest.Document {
	t.Helper()
	read, err := manifest.Decode("input.yaml", strings.NewReader(strings.Join(parts, "\n---\n")))
	require.NoError(t, err)
	return read
}

func object(t *testing.T, yaml string) *unstructured.Unstructured {
	t.Helper()
	read := documents(t, yaml)
	require.Empty(t, read[0].Problems)
	return read[0].Object
}

func configMap(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {a: "1"}}`, name)
}

func thingCRD(group string) string {
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.%[1]s}, spec: {
		group: %[1]s, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [{name: v1, served: true, storage: true,
		subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer},
		status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}]}}`,
		group,
	)
}

func thing(group, name string) string {
	return fmt.Sprintf(`{apiVersion: %s/v1, kind: Thing, metadata: {name: %s}, size: 1}`, group, name)
}

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {a: b}},
	template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]}}}}`

// gateway stands before a cluster, under a path prefix. Intercept may answer a request itself.
func gateway(t *testing.T, config *rest.Config, intercept func(http.ResponseWriter, *http.Request) bool) *rest.Config {
	t.Helper()
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	server := httptest.NewServer(
		http.StripPrefix("/c/one", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !intercept(w, r) {
				proxy.ServeHTTP(w, r)
			}
		})),
	)
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL + "/c/one", QPS: -1}
}

// refusing answers the paths that start so with a status.
func refusing(prefix string, status int) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, prefix) {
			w.WriteHeader(status)
		}
		return strings.HasPrefix(r.URL.Path, prefix)
	}
}

// program prepares to run one of the project's programs, by its folder, against a cluster.
func program(t *testing.T, folder string, config *rest.Config, args ...string) *exec.Cmd {
	t.Helper()
	binary := once(t, folder, func() (string, error) {
		binary := filepath.Join(scratch, filepath.Base(folder))
		// As users build it, whatever GOFLAGS says.
		said, err := exec.CommandContext(t.Context(), "go", "build", "-C", filepath.Join("..", "..", folder), "-race=false", "-o", binary, ".").
			CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%w: %s", err, said)
		}
		return binary, nil
	})
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, lab.WriteKubeconfig(config, kubeconfig))
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir()}
	return cmd
}

// command runs kubefluent, and decodes what it prints as JSON.
func command[T any](t *testing.T, config *rest.Config, wantExit int, args ...string) (result T) {
	t.Helper()
	cmd := program(t, "cmd/kubefluent", config, append(args, "-o", "json")...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output()
	require.Equal(t, wantExit, cmd.ProcessState.ExitCode(), stderr.String())
	require.NoError(t, json.Unmarshal(stdout, &result), stderr.String())
	return result
}
