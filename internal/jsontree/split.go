package jsontree

import (
	"bytes"
	"slices"
	"sync"
)

// OutlineSplit is [Parser.Outline] on two cores, for a large object with one
// large member, such as the definitions of an OpenAPI document.
//
// It guesses where that member starts, and reads from there and up to there at
// the same time. The guess was right if the first half ends exactly between two
// members of the root. If it was not, or anything is wrong, it returns false.
func OutlineSplit(data []byte, member string, depthOf func(member []byte) int) (root Node, end int, ok bool) {
	marker := []byte(`,"` + member + `":{`)
	at := bytes.Index(data, marker)
	if at < 0 {
		return Node{}, 0, false
	}
	var head Node
	var headEnd int
	var first sync.WaitGroup
	first.Go(func() { head, headEnd, _ = new(Parser).Outline(data[:at], depthOf) }) // it must find the text cut
	start := at + len(marker) - 1
	body, length, err := new(Parser).Outline(data[start:], func([]byte) int { return depthOf([]byte(member)) - 1 })
	first.Wait()
	if err != nil || headEnd != at || !head.Is(Object) || !head.Cut || len(head.Kids) == 0 {
		return Node{}, 0, false
	}
	if last := head.Kids[len(head.Kids)-1]; last.Cut || last.Kind == Dropped {
		return Node{}, 0, false
	}

	// The rest is read as an object of its own, behind a stand-in for all that came before.
	const standIn = `{"":{}`
	tail, tailEnd, err := new(Parser).Outline(append([]byte(standIn), data[start+length:]...), depthOf)
	if err != nil {
		return Node{}, 0, false
	}
	end = start + length + tailEnd - len(standIn)
	return Node{Kind: Object, Raw: data[at-len(head.Raw) : end : end], Kids: slices.Concat(head.Kids, []Node{body.Named(member)}, tail.Kids[1:])}, end, true
}
