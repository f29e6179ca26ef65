// Package source takes the first two steps with a document: from bytes to text that is valid JSON, and one scan of that.
//
// Valid JSON, as a server sends it, is read without a copy. Any other input takes a slower way, which decodes the
// character set, converts YAML, and keeps the beginning of a text that breaks off.
package source

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// Text is a document as valid JSON.
type Text struct {
	Name   string // of the file or URL path
	Limits diag.Limits
	JSON   []byte
	// Partial is set if the text broke off, so that only its beginning is here.
	Partial bool
	// Faults are those of the text itself. The break of a partial one is the last.
	Faults diag.Warnings
}

// Read returns a document's text, and its upper levels as [Text.Scan] does.
func Read(data []byte, name string, limits diag.Limits) (*Text, jsontree.Node, error) {
	t := &Text{Name: name, Limits: limits.WithDefaults()}
	if len(data) > t.Limits.Bytes {
		return nil, jsontree.Node{}, fmt.Errorf("its %d bytes are %w", len(data),
			&diag.LimitError{Limit: "Bytes", Value: t.Limits.Bytes})
	}
	root, end, err := jsontree.Scan(data, levels)
	if err == nil && root.Is(jsontree.Object) && isBlank(data[end:]) && utf8.Valid(data) {
		t.JSON = root.Raw
		return t, root, nil
	}
	if t.JSON, err = t.toJSON(data); err != nil {
		return nil, jsontree.Node{}, err
	}
	return t, t.Scan(), nil
}

// Scan returns the document's upper levels: each member of an operation or of a named schema stays folded.
func (t *Text) Scan() jsontree.Node {
	root, _, _ := jsontree.Scan(t.JSON, levels) // it is valid
	return root
}

func levels(member []byte) int {
	switch string(member) {
	case "paths", "components":
		return 3
	case "definitions":
		return 2
	case "parameters", "responses", "securityDefinitions":
		return 1
	}
	return 0
}

// MaxMessage keeps a huge key or value from making a huge warning.
const MaxMessage = 400

// Warning returns a warning about this document.
func (t *Text) Warning(code diag.Code, action diag.Action, pointer, format string, args ...any) diag.Warning {
	return diag.Warning{
		Code: code, Action: action, Source: t.Name, Remedy: code.Remedy(),
		Pointer: text.Clip(pointer, 8*MaxMessage), Message: text.Clip(fmt.Sprintf(format, args...), MaxMessage),
	}
}

// Note records a fault of the text as a whole.
func (t *Text) Note(code diag.Code, action diag.Action, pointer, format string, args ...any) {
	t.Faults = append(t.Faults, t.Warning(code, action, pointer, format, args...))
}

func isBlank(text []byte) bool {
	return len(bytes.TrimSpace(text)) == 0
}

// toJSON converts input that is not plain, valid JSON. It returns a JSON object.
func (t *Text) toJSON(data []byte) ([]byte, error) {
	text, err := input.Decode(data)
	if err != nil {
		return nil, err
	}
	if at := input.FirstInvalid(text); at >= 0 {
		t.Note(
			diag.InvalidEncoding,
			diag.Repaired,
			"",
			"bytes that are not UTF-8 were replaced, the first at offset %d (line %d)",
			at,
			input.LineAt(text, at),
		)
		text = bytes.ToValidUTF8(text, []byte("\ufffd"))
	}
	var converted []byte
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		return nil, errEmpty
	case start[0] == '<':
		return nil, errors.New("it is HTML or XML, not JSON or YAML")
	case start[0] == '{' || start[0] == '/':
		converted, err = t.readJSON(text)
	default:
		converted, err = t.readYAML(text)
	}
	if err == nil && !bytes.HasPrefix(converted, []byte("{")) {
		err = errors.New("it is not an object of keys and values" + yamljson.Hint(text))
	}
	return converted, err
}

var errEmpty = errors.New("it is empty")
