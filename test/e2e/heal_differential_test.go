package e2e

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/kubefluent/kubefluent/test/lab"
)

// everydayCommands are run in order. GROUP stands for the add-on's group, and DIR for a folder of manifests.
var everydayCommands = []string{
	"kubectl apply -f DIR/chart/templates/list.yaml",
	"kubectl apply -f DIR/web.yaml",
	"kubectl apply -f DIR/web-changed.yaml",
	"kubectl apply --server-side --force-conflicts -f DIR/web.yaml",
	"kubectl scale deployment web --replicas 3",
	"kubectl delete configmap listed",
	"kubectl get deployments -o name",
	"kubectl explain deployments.spec.replicas",
	"kubectl explain widgets --api-version GROUP/v1alpha1",
	"kubectl explain widgets.spec --api-version GROUP/v1alpha1",
	"kubectl explain widgets --recursive --api-version GROUP/v1alpha1",
	"kubectl get widgets.GROUP one -n default -o name",
	"helm install shop DIR/chart",
	"helm upgrade shop DIR/chart --set value=2",
}

func writeManifests(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "chart", "templates"), 0o700))
	for name, content := range map[string]string{
		"web.yaml":                  "---\n" + strings.ReplaceAll(deployment, "\t", " "),
		"web-changed.yaml":          "---\n" + strings.NewReplacer("\t", " ", "image: web", "image: new").Replace(deployment),
		"chart/Chart.yaml":          "{apiVersion: v2, name: shop, version: 1.0.0}",
		"chart/templates/list.yaml": configMapList,
		"chart/templates/own.yaml":  "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: own}\ndata: {a: 'v{{ .Values.value }}'}",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

// succeeds runs a command. One that waits for a hanging add-on has failed.
func succeeds(t *testing.T, cmd *exec.Cmd, limit time.Duration) (said string, ok bool) {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	require.NoError(t, cmd.Start())
	defer time.AfterFunc(limit, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	return output.String(), err == nil
}

// storedContent returns what the commands have written in a namespace, without the metadata that differs by nature.
func storedContent(t *testing.T, s site) map[string]any {
	t.Helper()
	stored := map[string]any{}
	for resource, field := range map[string]string{"configmaps": "data", "deployments": "spec"} {
		for _, object := range collect(t, s.in(resource).List(t.Context())) {
			stored[resource+"/"+object.GetName()] = object.Object[field]
		}
	}
	return stored
}

// assertHealIsInvisible runs each command in two namespaces: alone in one, and under heal in the other.
func assertHealIsInvisible(t *testing.T, cluster *lab.Cluster, config *rest.Config, group string) {
	t.Helper()
	plain, healed, dir := newSite(t, cluster), newSite(t, cluster), writeManifests(t)
	clients := map[string][2]foreignClient{
		"kubectl": {newForeignClient(t, plain, lab.Kubectl), newForeignClient(t, healed, lab.Kubectl)},
		"helm":    {newForeignClient(t, plain, lab.Helm), newForeignClient(t, healed, lab.Helm)},
	}
	compared := 0
	for _, line := range everydayCommands {
		words := strings.Fields(strings.NewReplacer("GROUP", group, "DIR", dir).Replace(line))
		without, with := clients[words[0]][0], clients[words[0]][1]
		without.config, with.config = config, config
		args := slices.Concat([]string{"-n", plain.namespace}, words[1:])
		if said, ok := succeeds(t, without.alone(t, args...), 10*time.Second); !ok {
			t.Logf("%s fails without heal: %.150s", line, said)
			continue // it is not run under heal either, so that both namespaces go through the same changes
		}
		said, ok := succeeds(t, with.healed(t, words[1:]...), 2*patience)
		assert.True(t, ok, "%s works only without heal: %s", line, said)
		compared++
	}
	assert.Equal(t, storedContent(t, plain), storedContent(t, healed))
	assert.Greater(t, compared, 4)
	t.Logf("%d of %d commands work without heal", compared, len(everydayCommands))
}

func TestWhateverWorksWithoutHealWorksWithIt(t *testing.T) {
	onlyIfExhaustive(t, "it runs some 400 commands")
	t.Parallel()
	for _, addOn := range lab.AddOns {
		t.Run(addOn, func(t *testing.T) {
			cluster := private(t, newest()) // an add-on's fault would hide that of the next
			_, err := cluster.Install(t.Context(), addOn)
			require.NoError(t, err)
			assertHealIsInvisible(t, cluster, cluster.Config(lab.Admin), addOn+".example.com")
		})
	}
	t.Run("GOAWAY", func(t *testing.T) {
		cluster := private(t, newest())
		assertHealIsInvisible(t, cluster, sendingGoAway(t, cluster.Config(lab.Admin)), "none.example.com")
	})
}

// sendingGoAway stands before a cluster, and closes HTTP/2 connections as the server's --goaway-chance does.
// That flag allows no more than 2%, which few commands would meet.
func sendingGoAway(t *testing.T, config *rest.Config) *rest.Config {
	t.Helper()
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rand.IntN(4) == 0 {
			w.Header().Set("Connection", "close")
		}
		r.Header.Del("Authorization") // so that the proxy adds the cluster's own
		proxy.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	authority, err := cert.EncodeCertificates(server.Certificate())
	require.NoError(t, err)
	return &rest.Config{
		Host:            server.URL,
		BearerToken:     "unused",
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
	}
}
