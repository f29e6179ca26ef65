package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// converter turns the nodes of one object into unstructured content.
type converter struct {
	scalars     scalars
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
		return c.scalars.valueOf(n)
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
		name, err := c.scalars.valueOf(member.Key)
		if err != nil {
			return nil, err
		}
		key, line := keyText(name, member.Key), c.linesBefore+member.Key.Line
		if earlier := written[key]; earlier != 0 && !member.Merged {
			c.duplicates = append(c.duplicates, Problem{
				Field:   at.child(key).String(),
				Line:    line,
				Message: fmt.Sprintf("duplicate key: it is also on line %d", earlier),
			})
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
