package rope

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryPartReadsAsInTheJoinedText(t *testing.T) {
	const whole = "abcdefg"
	r := Rope{[]byte("abc"), nil, []byte("d"), []byte("efg")}
	assert.Equal(t, whole, string(r.Join()))
	assert.Len(t, whole, r.Len())
	for start := range len(whole) + 1 {
		for end := start; end <= len(whole); end++ {
			assert.Equal(t, whole[start:end], string(r.Slice(start, end)))
		}
	}
}

func TestOnlyWhatSpansPiecesIsCopied(t *testing.T) {
	r := Rope{[]byte("abc"), []byte("def")}
	assert.Same(t, &r[1][0], &r.Slice(3, 6)[0])
	assert.Same(t, &r[0][0], &r[:1].Join()[0])
	assert.Nil(t, r.View(2, 4))
}
