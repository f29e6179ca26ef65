package wire_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kubefluent/kubefluent/discovery/heal/internal/wire"
	"github.com/kubefluent/kubefluent/internal/gnostic"
)

// Package heal holds the rules for schemas against client-go itself.
const valid = `{"swagger": "2.0", "info": {"title": "t", "version": "1"}, "paths": {"/boxes/{name}": {
	"get": {"operationId": "readBox", "responses": {"200": {"description": "OK"}}},
	"patch": {"operationId": "patchBox", "responses": {"200": {"description": "OK"}}}}},
	"definitions": {"Box": {"type": "array", "maxItems": 3, "minimum": 0.5, "items": {"$ref": "#/definitions/Box"}}}}`

func encode(t *testing.T, document string) []byte {
	t.Helper()
	message, err := gnostic.V2([]byte(document))
	require.NoError(t, err)
	data, err := proto.Marshal(message)
	require.NoError(t, err)
	return data
}

func TestFaultsThatAServerEncodesAreFound(t *testing.T) {
	require.True(t, wire.IsValidV2(encode(t, valid)))
	for old, replacement := range map[string]string{
		`"operationId": "patchBox", `:   ``,
		`patchBox`:                      `readBox`,
		`{name}`:                        `{name`,
		`/Box"`:                         `/Gone"`,
		`{"$ref": "#/definitions/Box"}`: strings.Repeat(`{"items": `, 200) + `{}` + strings.Repeat(`}`, 200),
	} {
		assert.False(t, wire.IsValidV2(encode(t, strings.Replace(valid, old, replacement, 1))), old)
	}
}

func TestWhatIsNoWholeDocumentIsNotValid(t *testing.T) {
	for _, other := range []string{"", valid, "<html>Sign in</html>"} {
		assert.False(t, wire.IsValidV2([]byte(other)), other)
	}
	data, accepted := encode(t, valid), 0
	for end := range data {
		if wire.IsValidV2(data[:end]) {
			accepted++
		}
	}
	assert.Equal(t, 1, accepted, "only a cut just before the definitions leaves a document")
}
