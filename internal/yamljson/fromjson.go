package yamljson

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
)

// FromJSON reads a stream of JSON values as YAML nodes that know their lines.
// The YAML parser itself refuses some JSON, such as surrogate pairs and long keys.
//
// With an error it also returns the values that came before.
func FromJSON(data []byte, limits diag.Limits) ([]*yaml.Node, error) {
	r := jsonReader{data: data, limits: limits, line: 1}
	r.decoder.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var values []*yaml.Node
	for {
		r.nodes = 0
		value, err := r.read()
		var syntax *jsontext.SyntacticError
		switch {
		case errors.As(err, &syntax):
			return values, Errorf(input.LineAt(data, int(syntax.ByteOffset)), "invalid JSON: %w", syntax.Err)
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil:
			return values, err
		}
		values = append(values, value)
	}
}

type jsonReader struct {
	decoder             jsontext.Decoder
	data                []byte
	limits              diag.Limits
	line, offset, nodes int
}

func (r *jsonReader) read() (*yaml.Node, error) {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	end := int(r.decoder.InputOffset())
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end
	if r.nodes++; r.nodes > r.limits.Nodes {
		return nil, tooManyNodes(r.line, r.limits)
	}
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
