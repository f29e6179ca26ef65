package jsontree

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/rope"
)

func levels(count int) Depths {
	return func([]byte) int { return count }
}

// written unfolds all of a node, and writes it out.
func written(n Node) string {
	var parser Parser
	var unfold func(*Node)
	unfold = func(n *Node) {
		for child := range parser.Unfold(n).All {
			unfold(child)
		}
	}
	unfold(&n)
	return string(n.Append(nil))
}

// FuzzOutline holds the quick ways to the plain ones: where they answer at all, they answer the same.
func FuzzOutline(f *testing.F) {
	for _, seed := range []string{
		` {"a":{"b":[1]},"big":{"c":{"d":{}},"\u0065":-1,"f":{"g":{"h":{}}}},"z":1} rest`, `{"big":{"a":1},"z":{"a":1,"b":2}}`, `{"big":{"a":"x,"b":{}}}`,
		`{"big":{"a":[1,"b":{}]}}`, `{"big":{"a","b":{}}}`, `{"big":{"a":,"b":{}}}`, `{"big":{,"b":{}}}`, `{"big":{"a":1,,"b":12}}`, `{"big":{"a":1,"b":{}`,
		"{\"big\":{\"a\":1,\"b\":\"\xff\"}}", `[{"a":1,"b":2}]`,
	} {
		for at := range len(seed) {
			f.Add([]byte(seed), uint(at))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, place uint) {
		at := int(place % uint(len(data)+1))
		want, err := Scan(data, levels(2))
		for _, got := range []*Outline{
			ScanParts(data, levels(2), []Seam{{at, "big"}}), ScanStream(iotest.OneByteReader(bytes.NewReader(data)), levels(2)),
		} {
			if got != nil {
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
		}
		for depth := range 3 {
			tree := want.Tree(rope.Rope{data[:at], data[at:]}, levels(depth))
			if err == nil {
				require.Equal(t, written(new(Parser).Parse(data)), written(tree))
			}
		}
	})
}

func TestPartsAreJoinedOnlyIfEachGuessWasRight(t *testing.T) {
	const document = `{"p":{"a":{},"b":{"x":1,"y":2}},"d":{"a":1,"b":"\u00e9,"},"z":0}`
	before := func(text, member string) Seam { return Seam{strings.Index(document, text), member} }
	for name, tc := range map[string]struct {
		seams []Seam
		right bool
	}{
		"none":             {nil, true},
		"in two members":   {[]Seam{before(`,"b":{`, "p"), before(`,"b":"`, "d")}, true},
		"another member":   {[]Seam{before(`,"b":{`, "d")}, false},
		"too deep":         {[]Seam{before(`,"y"`, "p")}, false},
		"too shallow":      {[]Seam{before(`,"d"`, "p")}, false},
		"inside of a text": {[]Seam{before(`,"b":{`, "p"), before(`,"}`, "d")}, false},
	} {
		assert.Equal(t, tc.right, ScanParts([]byte(document), levels(2), tc.seams) != nil, name)
	}
}

func TestAStreamIsGivenUpBeforeItCostsMuch(t *testing.T) {
	const size = 2 * maxStreamedValue
	for name, text := range map[string]string{
		"one huge value":    `{"a":"` + strings.Repeat("x", size) + `"}`,
		"many tiny members": `{` + strings.Repeat(`"a":0,`, size/6) + `"a":0}`,
	} {
		stream := strings.NewReader(text)
		assert.Nil(t, ScanStream(stream, levels(1)), name)
		assert.Positive(t, stream.Len(), name)
	}
	assert.NotNil(t, ScanStream(io.MultiReader(strings.NewReader(`{"a":{`), strings.NewReader(`"b":1}}`)), levels(1)))
}
