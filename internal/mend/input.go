package mend

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/rope"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// outline turns a file into sound JSON in s.text, and returns its upper levels.
func (s *Source) outline(input Input) (jsontree.Node, error) {
	if size, limit := input.Text.Len(), min(s.limits.Bytes, jsontree.MaxBytes); size > limit {
		return jsontree.Node{}, fmt.Errorf("its %d bytes are %w", size, &diag.LimitError{Limit: "Bytes", Value: limit})
	}
	if input.scanned.IsObject() {
		return s.accept(input.Text, input.scanned), nil
	}
	data := text.ToUTF8(input.Text.Join())
	if sound := jsontree.ScanParts(data, outlineDepth, guessSeams(data)); sound.IsObject() { // YAML too may start with a JSON value
		return s.accept(rope.Rope{data}, sound), nil
	}
	if at := text.FirstInvalid(data); at >= 0 {
		s.note(diag.InvalidEncoding, diag.Repaired, "", "bytes that are not UTF-8 were replaced, the first at offset %d (line %d)", at, text.LineAt(data, at))
		data = bytes.ToValidUTF8(data, []byte("\ufffd"))
	}
	switch start := bytes.TrimSpace(data); {
	case len(start) == 0:
		return jsontree.Node{}, errors.New("it is empty")
	case start[0] == '<':
		return jsontree.Node{}, errors.New("it is HTML or XML, not JSON or YAML")
	case start[0] == '{' || start[0] == '/':
		return s.outlineJSON(data)
	}
	return s.outlineYAML(data)
}

func (s *Source) accept(data rope.Rope, sound *jsontree.Outline) jsontree.Node {
	if rest := bytes.Trim(data.Slice(sound.End, data.Len()), " \t\r\n\x00\x1a"); len(rest) > 0 {
		s.note(diag.InvalidSyntax, diag.Skipped, "", "text follows the end of the document, at offset %d (line %d)", sound.End, text.LineAt(data.Join(), sound.End))
	}
	s.text, s.size = data, sound.End
	return sound.Tree(data, treeDepth)
}

func (s *Source) outlineJSON(data []byte) (jsontree.Node, error) {
	outline, err := jsontree.Scan(data, outlineDepth)
	if err == nil {
		return s.accept(rope.Rope{data}, outline), nil
	}
	root := outline.Tree(rope.Rope{data}, outlineDepth)
	var syntax *jsontext.SyntacticError
	if !errors.As(err, &syntax) {
		return root, errors.New("it holds no value")
	}
	offset, line := int(syntax.ByteOffset), text.LineAt(data, int(syntax.ByteOffset))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		s.note(diag.TruncatedDocument, diag.Skipped, string(syntax.JSONPointer), "the document ends in the middle, at offset %d; what was complete is kept", len(data))
	case strings.Contains(syntax.Err.Error(), "max depth"):
		return root, fmt.Errorf("line %d: nesting is %w", line, &diag.LimitError{Limit: "Depth", Value: s.limits.Depth})
	default:
		if standard := jsontree.Standardize(data); standard != nil {
			s.note(diag.InvalidSyntax, diag.Repaired, "", "comments and trailing commas, which JSON does not allow, were ignored")
			return s.outlineJSON(standard)
		}
		if converted, err := s.convertYAML(data); err == nil { // YAML's flow style looks like JSON
			return s.outlineJSON(converted)
		}
		s.note(diag.InvalidSyntax, diag.Skipped, string(syntax.JSONPointer), "the JSON breaks at offset %d (line %d): %v; what came before is kept", offset, line, syntax.Err)
	}
	if !root.Is(jsontree.Object) {
		return root, nil
	}
	s.Partial = true
	dropUnfinished(&root)
	return s.outlineJSON(root.Append(nil))
}

// dropUnfinished removes the operation or component in which the text broke
// off: half a schema would refuse what the whole one accepts.
func dropUnfinished(root *jsontree.Node) {
	for member := range root.All {
		n := member
		for range outlineDepth(member.Name) - 1 {
			if n.Cut && len(n.Children) > 0 {
				n = &n.Children[len(n.Children)-1]
			}
		}
		if n.Cut {
			n.Drop()
		}
	}
}

// maxYAMLRetreats bounds how often a broken YAML file is cut back and read again.
const maxYAMLRetreats = 4

func (s *Source) outlineYAML(data []byte) (jsontree.Node, error) {
	converted, firstErr := s.convertYAML(data)
	err, kept := firstErr, data
	for retreats := 0; err != nil; retreats++ {
		line, _ := yamljson.SplitError(err)
		if errors.As(err, new(*diag.LimitError)) || line < 2 || retreats == maxYAMLRetreats {
			return jsontree.Node{}, fmt.Errorf("%w%s", firstErr, yamljson.Hint(data))
		}
		kept = firstLines(kept, min(line, text.LineAt(kept, len(kept)-1))-1)
		converted, err = s.convertYAML(kept)
	}
	if firstErr != nil {
		s.Partial = true
		s.note(diag.InvalidSyntax, diag.Skipped, "", "the YAML breaks (%s%s); what came before offset %d is kept",
			strings.TrimPrefix(firstErr.Error(), "yaml: "), yamljson.Hint(data), len(kept))
	}
	if converted[0] != '{' {
		return jsontree.Node{}, errors.New("it is not an object of keys and values" + yamljson.Hint(data))
	}
	return s.outlineJSON(converted)
}

func firstLines(data []byte, count int) []byte {
	end := 0
	for ; count > 0; count-- {
		end += bytes.IndexByte(data[end:], '\n') + 1
	}
	return data[:end]
}

// convertYAML converts the first document of a stream that holds anything.
func (s *Source) convertYAML(data []byte) ([]byte, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(bytes.TrimRight(data, "\x1a")))
	document, err := nextYAMLDocument(decoder)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty")
	}
	if err == nil {
		err = yamljson.NewBudget(s.limits).Admit(document)
	} else if strings.Contains(err.Error(), "max depth") { // the parser's own limit, far past ours
		err = fmt.Errorf("nesting is %w", &diag.LimitError{Limit: "Depth", Value: s.limits.Depth})
	}
	if err != nil {
		return nil, err
	}
	converted, err := yamljson.ToJSON(make([]byte, 0, len(data)), document)
	if err != nil {
		return nil, err
	}
	if _, err := nextYAMLDocument(decoder); !errors.Is(err, io.EOF) {
		s.note(diag.InvalidSyntax, diag.Skipped, "", "the file holds more than one YAML document; only the first is read")
	}
	return converted, nil
}

func nextYAMLDocument(decoder *yaml.Decoder) (*yaml.Node, error) {
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		if content := yamljson.Resolve(&document); content.Tag != "!!null" {
			return content, nil
		}
	}
}
