package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
)

// TestASetWithMarksAlwaysOpens restores a set that the second release stored, with its managedFields.
// The run's field manager differs from the recorded one, so only the marks can prove who is a member.
func TestASetWithMarksAlwaysOpens(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.namespace = "recorded"
	recorded, err := manifest.Read(testkit.Path("sets/c815d8c.yaml"))
	require.NoError(t, err)
	for _, document := range recorded {
		document.Object.SetUID("")
		document.Object.SetResourceVersion("")
		require.NoError(t, s.cluster.CreateObject(t.Context(), document.Object))
	}
	s.copyOf(t, "stays", s.namespace, "copy")

	stays := kindNamed("ConfigMap", "stays", `data: {a: "1", b: "2"}`)
	earlier := apply.Options{Set: "set", FieldManager: "an-earlier-name"}
	assert.Equal(t, []string{"unchanged"}, actions(s.apply(t, earlier, stays)))
	assert.Equal(t, "2", s.parent(t).GetAnnotations()["kubefluent/revision"], "the parent is not written")

	result := s.apply(t, pruning, stays)
	assert.ElementsMatch(t, []string{"Secret/leaves", "ClusterRole/recorded"}, outcomes(result, apply.Pruned))
	assert.ElementsMatch(t, []string{"Secret/kept", "ConfigMap/copy", "Namespace/recorded", "Namespace/recorded-too"},
		outcomes(result, apply.Skipped))
	assert.Equal(t, "ConfigMap,Namespace,Secret", s.recordedKinds(t))
	assert.Equal(t, "4", s.parent(t).GetAnnotations()["kubefluent/revision"], "the count goes on")
}
