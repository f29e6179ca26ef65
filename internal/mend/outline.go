package mend

import (
	"bytes"
	"io"
	"regexp"
	"runtime"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// outlineDepth is just enough to see the fields of each operation and named schema.
func outlineDepth(member []byte) int {
	switch string(member) {
	case "paths", "components":
		return 3
	case "definitions":
		return 2
	case "parameters", "responses", "securityDefinitions", "info":
		return 1
	}
	return 0
}

// treeDepth leaves each path and component folded, so that only the few that are being read take memory.
func treeDepth(member []byte) int {
	if string(member) == "components" {
		return 2
	}
	return min(outlineDepth(member), 1)
}

// ScanAhead does the first half of [Read] while a document is still arriving.
// Text must then be set to that very document.
func (i *Input) ScanAhead(text io.Reader) {
	i.scanned = jsontree.ScanStream(text, outlineDepth)
}

const (
	minPart  = 512 << 10
	maxParts = 16
	// seamWindow is how much is searched at a time, so that the kind of seam that is not there costs little.
	seamWindow = 8 << 10
)

// seamPatterns match what an API server writes between two paths, and between two definitions.
var seamPatterns = []struct {
	start   string // of the documents that have the member
	member  string
	pattern *regexp.Regexp
}{
	{`{`, "paths", regexp.MustCompile(`\}(,)"/`)},
	{`{"swagger"`, "definitions", regexp.MustCompile(`"` + kindExtension + `":\[[^\]]*\]\}(,)"`)},
}

// guessSeams divides a large document about evenly.
func guessSeams(data []byte) (seams []jsontree.Seam) {
	parts := min(len(data)/minPart, 2*runtime.GOMAXPROCS(0), maxParts) // two for each core, since they differ in cost
	for i := 1; i < parts; i++ {
		size := len(data) / parts
		if seam, found := firstSeam(data[:i*size+size/2], i*size); found {
			seams = append(seams, seam)
		}
	}
	return seams
}

func firstSeam(data []byte, from int) (_ jsontree.Seam, found bool) {
	for ; from < len(data); from += seamWindow {
		window := data[from:min(from+seamWindow, len(data))]
		if bytes.IndexByte(window, '\n') >= 0 {
			break // an API server writes one line
		}
		for _, between := range seamPatterns {
			if !bytes.HasPrefix(data, []byte(between.start)) {
				continue
			}
			if match := between.pattern.FindSubmatchIndex(window); match != nil {
				return jsontree.Seam{Offset: from + match[2], Member: between.member}, true
			}
		}
	}
	return jsontree.Seam{}, false
}
