package apply

import (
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
