package jsontree_test

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

func levelsByLength(name []byte) int { return len(name) % 4 }

// FuzzScan holds the scan against jsontext: the same verdict, the same end, and the same value.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		``, ` `, `{}`, `[ ]`, `{"a":[1,-0.5e+3,true,false,null],"bb":{"c":{"d":"\u00e9\n\\"}} , "":[{}]} x`, `"a long string with \"quotes\" in it"`,
		`{"a":1,}`, `[1,]`, `{"a" 1}`, `{1:1}`, `[01]`, `[1.]`, `[1e]`, `-`, `[tru]`, `"\x"`, `"\u12g4"`, "\"a control \x01 in a string\"", `[1}`, `{"a":"\ud800`, "\"\xff\"",
	} {
		f.Add([]byte(seed))
	}
	f.Add(testkit.Read(f, testkit.Path("valid/v3.json")))
	f.Fuzz(func(t *testing.T, data []byte) {
		tolerant := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
		decoder := jsontext.NewDecoder(bytes.NewBuffer(data), tolerant...)
		want, wantErr := decoder.ReadValue()
		root, end, err := jsontree.Scan(data, levelsByLength)
		whole := new(jsontree.Parser).Parse(data)
		require.Equal(t, wantErr != nil, end < 0)
		if wantErr != nil {
			require.Error(t, err)
			require.Equal(t, jsontree.Dropped, whole.Kind)
			require.True(t, root.Kind == jsontree.Dropped || jsontext.Value(root.Append(nil)).IsValid(tolerant...),
				"what was complete is JSON")
			return
		}
		require.NoError(t, err)
		require.EqualValues(t, decoder.InputOffset(), end)
		require.Equal(t, string(want), string(root.Raw))
		want = want.Clone()
		require.NoError(t, want.Format(tolerant...))
		for _, n := range []jsontree.Node{root, whole} {
			got := jsontext.Value(n.Append(nil))
			require.NoError(t, got.Format(tolerant...))
			require.Equal(t, string(want), string(got))
		}
	})
}

func TestNestingHasTheLimitOfOtherParsers(t *testing.T) {
	for depth, want := range map[int]error{jsontree.MaxDepth: nil, jsontree.MaxDepth + 1: jsontree.ErrTooDeep} {
		data := []byte(strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth))
		for _, levels := range []int{0, jsontree.All} {
			_, _, err := jsontree.Scan(data, func([]byte) int { return levels })
			assert.ErrorIs(t, err, want)
		}
		assert.Equal(t, want == nil, json.Valid(data))
	}
}

func TestOnlyTheLevelsAskedForAreRead(t *testing.T) {
	root, _, err := jsontree.Scan([]byte(`{"":{"x":{}},"a":{"x":{}},"bb":{"x":{},"list":[{}]}}`), levelsByLength)
	require.NoError(t, err)
	assert.True(t, root.Get("").Folded)
	assert.True(t, root.Get("a").Get("x").Folded)
	assert.False(t, root.Get("bb").Get("x").Folded)
	assert.True(t, root.Get("bb").Get("list").Folded)
	whole := new(jsontree.Parser).Parse(root.Raw)
	assert.Equal(t, 1, whole.Get("bb").Get("list").Len())
}

func TestABreakKeepsWhatWasComplete(t *testing.T) {
	root, _, err := jsontree.Scan([]byte(`{"a":{"x":{"k":1},"y":{"k":1,"l`), levelsByLength)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.JSONEq(t, `{"a":{"x":{"k":1}}}`, string(root.Append(nil)))
}
