package manifest

import (
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// converter turns the nodes of one object into unstructured content.
type converter struct {
	linesBefore int
	duplicates  []Problem
}

func (c *converter) convert(n *yaml.Node, at *field, where *position) (any, error) {
	switch n = yamljson.Resolve(n); n.Kind {
	case yaml.MappingNode:
		return c.convertMapping(n, at, where)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		where.children = make([]position, len(n.Content))
		for i, item := range n.Content {
			var err error
			where.children[i].line = c.linesBefore + item.Line
			if items[i], err = c.convert(item, at.item(i), &where.children[i]); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return scalar(n)
	}
}

func (c *converter) convertMapping(n *yaml.Node, at *field, where *position) (map[string]any, error) {
	members, err := yamljson.Members(n)
	if err != nil {
		return nil, err
	}
	fields, written := make(map[string]any, len(members)), make(map[string]int, len(members))
	where.children = make([]position, len(members))
	for i, member := range members {
		name, err := scalar(member.Key)
		if err != nil {
			return nil, err
		}
		key, line := keyText(name, member.Key), c.linesBefore+member.Key.Line
		if earlier := written[key]; earlier != 0 && !member.Merged {
			c.duplicates = append(c.duplicates, Problem{Field: at.child(key).String(), Line: line, Message: fmt.Sprintf("duplicate key: it is also on line %d", earlier)})
		} else if !member.Merged {
			written[key] = line
		}
		where.children[i] = position{key: key, line: line}
		if fields[key], err = c.convert(member.Value, at.child(key), &where.children[i]); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func keyText(name any, n *yaml.Node) string {
	switch name := name.(type) {
	case string:
		return name
	case nil:
		return n.Value
	}
	return fmt.Sprint(name)
}

var floatSyntax = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)

// scalar gives a value the meaning that kubectl does, which is YAML 1.1's: no is false, and 0644 is 420.
func scalar(n *yaml.Node) (any, error) {
	tagged := n.Style&yaml.TaggedStyle != 0
	switch {
	case tagged && n.Tag == "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
		if err != nil {
			return nil, fmt.Errorf("line %d: a !!binary value is not base64", n.Line)
		}
		return string(decoded), nil
	case tagged && (n.Tag == "!!int" || n.Tag == "!!float" || n.Tag == "!!bool" || n.Tag == "!!null"):
	case n.Style != 0:
		return n.Value, nil
	}
	switch n.Value {
	case "", "~", "null", "Null", "NULL":
		return nil, nil //nolint:nilnil // the value is null
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, nil
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, nil
	case ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF":
		return nil, fmt.Errorf("line %d: JSON has no infinity and no NaN; quote the value if it is text", n.Line)
	}
	return numberOrText(n.Value), nil
}

func numberOrText(value string) any {
	if strings.IndexByte("+-.0123456789", value[0]) < 0 {
		return value
	}
	digits := value
	if value[0] != '.' {
		digits = strings.ReplaceAll(value, "_", "")
	}
	if integer, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return integer
	}
	if huge, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return float64(huge)
	}
	number, err := strconv.ParseFloat(digits, 64)
	switch {
	case err != nil || value[0] != '.' && !floatSyntax.MatchString(digits):
		return value
	case number == math.Trunc(number) && math.Abs(number) < 1<<53: // 1.0 reaches the server as 1
		return int64(number)
	}
	return number
}
