package manifest

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kubectlyaml "sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// scalars remembers what kubectl's parser makes of each scalar, by its YAML text.
//
// That parser reports no line numbers, so another parser reads the structure.
// kubectl's parser reads YAML 1.1: no is false, and 0644 is 420.
type scalars map[string]any

func (s scalars) valueOf(n *yaml.Node) (any, error) {
	written := n.Value
	switch {
	case n.Style&yaml.TaggedStyle != 0 && strings.HasPrefix(n.Tag, "!!"):
		written = n.Tag + " " + strconv.Quote(n.Value)
	case n.Style != 0, len(written) > len("false") && !startsAsNumber(written), strings.ContainsAny(written, " \t\n:"):
		return n.Value, nil // most scalars are plainly strings, and kubectl's parser is slow
	}
	if value, known := s[written]; known {
		return value, nil
	}
	var list []any
	asJSON, err := kubectlyaml.YAMLToJSON([]byte("- " + written))
	switch { // the parser's own words would quote what may be a password
	case errors.As(err, new(*json.UnsupportedValueError)):
		return nil, yamljson.Errorf(n.Line, "JSON has no infinity and no NaN; quote the value if it is text")
	case err != nil && written != n.Value:
		return nil, yamljson.Errorf(n.Line, "the value does not fit its tag %s", n.Tag)
	case err != nil, kjson.Unmarshal(asJSON, &list) != nil, len(list) != 1:
		return n.Value, nil //nolint:nilerr // a scalar that is not valid YAML on its own is a string
	}
	switch list[0].(type) {
	case []any, map[string]any: // a lone "-" or "?"
		return n.Value, nil
	}
	s[written] = list[0]
	return list[0], nil
}

func startsAsNumber(text string) bool {
	return strings.IndexByte("+-.0123456789", text[0]) >= 0
}
