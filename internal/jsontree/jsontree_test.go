package jsontree

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func twoLevels([]byte) int { return 2 }

// FuzzOutlineSplit holds the quick way to the plain one: where it answers at all, it answers the same.
func FuzzOutlineSplit(f *testing.F) {
	for _, seed := range []string{
		` {"a":{"b":[1]},"big":{"c":{"d":{}}},"z":1} rest`, `{"a":1,"big":{}}`, `{"a":{"b":1,"big":{}},"z":1}`, `{"a":"x,"big":{}}`,
		`{"a":[1,"big":{}]}`, `{"a","big":{}}`, `{"a":,"big":{}}`, `{,"big":{}}`, `{"a":1,,"big":{}}`, `{"a":1},"big":{}}`, `{"a":1,"big":{}`, `{"a":1,"b","big":{}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, gotEnd, ok := OutlineSplit(data, "big", twoLevels)
		if !ok {
			require.NotEqual(t, `{"a":1,"big":{}}`, string(data), "it gives up on the plainest case")
			return
		}
		want, wantEnd, err := new(Parser).Outline(data, twoLevels)
		require.NoError(t, err)
		require.Equal(t, wantEnd, gotEnd)
		require.Equal(t, want, got)
	})
}
