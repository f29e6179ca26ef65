package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGenerate(t *testing.T) {
	crds, err := filepath.Abs("../../examples/generated/crds")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "absent")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, step := range []struct {
		line string
		exit int
		says string
	}{
		{"-f CRDS --check", 1, "to write  tree.go"},
		{"-f CRDS", 0, "8 written, 0 removed"},
		{"-f CRDS --check", 0, "up to date"},
		{"-f CRDS shop.example.com", 0, "up to date"}, // a folder has that name too by now
		{"-f CRDS CRDS/shop.yaml CRDS shop.example.com/v1", 0, "up to date"},
		{"-f CRDS shop", 1, `did you mean "shop.example.com"?`},
		{"-f CRDS absent.yaml", 2, "no such file"},
		{"-f -", 2, "no CustomResourceDefinition"},
		{"-f CRDS --demo", 2, "choose one source"},
		{"-f CRDS --package ./kube", 2, "--package: "},
		{"-f CRDS --out=", 2, "--out DIR"},
		{"", 2, "no cluster is configured"},
		{"--demo dangling.example.com --strict", 1, "--strict refuses 1 warning"},
		{"-f CRDS --check", 0, "up to date"},
		{"--demo apps --check", 1, "to remove  shop.example.com_tree.go"},
		{"--demo apps dangling.example.com", 0, "dangling-reference"},
	} {
		got := invoke(t.Context(), "",
			"generate --out . --package example.com/kube "+strings.ReplaceAll(step.line, "CRDS", crds))
		assert.Equal(t, step.exit, got.exit, "%s: %s", step.line, got.stderr)
		assert.Contains(t, got.stdout+got.stderr, step.says, step.line)
	}

	stdin, err := os.ReadFile(crds + "/shop.yaml")
	require.NoError(t, err)
	var result map[string][]string
	require.NoError(t, json.Unmarshal(
		[]byte(
			invoke(t.Context(), string(stdin), "generate -f - --out kube --package example.com/kube -o json").stdout,
		),
		&result,
	))
	assert.Equal(t,
		map[string][]string{"files": result["written"], "written": result["files"], "removed": {}, "warnings": {}},
		result)
	for _, name := range result["files"] {
		assert.FileExists(t, filepath.Join("kube", name))
	}
}

func TestTreeTakesShortNamesAndUnlistedPaths(t *testing.T) {
	assert.Contains(t, invoke(t.Context(), "", "tree --demo /apis/apps/v1/ns/a/deploy/b/scale").stdout,
		"/deployments/{name}/scale")
	assert.Contains(t, invoke(t.Context(), "", "tree --demo --on-demand readyz").stdout, "GET  /readyz ")
}
