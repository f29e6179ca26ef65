package yamljson

import (
	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/diag"
)

// nodeCost is what an alias is charged for each node, besides its text.
const nodeCost = 16

// Budget is what aliases may still add to a file.
type Budget struct {
	limits diag.Limits
	spent  int
}

// NewBudget returns the budget of one file.
func NewBudget(limits diag.Limits) *Budget {
	return &Budget{limits: limits}
}

// Admit refuses a document that nests too deep or that its aliases would blow
// up, as a loop of them does. What it admits can be walked without care.
func (b *Budget) Admit(n *yaml.Node) error {
	return b.admit(n, 0, false)
}

func (b *Budget) admit(n *yaml.Node, depth int, aliased bool) error {
	if depth > b.limits.Depth {
		return tooDeep(n.Line, b.limits)
	}
	if aliased {
		if b.spent += nodeCost + len(n.Value); b.spent > b.limits.Expansion {
			return Errorf(n.Line, "aliases expand %w", &diag.LimitError{Limit: "Expansion", Value: b.limits.Expansion})
		}
	}
	if n.Kind == yaml.AliasNode {
		return b.admit(n.Alias, depth, true)
	}
	for _, child := range n.Content {
		if err := b.admit(child, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}

// Resolve returns what a document or an alias stands for.
func Resolve(n *yaml.Node) *yaml.Node {
	switch {
	case n.Kind == yaml.AliasNode:
		return n.Alias
	case n.Kind == yaml.DocumentNode && len(n.Content) > 0:
		return Resolve(n.Content[0])
	}
	return n
}

// Member is one entry of a mapping.
type Member struct {
	Key, Value *yaml.Node
	Merged     bool // it came through a "<<" key
}

// Members returns a mapping's entries in the order written, with "<<" keys
// expanded so that the last entry of a name is the one that the merge gives.
func Members(mapping *yaml.Node) ([]Member, error) {
	members := make([]Member, 0, len(mapping.Content)/2)
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := Resolve(mapping.Content[i]), Resolve(mapping.Content[i+1])
		if key.Kind != yaml.ScalarNode {
			return nil, Errorf(key.Line, "a key must be a single value; an unrendered {{ template }} looks like this")
		}
		if key.Tag != "!!merge" {
			members = append(members, Member{Key: key, Value: value})
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for j := len(sources) - 1; j >= 0; j-- {
			source := Resolve(sources[j])
			if source.Kind != yaml.MappingNode {
				return nil, Errorf(key.Line, `"<<" merges only mappings`)
			}
			merged, err := Members(source)
			if err != nil {
				return nil, err
			}
			for _, member := range merged {
				member.Merged = true
				members = append(members, member)
			}
		}
	}
	return members, nil
}
