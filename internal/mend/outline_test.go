package mend

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/rope"
)

func TestTheSeamsOfAServersDocumentAreGuessedRight(t *testing.T) {
	filler := strings.Repeat("x", 1000)
	var paths, definitions []string
	for i := range minPart / len(filler) {
		paths = append(paths, fmt.Sprintf(`"/apis/g/v1/k%d":{"get":{"description":%q,"responses":{}},"put":{}}`, i, filler))
		definitions = append(definitions, fmt.Sprintf(`"K%d":{"properties":{"a":{"description":%q,"x-kubernetes-validations":[{"rule":"true"}]},"b":{}},`+
			`"x-kubernetes-group-version-kind":[{"group":"g","kind":"K","version":"v1"}]}`, i, filler))
	}
	for member, document := range map[string]string{
		"paths":       `{"swagger":"2.0","paths":{` + strings.Join(append(paths, paths...), ",") + `},"definitions":{}}`,
		"definitions": `{"swagger":"2.0","paths":{},"definitions":{` + strings.Join(append(definitions, definitions...), ",") + `}}`,
	} {
		seams := guessSeams([]byte(document))
		require.Len(t, seams, 1)
		assert.Equal(t, member, seams[0].Member)
		assert.NotNil(t, jsontree.ScanParts([]byte(document), outlineDepth, seams))
	}
	assert.Empty(t, guessSeams([]byte(`{"openapi":"3.0.0","components":{"schemas":{`+strings.Join(append(definitions, definitions...), ",")+`}}}`)))
}

func TestATextInPiecesReadsAsAWholeOneDoes(t *testing.T) {
	const document = `{"info":{"x-ok":{"description":"OK"}},"paths":{"/a":{"get":{"responses":{"200":{"$ref":"#/info/x-ok"},"201":{"$ref":"#/paths/~1b"}}}}},` +
		`"definitions":{"A":{"items":{"$ref":"#/x-b"},"x-kubernetes-group-version-kind":[{"kind":"A","version":"v1"}]},"C":{"$ref":"#/nowhere/C"}},"x-b":{}} more`
	read := func(text rope.Rope) (string, []Kind, diag.Warnings) {
		input := Input{Text: text}
		input.ScanAhead(strings.NewReader(document))
		source, _, warnings, err := Read(input)
		require.NoError(t, err)
		repaired, all := source.Export()
		return string(repaired), source.KindsOf(source.SchemaNamed("A")), append(warnings, all...)
	}
	wantText, wantKinds, wantWarnings := read(rope.Rope{[]byte(document)})
	require.Len(t, wantKinds, 1)
	require.Len(t, wantWarnings.Only(diag.DanglingReference), 3)
	for at := range len(document) {
		text, kinds, warnings := read(rope.Rope{[]byte(document[:at]), []byte(document[at:])})
		require.Equal(t, wantText, text, at)
		require.Equal(t, wantKinds, kinds, at)
		require.Equal(t, wantWarnings, warnings, at)
	}
}
