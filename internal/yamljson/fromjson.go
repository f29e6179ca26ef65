package yamljson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/internal/text"
)

// FromJSON reads a stream of JSON values as YAML nodes that know their lines.
// The YAML parser itself refuses some JSON, such as surrogate pairs and long keys.
//
// With an error it also returns the values that came before.
func FromJSON(data []byte) ([]*yaml.Node, error) {
	r := jsonReader{data: data, line: 1}
	r.decoder.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var values []*yaml.Node
	for {
		value, err := r.read()
		var syntax *jsontext.SyntacticError
		switch {
		case errors.As(err, &syntax):
			return values, fmt.Errorf("line %d: invalid JSON: %w", text.LineAt(data, int(syntax.ByteOffset)), syntax.Err)
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return values, err
		}
		values = append(values, value)
	}
}

type jsonReader struct {
	decoder      jsontext.Decoder
	data         []byte
	line, offset int
}

func (r *jsonReader) read() (*yaml.Node, error) {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	end := int(r.decoder.InputOffset())
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: token.String()}
	switch token.Kind() {
	case '{':
		n.Kind, n.Tag, n.Value = yaml.MappingNode, "!!map", ""
		return n, r.readContent(n)
	case '[':
		n.Kind, n.Tag, n.Value = yaml.SequenceNode, "!!seq", ""
		return n, r.readContent(n)
	case '"':
		n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	case '0':
		if n.Tag = "!!int"; strings.ContainsAny(n.Value, ".eE") {
			n.Tag = "!!float"
		}
	case 'n':
		n.Tag = "!!null"
	default:
		n.Tag = "!!bool"
	}
	return n, nil
}

func (r *jsonReader) readContent(n *yaml.Node) error {
	for next := r.decoder.PeekKind(); next != '}' && next != ']'; next = r.decoder.PeekKind() {
		child, err := r.read()
		if err != nil {
			return err
		}
		n.Content = append(n.Content, child)
	}
	_, err := r.decoder.ReadToken()
	return err
}
