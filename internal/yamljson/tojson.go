package yamljson

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// ToJSON writes an admitted node as JSON, with the scalars of YAML 1.2 that
// OpenAPI asks for. Keys become strings, and keys written twice stay so.
func ToJSON(out []byte, n *yaml.Node) ([]byte, error) {
	switch n = Resolve(n); n.Kind {
	case yaml.MappingNode:
		return appendMapping(out, n)
	case yaml.SequenceNode:
		return appendSequence(out, n)
	default:
		return appendScalar(out, n), nil
	}
}

func appendMapping(out []byte, n *yaml.Node) ([]byte, error) {
	members, err := Members(n)
	if err != nil {
		return nil, err
	}
	winner := map[string]int{}
	for i, member := range members {
		if previous, seen := winner[member.Key.Value]; !seen || !member.Merged || members[previous].Merged {
			winner[member.Key.Value] = i
		}
	}
	out = append(out, '{')
	first := len(out)
	for i, member := range members {
		if member.Merged && winner[member.Key.Value] != i {
			continue
		}
		if len(out) > first {
			out = append(out, ',')
		}
		if out, err = ToJSON(append(appendString(out, member.Key.Value), ':'), member.Value); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func appendSequence(out []byte, n *yaml.Node) ([]byte, error) {
	out = append(out, '[')
	for i, item := range n.Content {
		if i > 0 {
			out = append(out, ',')
		}
		var err error
		if out, err = ToJSON(out, item); err != nil {
			return nil, err
		}
	}
	return append(out, ']'), nil
}

func appendScalar(out []byte, n *yaml.Node) []byte {
	switch n.ShortTag() {
	case "!!null":
		return append(out, "null"...)
	case "!!bool":
		return strconv.AppendBool(out, strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		if raw := jsontext.Value(n.Value); raw.Kind() == '0' && raw.IsValid() {
			return append(out, raw...) // as written, so that 2.0 stays 2.0
		}
		var number float64
		if n.Decode(&number) == nil {
			if raw, err := json.Marshal(number); err == nil {
				return append(out, raw...)
			}
		}
	}
	return appendString(out, n.Value)
}

func appendString(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // its one complaint, invalid UTF-8, it also repairs
	return out
}
