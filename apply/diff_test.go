package apply

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestADiffHasNoSecretAndIsSafeForATerminal(t *testing.T) {
	for _, manifest := range []string{
		`{apiVersion: v1, kind: Secret, data: {a: aHVudGVyMg==}, metadata: {annotations: {plain: is hunter2, encoded: aHVudGVyMg==}, labels: {a: hunter2}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {annotations: {kapp.k14s.io/original: '{"stringData":{"old":"hunter2"}}'}}}`,
		`{apiVersion: v1, kind: Secret, stringData: hunter2}`,
		`{apiVersion: example.com/v1, kind: Template, objects: [{apiVersion: v1, kind: Secret, stringData: {a: hunter2}}]}`,
		`{apiVersion: example.com/v1, kind: Template, metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}}`,
		`{apiVersion: v1, kind: ConfigMap, data: {a: "\e[2J\u202e\x7f"}}`,
	} {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(manifest), object))
		before := object.DeepCopy()
		for _, diff := range []string{diffOf(Change{}, nil, object, false), diffOf(Change{}, object, nil, false)} {
			assert.Contains(t, diff, "kind: "+object.GetKind())
			assert.NotRegexp(t, "hunter2|aHVudGVy|[\x1b\u202e\x7f]", diff)
		}
		assert.Equal(t, before, object)
	}
}

func TestADiffMarksOnlyTheLinesThatChange(t *testing.T) {
	withData := func(keys ...string) *unstructured.Unstructured {
		data := map[string]any{}
		for _, key := range keys {
			data[key] = strconv.Itoa(int(key[0]))
		}
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "data": data, "kind": "ConfigMap"}}
	}
	for _, kept := range [][]string{{"a"}, {"b"}, {"c"}, {"a", "b"}, {"a", "c"}, {"b", "c"}} {
		diff := diffOf(Change{}, withData("a", "b", "c"), withData(kept...), false)
		assert.Equal(t, 3-len(kept), strings.Count(diff, "\n- "), diff)
		assert.NotContains(t, diff, "\n+ ")
	}
}
