package jsontree

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// sound is what the quick ways admit. Anything else takes [Scan], after its encoding is mended.
var sound = jsontext.AllowDuplicateNames(true)

// Seam is a guess at a place where a document can be split: the comma between two members of Member, which is a member of the document.
type Seam struct {
	Offset int
	Member string
}

// ScanParts is [Scan] on several cores: it reads the parts between the seams, which are in order, side by side.
// It returns nil unless data starts with sound JSON in UTF-8, and every guess was right.
//
// A guess was right if the part before it ends just there, between two members of that member.
func ScanParts(data []byte, depths Depths, seams []Seam) *Outline {
	parts := make([]*scanner, len(seams)+1)
	var others sync.WaitGroup
	for i, from := range seams {
		others.Go(func() { parts[i+1] = scanPart(data, depths, &from, seams[i+1:]) })
	}
	parts[0] = scanPart(data, depths, nil, seams)
	others.Wait()
	if slices.Contains(parts, nil) {
		return nil
	}
	return outlineOf(parts...)
}

// scanPart reads from a seam, or from the start, up to the first of the later seams, or to the end.
func scanPart(data []byte, depths Depths, from *Seam, later []Seam) *scanner {
	if len(later) > 0 {
		data = data[:later[0].Offset]
	}
	s := &scanner{depths: depths}
	if from == nil {
		s.decoder = jsontext.NewDecoder(bytes.NewBuffer(data), sound)
	} else {
		s.resume(*from, data)
	}
	if err := s.scan(); len(later) == 0 && err == nil || len(later) > 0 && s.stoppedAt(later[0], err) {
		return s
	}
	return nil
}

// resume puts the scanner in the state that it would have at a seam, by reading a stand-in for all that came before.
func (s *scanner) resume(at Seam, data []byte) {
	standIn := append(appendQuoted([]byte("{"), []byte(at.Member)), `:{"":[]`...)
	s.decoder = jsontext.NewDecoder(io.MultiReader(bytes.NewReader(standIn), bytes.NewReader(data[at.Offset:])), sound)
	for s.shift = at.Offset - len(standIn); s.decoder.InputOffset() < int64(len(standIn)); {
		if _, err := s.next(); err != nil {
			return // the scan meets it again
		}
	}
}

func (s *scanner) stoppedAt(seam Seam, err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) && s.decoder.StackDepth() == 2 && s.member == seam.Member && int(s.last.end) == seam.Offset
}
