package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/internal/testkit/model"
)

// modelFlags returns the flags that lead to the model of a cluster, and to nothing else.
func modelFlags(t *testing.T, cluster *model.Cluster) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if response, err := cluster.RoundTrip(r); err == nil {
			defer response.Body.Close()
			maps.Copy(w.Header(), response.Header)
			w.WriteHeader(response.StatusCode)
			_, _ = io.Copy(w, response.Body)
		}
	}))
	t.Cleanup(server.Close)
	empty := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	return " --kubeconfig " + empty + " --server " + server.URL + " -n default"
}

func TestASetThroughItsLife(t *testing.T) {
	flags := modelFlags(t, model.New())
	const secrets = "---\n{apiVersion: v1, kind: Secret, metadata: {name: a}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: b}}"
	for _, step := range []struct {
		line           string
		exit           int
		stdout, stderr string
	}{
		{"set list", 0, "No sets", ""},
		{"set delete shop", 1, "", "there is no such set: shop"},
		{"apply -f - --set shop --exit-code --dry-run", 3, "2 created", ""},
		{"apply -f - --set shop --exit-code", 3, "2 created", ""},
		{"apply -f - --set shop --exit-code", 0, "2 unchanged", ""},
		{"apply -f - --set other --exit-code", 1, "(--adopt)", "2 objects failed"},
		{"apply -f - --set shop --for Secret:kep=true", 2, "", "use kubefluent/keep"},
		{"apply -f - --set shop --for Secret/a:ready=self.(", 1, "it does not compile", "1 object failed"},
		{"apply -f - --set shop --for Secret/a:ready=1+1", 1, "must give true or false", "1 object failed"},
		{"apply -f - --set shop --for Secret:ready=has(self.data) --wait --timeout 100ms", 1, "kubefluent/ready is false", "timed out"},
		{"apply -f - --set shop --for Secret:ready=has(self.kind) --for Secret/b:keep=true --wait", 0, "2 configured", ""},
		{"apply -f https://127.0.0.1/a.yaml", 2, "", "curl -fsSL"},
		{"set list -A -o json", 0, `"name": "shop"`, ""},
		{"set show shop", 0, "Secret  default    b     kubefluent/keep", ""},
		{"set delete shop", 0, "1 pruned, 1 skipped", "its parent is kept"},
		{"apply -f - --set shop", 0, "1 created, 1 configured", ""},
		{"set delete shop --wait", 0, "ConfigMap default/shop pruned", ""},
		{"set show shop", 1, "", "there is no such set"},
		{"set remove shop", 2, "", "unknown command"},
	} {
		got := invoke(t.Context(), secrets, step.line+flags)
		assert.Equal(t, step.exit, got.exit, "%s: %v", step.line, got)
		assert.Contains(t, got.stdout, step.stdout, step.line)
		assert.Contains(t, got.stderr, step.stderr, step.line)
	}
}

func TestKubectlsFlagsReachTheServer(t *testing.T) {
	cluster := model.New()
	var seen http.Header
	cluster.Intercept = func(r *http.Request) error { seen = r.Header; return nil }
	got := invoke(t.Context(), "", "set list --as jo --as-group a --as-group b"+modelFlags(t, cluster))
	require.Zero(t, got.exit, got)
	assert.Equal(t, "jo", seen.Get("Impersonate-User"))
	assert.Equal(t, []string{"a", "b"}, seen.Values("Impersonate-Group"))
}

func TestSeveralMissingBundlesAreOneNote(t *testing.T) {
	var input strings.Builder
	for i := range 5 {
		fmt.Fprintf(
			&input,
			"---\n"+`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a%[1]ds.a.io},
			spec: {group: a.io, names: {kind: A%[1]d}, conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: s, namespace: a}}}}}}`+"\n",
			i,
		)
	}
	got := invoke(t.Context(), input.String(), "apply -f -"+modelFlags(t, model.New()))
	assert.Regexp(t, "^note: 5 backends have no caBundle[^\n]*\n$", got.stderr)
}

func TestALogGetsProgressOnlyWhenTheWorkIsLong(t *testing.T) {
	var log bytes.Buffer
	var options apply.Options
	report := (&app{stderr: &log}).follow(&options, 3)
	created := apply.Change{Kind: "Secret", Name: "a", Action: apply.Created}
	options.OnChange(created)
	report.shownAt = time.Now().Add(-logPatience)
	options.OnChange(created)
	options.OnChange(created)
	assert.Equal(t, "[2/3] Secret a created\n", log.String())
}
