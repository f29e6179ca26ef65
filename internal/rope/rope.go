// Package rope holds a large text in the pieces in which it arrived.
//
// A compressed download does not announce its size, so it is read in pieces.
// Joining them would hold the text twice for a moment, which sets a program's
// peak memory, and takes longer than parsing it.
package rope

import "bytes"

// Rope is a text in consecutive pieces.
type Rope [][]byte

// Len returns the length of the text.
func (r Rope) Len() (length int) {
	for _, piece := range r {
		length += len(piece)
	}
	return length
}

// Join returns the whole text, which is nil if there are no pieces. It copies only if there are several.
func (r Rope) Join() []byte {
	switch len(r) {
	case 0:
		return nil
	case 1:
		return r[0]
	}
	return bytes.Join(r, nil)
}

// View returns a part of the text without copying, or nil if it is not within one piece.
func (r Rope) View(start, end int) []byte {
	for _, piece := range r {
		if end <= len(piece) && start >= 0 {
			return piece[start:end:end]
		}
		start, end = start-len(piece), end-len(piece)
	}
	return nil
}

// Slice returns a part of the text. It copies only if that is not within one piece.
func (r Rope) Slice(start, end int) []byte {
	if part := r.View(start, end); part != nil {
		return part
	}
	part := make([]byte, 0, end-start)
	for _, piece := range r {
		part = append(part, piece[min(max(start, 0), len(piece)):min(max(end, 0), len(piece))]...)
		start, end = start-len(piece), end-len(piece)
	}
	return part
}
