package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

type outcome struct {
	exit           int
	stdout, stderr string
}

func invoke(ctx context.Context, stdin, line string) outcome {
	var stdout, stderr bytes.Buffer
	args := strings.Fields(line)
	for i, arg := range args {
		args[i] = strings.ReplaceAll(arg, "@", testkit.Path("")+"/")
	}
	exit := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{exit, stdout.String(), stderr.String()}
}

// kubeconfig has two contexts, of which the current one leads to no cluster.
func kubeconfig(t *testing.T, server *fluenttest.Server) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t,
		os.WriteFile(path, fmt.Appendf(nil, `{current-context: none, clusters: [{name: c, cluster: {server: %q}}],
		contexts: [{name: none, context: {cluster: absent}}, {name: lab, context: {cluster: c, namespace: home}}]}`, server.Config().Host), 0o600))
	return path
}

func TestExitCodesAndMessages(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, tc := range []struct {
		line           string
		exit           int
		stdout, stderr string
	}{
		{"load --demo", 0, "v1alpha1.noid.example.com\n  repaired", "recording"},
		{"load --demo --strict", 1, "dangling-reference", "--strict refuses"},
		{"load --demo --on-demand -o yaml", 0, "source: discovery", ""},
		{"load --snapshot @snapshot-format-1 --strict", 0, "No warnings", ""},
		{"load --spec @documents/cut.json", 0, "at offset", ""},
		{"load --spec @valid/v2.json --limit bytes=10", 2, "", "past the Bytes limit of 10"},
		{"load --spec @manifests/custom.yaml", 2, "", "was read, but the parse failed"},
		{"load --snapshot @valid", 2, "", "not a snapshot"},
		{"load", 2, "", "try --demo"},
		{"load --demo --spec x", 2, "", "choose one source"},
		{"load --demo -o xml", 2, "", "--output must be"},
		{"load --demo extra", 2, "", "usage is"},
		{"lod", 2, "", "Did you mean this?"},
		{"tree --demo /apis/noid.example.com", 0, "POST  /apis/noid.example.com/v1alpha1/watch", ""},
		{"tree --spec @documents/cut.yaml", 0, "GET  /a", "line 6: invalid YAML"},
		{"tree --demo /apis/aps", 1, "", `did you mean "apps"`},
		{"resolve --demo all", 0, "statefulsets", ""},
		{"resolve --demo ingresses.v1beta1.extensions", 1, "", "removed in Kubernetes 1.22"},
		{"get --demo widgets.noid.example.com/one", 0, "default    one", ""},
		{"get --demo /readyz", 1, "", `"/readyz" is a path`},
		{"get --demo pods", 1, "", "this is a recording"},
		{"explain --demo deploy.spec", 0, "LabelSelector, required", ""},
		{"validate --demo -f @manifests/builtin.yaml @manifests/custom.yaml", 0, "18 valid", ""},
		{"doctor --target 1.25 --live=false -f @manifests", 0, "for Kubernetes 1.25", ""},
		{"doctor --demo --target 1.34", 2, "", "not a later release"},
		{"doctor --live", 2, "", "--live needs -f"},
		{"validate --demo -f @valid", 1, "v2.json:1: invalid\n  line 1: apiVersion: required", "found 2 invalid documents"},
		{"validate --demo -f @absent", 2, "", "no such file"},
		{"validate --spec @valid/v2.json --strict -f @manifests/builtin.yaml", 1, "16 unchecked", "--strict"},
		{"apply --demo --prune -f -", 2, "", "--prune needs --set"},
		{"apply --demo --prune --set s -f -", 1, "", "--allow-empty"},
		{"apply --demo --dry-run=client -f -", 2, "", "kubefluent validate"},
		{"doctor -f @manifests", 0, "Nothing is wrong", ""},
		{"doctor --demo --ignore check-incomplete", 1, "5 findings ignored", "found"},
		{"doctor --demo --ignore typo", 2, "", "cannot ignore"},
		{"doctor --demo", 1, "5 not checked", "found"},
		{"repair --spec @documents/references.json --to v3", 0, `"openapi": "3.0.3"`, "reference-loop"},
		{"repair --demo dangling.example.com/v1alpha1", 0, `"spec": {}`, "dangling-reference"},
		{"--version", 0, "kubefluent version", ""},
		{"completion bash", 0, "__start_kubefluent", ""},
		{"__complete get --demo dep", 0, "deployments.apps", ""},
	} {
		got := invoke(t.Context(), "", tc.line)
		assert.Equal(t, tc.exit, got.exit, "%s: %s", tc.line, got.stderr)
		assert.Contains(t, got.stdout, tc.stdout, tc.line)
		assert.Contains(t, got.stderr, tc.stderr, tc.line)
		assert.NotContains(t, got.stdout, "\x1b", "colour is for a terminal")
	}
}

func TestJSONHasThePromisedKeys(t *testing.T) {
	const bad = "{apiVersion: v1, kind: Typo, metadata: {name: a}}"
	for line, want := range map[string]string{
		"load --snapshot @snapshot-format-1":    "source serverVersion warnings",
		"load --demo":                           "warnings.code warnings.action warnings.subject warnings.source warnings.pointer warnings.apiService warnings.message warnings.remedy",
		"tree --demo":                           "operations.method operations.path operations.id",
		"tree --spec @documents/commented.json": "operations",
		"resolve --demo po":                     "group version kind resource namespaced verbs",
		"get --demo ns":                         "items.metadata",
		"explain --demo po.spec.hostname":       "type",
		"validate --demo -f -":                  "results.file results.line results.apiVersion results.kind results.name results.status results.problems.field results.problems.line results.problems.message",
		"validate --demo -f @manifests":         "results.problems",
		"apply --demo -f -":                     "warnings changes.apiVersion changes.kind changes.namespace changes.name changes.action changes.error",
		"doctor -f -":                           "findings examined.category examined.count",
	} {
		var result any
		require.NoError(t, json.Unmarshal([]byte(invoke(t.Context(), bad, line+" -o json").stdout), &result), line)
		for path := range strings.FieldsSeq(want) {
			value := result
			for key := range strings.SplitSeq(path, ".") {
				if list, ok := value.([]any); ok {
					value = list[0]
				}
				value = value.(map[string]any)[key]
			}
			assert.NotNil(t, value, "%s: %s", line, path)
		}
	}
}

func TestKubeconfigRulesAndNoSpecWhereNoneIsNeeded(t *testing.T) {
	server := small.Serve(t)
	t.Setenv("KUBECONFIG", kubeconfig(t, server))
	server.Inject("/api/v1/*", small.Body(`{"items":[]}`))
	for flags, want := range map[string]string{"": "/namespaces/home/pods", "-n away": "/namespaces/away/pods", "-A -l a=b": "/v1/pods?labelSelector=a%3Db"} {
		got := invoke(t.Context(), "", "get po --context lab "+flags)
		require.Zero(t, got.exit, got.stderr)
		requests := fmt.Sprint(server.Requests())
		assert.Contains(t, requests, want)
		assert.NotContains(t, requests, "openapi")
	}
	assert.Zero(t, invoke(t.Context(), "", "resolve po --context lab").exit)
	assert.NotContains(t, fmt.Sprint(server.Requests()), "openapi")
	assert.Equal(t, 2, invoke(t.Context(), "", "load --context typo").exit)

	dir := filepath.Join(t.TempDir(), "api")
	assert.Zero(t, invoke(t.Context(), "", "snapshot --context lab "+dir).exit)
	assert.Zero(t, invoke(t.Context(), "", "resolve wheels --snapshot "+dir).exit)
}

func TestAServersTextCannotControlTheTerminal(t *testing.T) {
	const hostile = `\u001b[2J\u009b\u202e`
	server := small.Serve(t)
	t.Setenv("KUBECONFIG", kubeconfig(t, server))
	server.Inject("/*", small.Replace(`Wheel`, hostile))
	server.Inject("/version", small.Replace("v1.30.0", hostile))
	server.Inject("/openapi/*", small.Replace(`"type":"integer"`, `"type":"`+hostile+`","description":"`+hostile+`"`))
	server.Inject("/api/v1/nodes", small.Body(`{"items":[{"metadata":{"name":"`+hostile+`"}}]}`))
	server.Inject("/api/v1/nodes/*", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"kind":"Status","message":"`+hostile+`"}`, http.StatusForbidden)
	}))
	for _, line := range []string{"load", "tree", "resolve wheels", "get nodes", "get nodes a", "explain wheels", "explain wheels.size", "repair", "doctor"} {
		for _, format := range outputFormats {
			got := invoke(t.Context(), "", line+" --context lab -o "+format)
			assert.Regexp(t, `(?i)u001b|\\e`, got.stdout+got.stderr, "%s -o %s", line, format)
			assert.False(t, strings.ContainsAny(got.stdout+got.stderr, "\x1b\u009b\u202e"), "%s -o %s", line, format)
		}
	}
}

func TestAnInterruptEndsALoadCleanly(t *testing.T) {
	server := small.Serve(t)
	ctx, interrupt := context.WithCancel(t.Context())
	server.Inject("/openapi/v2", func(next http.Handler) http.Handler { interrupt(); return fluenttest.Hang()(next) })
	got := invoke(ctx, "", "load --context lab --kubeconfig "+kubeconfig(t, server))
	assert.Equal(t, outcome{exitInterrupted, "", "kubefluent: interrupted\n"}, got)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range new(app).rootCommand().Commands() {
		assert.Contains(t, cmd.Example, "kubefluent "+cmd.Name())
	}
}
