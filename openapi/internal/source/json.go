package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// wholePieces stops at each operation and component, so that the one in which
// the text breaks off is left out: half a schema would refuse what the whole one accepts.
func wholePieces(member []byte) int {
	if name := string(member); name == "paths" || name == "components" {
		return 2
	}
	return min(levels(member), 1)
}

// readJSON reads text that starts as JSON does, which YAML's flow style does too.
func (t *Text) readJSON(text []byte) ([]byte, error) {
	root, end, err := jsontree.Scan(text, wholePieces)
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case err == nil:
		if !isBlank(text[end:]) {
			t.Note(
				diag.InvalidSyntax,
				diag.Skipped,
				"",
				"text follows the end of the document, at offset %d (line %d)",
				end,
				input.LineAt(text, end),
			)
		}
		return root.Raw, nil
	case !isSyntax:
		return nil, fmt.Errorf("nesting is %w", &diag.LimitError{Limit: "Depth", Value: t.Limits.Depth})
	case errors.Is(err, io.ErrUnexpectedEOF):
		t.Note(
			diag.TruncatedDocument,
			diag.Skipped,
			string(syntax.JSONPointer),
			"the document ends in the middle, at offset %d",
			len(text),
		)
	default:
		if standard := input.WithoutComments(text, t.Limits); standard != nil {
			t.Note(
				diag.InvalidSyntax,
				diag.Repaired,
				"",
				"comments and trailing commas, which JSON does not allow, were ignored",
			)
			return bytes.TrimSpace(standard), nil
		}
		// A limit refuses the text only if nothing can be kept of it as JSON.
		isEmpty := root.Get("paths") == nil && root.Get("definitions") == nil && root.Get("components") == nil
		if converted, err := t.convertYAML(text); err == nil || isLimit(err) && isEmpty {
			return converted, err
		}
		t.Note(
			diag.InvalidSyntax,
			diag.Skipped,
			string(syntax.JSONPointer),
			"the JSON breaks at offset %d (line %d): %v",
			syntax.ByteOffset,
			input.LineAt(text, int(syntax.ByteOffset)),
			syntax.Err,
		)
	}
	t.Partial = true
	return root.Append(nil), nil
}
