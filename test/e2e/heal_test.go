package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/test/lab"
)

// foreignClient is another project's program, and the cluster that it is pointed at.
type foreignClient struct {
	path      string
	config    *rest.Config
	namespace string
	home      string // which keeps its caches from run to run
}

func newForeignClient(t *testing.T, s site, install func(context.Context) (string, error)) foreignClient {
	t.Helper()
	path, err := install(t.Context())
	requireStarted(t, err)
	return foreignClient{path: path, config: s.cluster.Config(lab.Admin), namespace: s.namespace, home: t.TempDir()}
}

func (c foreignClient) healed(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := program(t, "cmd/kubefluent", c.config,
		slices.Concat([]string{"heal", "-n", c.namespace, "--", c.path}, args)...)
	cmd.Env = append(cmd.Env, "HOME="+c.home, "TMPDIR="+t.TempDir())
	return cmd
}

func (c foreignClient) alone(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, lab.WriteKubeconfig(c.config, kubeconfig))
	cmd := exec.CommandContext(t.Context(), c.path, args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + c.home}
	return cmd
}

// runToEnd checks a command's exit status, and returns what it printed.
func runToEnd(t *testing.T, cmd *exec.Cmd, stdin string, wantExit int) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err := cmd.Run()
	require.Equal(t, wantExit, cmd.ProcessState.ExitCode(), "%v\n%s%s", err, &out, &errOut)
	return out.String(), errOut.String()
}

// followLines starts a command that goes on until the test ends, and returns a function that waits for its next line.
func followLines(t *testing.T, cmd *exec.Cmd) (next func() string) {
	t.Helper()
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = t.Output()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewReader(output)
	return func() string {
		defer time.AfterFunc(patience, func() { _ = output.Close() }).Stop()
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		return strings.TrimSpace(line)
	}
}

// No server checks a list's fields, so kubectl and Helm read /openapi/v2 for it.
const configMapList = `apiVersion: v1
kind: ConfigMapList
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {a: "1"}}
`

func TestKubectlFailsAloneAndWorksUnderHeal(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	kubectl := newForeignClient(t, s, lab.Kubectl)
	pod := s.runningPod(t).Name
	_, err := kubernetes.NewForConfigOrDie(kubectl.config).CoreV1().Pods(s.namespace).
		Patch(t.Context(), pod, types.MergePatchType, []byte(`{"status": {"phase": "Running"}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)

	t.Run("apply", func(t *testing.T) {
		_, said := runToEnd(t, kubectl.alone(t, "apply", "-n", s.namespace, "-f", "-"), configMapList, 1)
		assert.Contains(t, said, "failed to download openapi")

		printed, said := runToEnd(t, kubectl.healed(t, "apply", "-f", "-"), configMapList, 0)
		assert.Equal(t, "configmap/listed created\n", printed)
		assert.Equal(t, []string{"listed"}, s.names(t, "configmaps"))
		assert.Contains(t, said, "kubefluent: v1alpha1.badparam.example.com")
		assert.Less(t, strings.Count(said, "kubefluent:"), 12, said)
		t.Log(said)

		_, said = runToEnd(t, kubectl.healed(t, "apply", "-f", "-"), configMapList+"bogus: 1\n", 1)
		assert.Contains(t, said, `unknown field "bogus"`, "kubectl still validates")
	})
	t.Run("explain", func(t *testing.T) {
		printed, _ := runToEnd(t, kubectl.healed(t, "explain", "deployments.spec.replicas"), "", 0)
		assert.Contains(t, printed, "replicas <integer>")
		printed, _ = runToEnd(t,
			kubectl.healed(t, "explain", "widgets", "--api-version", "badschema.example.com/v1alpha1"), "", 0)
		assert.Regexp(t, `count\s+<integer>`, printed)
		printed, _ = runToEnd(t, kubectl.healed(t, "explain", "widgets.dangling.example.com"), "", 0)
		assert.Regexp(t, `spec\s+<Object>`, printed)
	})
	t.Run("get -w", func(t *testing.T) {
		_, err := s.in("secrets").
			Create(t.Context(), object(t, `{apiVersion: v1, kind: Secret, metadata: {name: before}}`))
		require.NoError(t, err)
		next := followLines(t, kubectl.healed(t, "get", "secrets", "-w", "-o", "name"))
		assert.Equal(t, "secret/before", next())
		_, err = s.in("secrets").
			Create(t.Context(), object(t, `{apiVersion: v1, kind: Secret, metadata: {name: after}}`))
		require.NoError(t, err)
		assert.Equal(t, "secret/after", next())
	})
	t.Run("logs -f", func(t *testing.T) {
		assert.Equal(t, "follow=true", followLines(t, kubectl.healed(t, "logs", "-f", pod))())
	})
	for _, protocol := range []string{"WebSocket", "SPDY"} {
		over := func(cmd *exec.Cmd) *exec.Cmd {
			for _, name := range []string{"KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"} {
				cmd.Env = append(cmd.Env, fmt.Sprint(name, "=", protocol == "WebSocket"))
			}
			return cmd
		}
		t.Run("exec over "+protocol, func(t *testing.T) {
			printed, _ := runToEnd(t, over(kubectl.healed(t, "exec", "-i", pod, "--", "cat")), "hello", 0)
			assert.Equal(t, "hello", printed)
			_, said := runToEnd(t, over(kubectl.healed(t, "exec", pod, "--", "say", "a b&c")), "", 3)
			assert.Contains(t, said, "say|a b&c")
		})
		t.Run("port-forward over "+protocol, func(t *testing.T) {
			announced := followLines(t, over(kubectl.healed(t, "port-forward", "--address", "127.0.0.1", pod, ":80")))()
			address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(announced)
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
			require.NoError(t, err)
			defer conn.Close()
			require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
			fmt.Fprintln(conn, "ping")
			echo, err := bufio.NewReader(conn).ReadString('\n')
			require.NoError(t, err)
			assert.Equal(t, "ping\n", echo)
		})
	}
}

func TestHelmFailsAloneAndWorksUnderHeal(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	helm, chart := newForeignClient(t, s, lab.Helm), t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	require.NoError(t,
		os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: shop, version: 1.0.0}"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(chart, "templates", "list.yaml"), []byte(configMapList), 0o600))

	_, said := runToEnd(t, helm.alone(t, "install", "-n", s.namespace, "shop", chart), "", 1)
	assert.Contains(t, said, "failed to download openapi")

	printed, _ := runToEnd(t, helm.healed(t, "install", "shop", chart), "", 0)
	assert.Contains(t, printed, "STATUS: deployed")
	assert.Equal(t, []string{"listed"}, s.names(t, "configmaps"))
}

func TestTheNodeClientFailsAloneAndWorksUnderHeal(t *testing.T) {
	onlyIfExhaustive(t, "it needs Node.js, and installs from npm")
	t.Parallel()
	library, err := lab.NodeClient(t.Context())
	requireStarted(t, err)
	cluster := private(
		t,
		"1.17",
	) // the shared one has the "templates" add-on, whose valid paths this client cannot hold
	_, err = cluster.Install(t.Context(), "noid")
	require.NoError(t, err)
	node := newForeignClient(t, newSite(t, cluster), func(context.Context) (string, error) {
		return exec.LookPath("node")
	})
	const script = `new (require(process.argv[1]).Client)().loadSpec()
		.then(client => client.apis["noid.example.com"].v1alpha1.namespaces("default").widgets("one").get())
		.then(response => console.log(response.body.kind))`

	// For a moment after its registration, this release's document may still lack the add-on.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		said, err := node.alone(t, "-e", script, library).CombinedOutput()
		assert.Error(c, err)
		assert.Contains(c, string(said), "argument fn must be a function")
	}, 2*patience, tick)

	printed, _ := runToEnd(t, node.healed(t, "-e", script, library), "", 0)
	assert.Equal(t, "Widget\n", printed)
}

func TestUnderHealARequestWithoutTheTokenNeverReachesTheServer(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	counted := gateway(t, faulty(t, newest()).Config(lab.Admin),
		func(http.ResponseWriter, *http.Request) bool { reached.Add(1); return false })
	cmd := foreignClient{
		path:      "/bin/sh",
		config:    counted,
		namespace: "default",
	}.healed(t, "-c", `echo "$KUBECONFIG"; read line`)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	kubeconfig := followLines(t, cmd)()
	lent, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	statusFor := func(config *rest.Config) (status int) {
		kubernetes.NewForConfigOrDie(config).
			CoreV1().
			RESTClient().
			Get().
			Resource("namespaces").
			Do(t.Context()).
			StatusCode(&status)
		return status
	}

	assert.Equal(t, http.StatusUnauthorized, statusFor(rest.AnonymousClientConfig(lent)))
	assert.Zero(t, reached.Load())
	assert.Equal(t, http.StatusOK, statusFor(lent))
	assert.EqualValues(t, 1, reached.Load())

	_, err = io.WriteString(input, "\n")
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	assert.NoFileExists(t, kubeconfig)
}
