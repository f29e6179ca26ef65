package jsontree

import (
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A stream may never end, so what its scan holds must stay small beside what has arrived.
const (
	maxStreamedValue = 16 << 20
	minBytesPerMark  = 64
	freeMarks        = 1 << 14
)

var errTooCostly = errors.New("the scan would take too much memory")

// ScanStream is [Scan] for text that is still arriving. It returns nil, and may leave some
// unread, unless the text starts with sound JSON in UTF-8 that is cheap to outline.
func ScanStream(text io.Reader, depths Depths) *Outline {
	s := &scanner{depths: depths}
	s.decoder = jsontext.NewDecoder(&metered{text: text, scanner: s}, sound)
	if s.scan() != nil {
		return nil
	}
	return outlineOf(s)
}

// metered ends a scan that grows too costly.
type metered struct {
	text    io.Reader
	scanner *scanner
	read    int
}

func (m *metered) Read(p []byte) (int, error) {
	if m.read-int(m.scanner.offset()) > maxStreamedValue || len(m.scanner.blocks)*marksPerBlock > freeMarks+m.read/minBytesPerMark {
		return 0, errTooCostly
	}
	n, err := m.text.Read(p)
	m.read += n
	return n, err
}
