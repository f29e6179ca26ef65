package input

import (
	"bytes"
	"slices"
	"text/scanner"

	"github.com/tailscale/hujson"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// WithoutComments blanks the comments and trailing commas of a JSON value, so
// that offsets and lines stay as they were. It returns nil for any other text, and for one past the limits.
func WithoutComments(text []byte, limits diag.Limits) []byte {
	if !fits(text, limits) {
		return nil
	}
	// Standardize works in place, and a last comment needs its line break.
	standard, err := hujson.Standardize(slices.Concat(text, []byte("\n")))
	if err != nil {
		return nil
	}
	return standard
}

// fits guards hujson, which recurses and allocates without a limit.
func fits(text []byte, limits diag.Limits) bool {
	tokens := new(scanner.Scanner).Init(bytes.NewReader(text))
	tokens.Mode, tokens.Error = scanner.ScanStrings|scanner.ScanComments|scanner.SkipComments, func(*scanner.Scanner, string) {}
	for depth, nodes := 0, 0; depth <= jsontree.MaxDepth && nodes <= limits.Nodes; {
		switch tokens.Scan() {
		case '{', '[':
			depth, nodes = depth+1, nodes+1
		case '}', ']':
			depth--
		case ',', ':':
			nodes++
		case scanner.EOF:
			return true
		}
	}
	return false
}
