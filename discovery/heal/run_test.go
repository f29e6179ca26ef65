//go:build unix

package heal_test

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

// running is a shell under Run, which waits for its input to end.
type running struct {
	kubeconfig string
	config     *rest.Config // as that file has it
	input      io.Closer
	ended      <-chan error
}

func start(ctx context.Context, t *testing.T, config *rest.Config, options heal.RunOptions) running {
	t.Helper()
	cmd := exec.Command("sh", "-c", `echo "$KUBECONFIG"; exec cat`) //nolint:noctx // Run's own context is under test
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- heal.Run(ctx, config, cmd, options); close(ended) }()
	t.Cleanup(func() { _ = input.Close(); <-ended })

	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	r := running{kubeconfig: strings.TrimSpace(line), input: input, ended: ended}
	r.config, err = clientcmd.BuildConfigFromFlags("", r.kubeconfig)
	require.NoError(t, err)
	return r
}

func TestTheCommandGetsAPrivateKubeconfigThatIsGoneAtTheEnd(t *testing.T) {
	config := &rest.Config{Host: publish(t, danglingV2).URL, BearerToken: testkit.Token}
	r := start(t.Context(), t, config, heal.RunOptions{ContextName: "staging", Namespace: "shop"})
	written, err := clientcmd.LoadFromFile(r.kubeconfig)
	require.NoError(t, err)
	assert.Equal(t, "staging", written.CurrentContext)
	assert.Equal(t, "shop", written.Contexts["staging"].Namespace)
	assert.NotContains(t, string(testkit.Read(t, r.kubeconfig)), testkit.Token)
	assert.Regexp(t, `^https://127\.0\.0\.1:\d+$`, r.config.Host)
	for _, path := range []string{r.kubeconfig, filepath.Dir(r.kubeconfig)} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077)
	}
	assert.Equal(t, []string{"Box", "Lid"}, modelNames(t, r.config))
	assert.Nil(t, config.WrapTransport, "the caller's configuration is unchanged")

	concurrent := start(t.Context(), t, config, heal.RunOptions{})
	assert.NotEqual(t, r.config.Host, concurrent.config.Host)
	assert.NotEqual(t, r.config.BearerToken, concurrent.config.BearerToken)
	assert.NotEqual(t, r.config.CAData, concurrent.config.CAData)

	require.NoError(t, r.input.Close())
	require.NoError(t, <-r.ended)
	assert.NoDirExists(t, filepath.Dir(r.kubeconfig))
	_, err = send(t, r.config, "/version")
	require.Error(t, err)

	// Some other program may hold a port for a moment, so not every run gets the same.
	hosts := map[string]bool{}
	for range 5 {
		next := start(t.Context(), t, config, heal.RunOptions{})
		hosts[next.config.Host] = true
		require.NoError(t, next.input.Close())
		require.NoError(t, <-next.ended)
	}
	assert.Less(t, len(hosts), 5, "a client's cache on disk is kept by address")
}

func TestOnlyARequestWithTheTokenReachesTheServer(t *testing.T) {
	seen := make(chan string, 16)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.RequestURI + " " + r.Header.Get("Authorization")
	}))
	defer server.Close()
	r := start(t.Context(), t, &rest.Config{Host: server.URL + "/c/one", BearerToken: testkit.Token}, heal.RunOptions{})

	anonymous, token := rest.AnonymousClientConfig(r.config), r.config.BearerToken
	for _, authorization := range []string{"", "Bearer ", "Bearer wrong", "Bearer " + token + "x", "Basic " + token, "Bearer " + testkit.Token} {
		assert.Equal(t, 401, ask(t, anonymous, "/version", "Authorization", authorization).status, authorization)
	}
	plain := &rest.Config{Host: strings.Replace(r.config.Host, "https", "http", 1), BearerToken: token}
	assert.Equal(t, 400, ask(t, plain, "/version").status, "without TLS")
	assert.Equal(t, 400, ask(t, r.config, "/../two/version").status)
	assert.Equal(t, 400, ask(t, r.config, "/%2e%2e/two/version").status)
	require.Empty(t, seen)

	assert.Equal(t, 200, ask(t, anonymous, "/version?a=b", "Authorization", "bearer "+token).status)
	assert.Equal(t, "/c/one/version?a=b Bearer "+testkit.Token, <-seen)
}

func TestTheCommandHearsWhyADocumentIsUnusable(t *testing.T) {
	r := start(t.Context(), t, &rest.Config{Host: publish(t, "<html>").URL}, heal.RunOptions{})
	got := ask(t, r.config, "/openapi/v2")
	assert.Equal(t, 502, got.status)
	assert.Contains(t, got.body, "no usable response from the API server: fetched, but the parse failed")
}

func TestTheCommandEndsByASignalOrWithTheContext(t *testing.T) {
	config, signals := small.Serve(t).Config(), make(chan os.Signal, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for want, end := range map[syscall.Signal]func(){syscall.SIGTERM: func() { signals <- syscall.SIGTERM }, syscall.SIGKILL: cancel} {
		runCtx := t.Context()
		if want == syscall.SIGKILL {
			runCtx = ctx
		}
		r := start(runCtx, t, config, heal.RunOptions{Signals: signals})
		end()
		var exit *exec.ExitError
		require.ErrorAs(t, <-r.ended, &exit)
		assert.Equal(t, want, exit.Sys().(syscall.WaitStatus).Signal())
		assert.NoFileExists(t, r.kubeconfig)
	}
}

func TestACommandThatCannotStartLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	err := heal.Run(t.Context(), small.Serve(t).Config(), exec.CommandContext(t.Context(), "no-such-program"),
		heal.RunOptions{})
	require.ErrorIs(t, err, exec.ErrNotFound)
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestTheCommandsEnvironmentIsKeptAndSkipsAnHTTPProxy(t *testing.T) {
	for want, env := range map[string][]string{
		"b;;":                        {"A=b"},
		";127.0.0.1;127.0.0.1":       {"HTTPS_PROXY=http://127.0.0.1:1"},
		";.a,127.0.0.1;.a,127.0.0.1": {"https_proxy=http://127.0.0.1:1", "no_proxy=.a"},
		";*;":                        {"HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=*"},
	} {
		var out strings.Builder
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `printf %s "$A;$NO_PROXY;$no_proxy"`)
		cmd.Env, cmd.Stdout = env, &out
		require.NoError(t, heal.Run(t.Context(), small.Serve(t).Config(), cmd, heal.RunOptions{}))
		assert.Equal(t, want, out.String())
	}
}

func TestAWriteSurvivesAServerThatSendsGoAway(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rand.IntN(20) == 0 {
			w.Header().Set("Connection", "close") // which is how an API server sends GOAWAY
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	authority, err := cert.EncodeCertificates(server.Certificate())
	require.NoError(t, err)
	config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
	r := start(t.Context(), t, config, heal.RunOptions{})
	client, err := rest.HTTPClientFor(r.config)
	require.NoError(t, err)
	var writers sync.WaitGroup
	for range 12 {
		writers.Go(func() {
			for range 15 {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.config.Host,
					strings.NewReader("a"))
				if response, err := client.Do(request); assert.NoError(t, err) {
					echoed, _ := io.ReadAll(response.Body)
					assert.NoError(t, response.Body.Close())
					assert.Equal(t, "a", string(echoed))
				}
			}
		})
	}
	writers.Wait()
}

func TestTheProxyPassesARedirectBack(t *testing.T) {
	server := httptest.NewServer(testkit.NetworkFaults(t)["redirect"])
	defer server.Close()
	r := start(t.Context(), t, &rest.Config{Host: server.URL, BearerToken: testkit.Token}, heal.RunOptions{})
	proxy, err := rest.TransportFor(r.config) // unlike a client, a transport follows no redirect itself
	require.NoError(t, err)
	for _, path := range []string{"/version", "/openapi/v2", "/openapi/v3/apis/car.example.com/v1"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.config.Host+path, nil)
		require.NoError(t, err)
		response, err := proxy.RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, http.StatusTemporaryRedirect, response.StatusCode, path)
	}
}
