package apply_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/manifest"
)

func TestAnOverrideIsReadAsItIsWritten(t *testing.T) {
	for written, want := range map[string]apply.Override{
		"Job:recreate=true":                         {Kind: "Job", Option: "recreate", Value: "true"},
		"ClusterRole/system:a:keep=true":            {Kind: "ClusterRole", Name: "system:a", Option: "keep", Value: "true"},
		"A.b.io/c:ready=self.a == 'b:c' ? true : 1": {Kind: "A.b.io", Name: "c", Option: "ready", Value: "self.a == 'b:c' ? true : 1"},
	} {
		got, err := apply.ParseOverride(written)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, written, got.String())
	}
	for written, want := range map[string]string{
		"Job":              "is not KIND",
		"recreate=true":    "is not KIND",
		"Job/:keep=true":   "is not KIND",
		"Job:recreat=true": "use kubefluent/recreate",
		"Job:keep=yes":     `must be "true" or "false"`,
	} {
		_, err := apply.ParseOverride(written)
		assert.ErrorContains(t, err, want, written)
	}
}

func TestAnOverrideActsAsTheAnnotationThatAnErrorNames(t *testing.T) {
	m, secret := newModel(t), func(name, version string) string { return of("Secret", name, ", type: "+version) }
	m.apply(apply.Options{}, secret("a", "old"), secret("b", "old"))
	overrides := []apply.Override{
		{Kind: "secret", Name: "a", Option: "recreate", Value: "true"},
		{Kind: "Secret.example.com", Option: "recreate", Value: "true"},
	}
	result, err := m.try(apply.Options{Overrides: overrides}, secret("a", "new"), secret("b", "new"))
	assert.Equal(t, []string{"a recreated", "b failed"}, said(result))
	require.ErrorContains(t, err, "(--for Secret:recreate=true)")
	assert.Len(t, result.Warnings.Only(diag.OverrideUnused), 1)
}

func TestALongValueIsCutShortAfterItsCause(t *testing.T) {
	m := newModel(t)
	m.apply(apply.Options{}, of("Thing", "a", ", type: old"))
	result, _ := m.try(apply.Options{}, of("Thing", "a", ", type: {text: '"+strings.Repeat(`x": y`, 600)+"'}"))
	assert.Regexp(t, `^type: field is immutable \(the value is .{80}…\)\. To delete it`, result.Changes[0].Err)
}

func TestAKustomizationNamesTheCommandThatRendersIt(t *testing.T) {
	m := newModel(t)
	for _, content := range []string{"resources: [a.yaml]", "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}"} {
		input, err := manifest.Decode("base/kustomization.yaml", strings.NewReader(content))
		require.NoError(t, err)
		_, err = apply.Apply(t.Context(), m.client, input, apply.Options{})
		assert.ErrorContains(t, err, "Run: kubectl kustomize base | kubefluent apply -f -")
	}
}

func TestAHookThatHelmWouldNotRunNowHasAWarning(t *testing.T) {
	for hooks, want := range map[string]int{"pre-delete": 1, "test, post-delete": 1, "pre-install": 0, "pre-upgrade,pre-rollback": 0} {
		result := newModel(t).apply(apply.Options{}, of("Secret", "a", "annotations: {helm.sh/hook: '"+hooks+"'}"))
		assert.Len(t, result.Warnings.Only(diag.HookApplied), want, hooks)
	}
}
