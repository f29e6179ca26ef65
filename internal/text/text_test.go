package text

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNearestIsTheNearestOrNothing(t *testing.T) {
	candidates := []string{"replicaSets", "replicas", "selector", "ip", "id"}
	for name, want := range map[string]string{"replica": "replicas", "Replicas": "replicas", "selecotr": "selector", "ix": "id", "template": ""} {
		assert.Equal(t, want, Nearest(name, slices.Values(candidates)), name)
	}
}

func TestClipKeepsWholeCharacters(t *testing.T) {
	assert.Equal(t, "a…", Clip("aéb", 2))
	assert.Equal(t, "aéb", Clip("aéb", 4))
}
