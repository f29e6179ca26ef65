// Package yamljson reads YAML and JSON as nodes that know their lines, within limits, and writes those as JSON.
package yamljson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/diag"
)

// Error is a fault at a line of the text. Line is 0 if that is not known.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an [*Error].
func Errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Errorf(format, args...)}
}

// Documents yields the content of each document of a YAML stream that has any. An [*Error] ends it.
func Documents(text []byte, limits diag.Limits) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if estimateNodes(text) > limits.Nodes {
			yield(nil, tooManyNodes(0, limits))
			return
		}
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			document := new(yaml.Node)
			if err := decoder.Decode(document); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, explain(err, text, limits))
				}
				return
			}
			if content := Resolve(document); content.Tag != "!!null" && !yield(content, nil) {
				return
			}
		}
	}
}

// estimateNodes counts the signs that can start a node, in the largest document of a stream.
// The parser cannot be asked, since it builds a whole document before it returns.
func estimateNodes(text []byte) (most int) {
	count := 0
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(line, []byte("---")) && (len(line) == 3 || line[3] <= ' ') {
			count = 0
		}
		for i, c := range line {
			switch beforeSpace := i+1 == len(line) || line[i+1] <= ' '; {
			case c == ',', c == '[', c == '{', c == '-' && beforeSpace:
				count++
			case c == '?' && beforeSpace, c == ':' && (beforeSpace || i > 0 && strings.IndexByte(`"'`, line[i-1]) >= 0):
				count += 2 // a key and its value
			}
		}
		most = max(most, count)
	}
	return most
}

func tooManyNodes(line int, limits diag.Limits) error {
	return Errorf(line, "the number of keys and values in one document is %w",
		&diag.LimitError{Limit: "Nodes", Value: limits.Nodes})
}

// The parser's errors are plain strings.
var parserError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?((?s).*)`)

func explain(err error, text []byte, limits diag.Limits) error {
	match := parserError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	switch message := match[2]; {
	case strings.Contains(message, "max depth"):
		return tooDeep(line, limits)
	case strings.HasPrefix(message, "unknown anchor"): // its own words would quote what may be a password
		return Errorf(line,
			`invalid YAML: a value starts with "*", but no anchor has that name; quote it if it is text`)
	default:
		return Errorf(line, "invalid YAML: %s%s", message, Hint(text))
	}
}

func tooDeep(line int, limits diag.Limits) error {
	return Errorf(line, "nesting is %w", &diag.LimitError{Limit: "Depth", Value: limits.Depth})
}
