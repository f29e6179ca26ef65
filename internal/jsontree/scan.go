package jsontree

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxBytes is the size of the largest text that can be outlined.
const MaxBytes = math.MaxInt32

// marksPerBlock is how many marks are allocated at a time, so that none is copied as they grow.
const marksPerBlock = 512

var errTooLong = errors.New("the text is over 2 GiB")

// Scan checks and outlines the value that data starts with. With an error, it still outlines what came before.
func Scan(data []byte, depths Depths) (*Outline, error) {
	s := scanner{decoder: jsontext.NewDecoder(bytes.NewBuffer(data), tolerant...), depths: depths} // a bytes.Buffer is read in place
	err := s.scan()
	return outlineOf(&s), err
}

// scanner makes the marks of a document, or of a part of one.
type scanner struct {
	decoder *jsontext.Decoder
	depths  Depths
	shift   int // from the decoder's offsets to the document's
	blocks  [][]mark
	last    mark
	member  string // of the document, in which the scan is
	deepest int    // within that member
}

// outlineOf joins the marks of consecutive parts.
func outlineOf(parts ...*scanner) *Outline {
	var blocks [][]mark
	for _, part := range parts {
		blocks = append(blocks, part.blocks...)
	}
	return &Outline{marks: slices.Concat(blocks...), End: int(parts[len(parts)-1].offset())}
}

func (s *scanner) offset() int32 {
	return int32(min(s.decoder.InputOffset()+int64(s.shift), MaxBytes)) //nolint:gosec // it is clamped
}

// startOf takes the value that was just read.
func (s *scanner) startOf(value []byte) int32 {
	return s.offset() - int32(min(len(value), MaxBytes)) //nolint:gosec // it is clamped
}

func (s *scanner) scan() error {
	for {
		m, err := s.next()
		if err != nil {
			return err
		}
		if s.offset() == MaxBytes {
			return errTooLong
		}
		s.add(m)
		if s.decoder.StackDepth() == 0 {
			return nil
		}
	}
}

func (s *scanner) add(m mark) {
	if len(s.blocks) == 0 || len(s.blocks[len(s.blocks)-1]) == marksPerBlock {
		s.blocks = append(s.blocks, make([]mark, 0, marksPerBlock))
	}
	block := &s.blocks[len(s.blocks)-1]
	*block, s.last = append(*block, m), m
}

func (s *scanner) next() (m mark, _ error) {
	depth := s.decoder.StackDepth()
	if depth > 0 {
		if s.decoder.PeekKind() == '}' {
			_, err := s.decoder.ReadToken()
			return mark{start: elsewhere, end: s.offset()}, err
		}
		name, err := s.decoder.ReadValue()
		if err != nil {
			return m, err
		}
		m.nameStart, m.nameEnd = s.startOf(name), s.offset()
		if depth == 1 {
			s.member, s.deepest = string(unquote(name)), s.depths(unquote(name))
		}
	}
	if depth <= s.deepest && s.decoder.PeekKind() == '{' {
		_, err := s.decoder.ReadToken()
		m.start, m.end = s.offset()-1, elsewhere
		return m, err
	}
	value, err := s.decoder.ReadValue()
	m.start, m.end = s.startOf(value), s.offset()
	return m, err
}
