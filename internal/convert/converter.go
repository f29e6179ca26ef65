package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// Loss is a valid part of the input that the output cannot hold as it is.
type Loss struct {
	// Pointer is the JSON pointer of the part.
	Pointer string
	Message string
}

// Result is a converted document.
type Result struct {
	JSON   []byte
	Losses []Loss
}

// converter holds what both directions need.
type converter struct {
	*resolver
	// target names the version of the output, for messages.
	target   string
	losses   []Loss
	reported map[Loss]bool
	// copied counts the bytes that are written more than once, because the output cannot share them.
	copied, maxCopied int
}

func newConverter(root *jsontree.Node, target string, limits diag.Limits) *converter {
	return &converter{
		resolver:  newResolver(root),
		target:    target,
		reported:  map[Loss]bool{},
		maxCopied: limits.WithDefaults().Expansion,
	}
}

// finish writes the output. The moves say where the components of each section went.
func (c *converter) finish(output jsontree.Node, moves map[string][]string) (Result, error) {
	if err := c.limitError(); err != nil {
		return Result{}, err
	}
	text := output.Append(make([]byte, 0, len(c.root.Raw)))
	text, unsettled := SettleReferences(text, func(ref, _ string) (candidates []string) {
		for from, targets := range moves {
			if name, ok := strings.CutPrefix(ref, from); ok {
				for _, to := range targets {
					candidates = append(candidates, to+name)
				}
			}
		}
		return candidates
	})
	return Result{JSON: text, Losses: append(c.losses, unsettled...)}, nil
}

func (c *converter) limitError() error {
	if !c.isPastLimit() {
		return nil
	}
	limit := &diag.LimitError{Limit: "Expansion", Value: c.maxCopied}
	return fmt.Errorf("the parts that %s cannot share, and that must be copied, are %w", c.target, limit)
}

// isPastLimit allows a large document to grow by its own size, beyond the limit.
func (c *converter) isPastLimit() bool {
	return c.copied-len(c.root.Raw) > c.maxCopied
}

// copyOf returns a value that is about to be written once more, or nil if the copies are past their limit.
func (c *converter) copyOf(v *value) *value {
	if v == nil || c.isPastLimit() {
		return nil
	}
	c.copied += len(v.Append(nil))
	return v
}

// inlined returns a value, or a copy of what it refers to.
func (c *converter) inlined(v *value) *value {
	if target := c.follow(v); target != v && target != nil {
		return c.copyOf(target)
	}
	return v
}

// lose reports a loss once, even if the value is copied to several places.
func (c *converter) lose(v *value, format string, args ...any) {
	loss := Loss{Pointer: v.pointer(), Message: fmt.Sprintf(format, args...)}
	if !c.reported[loss] {
		c.reported[loss] = true
		c.losses = append(c.losses, loss)
	}
}

// carry copies a member that is an extension, or one of the fields that both versions have. It sets aside any other.
func (c *converter) carry(to *jsontree.Node, member *value, common ...string) {
	if member.isExtension() || slices.Contains(common, member.name) {
		to.Children = append(to.Children, *member.Node)
		return
	}
	c.setAside(to, member, *member.Node)
}

// setAside keeps a member that the output lacks as an extension, with some content, and reports that.
func (c *converter) setAside(to *jsontree.Node, member *value, content jsontree.Node) {
	name := addExtension(to, member, content)
	c.lose(member, "%s has no %q here; it is kept as %q", c.target, member.name, name)
}

// addExtension adds content under a member's name with "x-" before it, as often as it takes to get a free name.
func addExtension(to *jsontree.Node, member *value, content jsontree.Node) (name string) {
	name = "x-" + member.name
	for to.Get(name) != nil || member.parent.get(name) != nil {
		name = "x-" + name
	}
	to.Set(name, content)
	return name
}

// convertEach returns an object or an array in which each child is converted.
func convertEach(from *value, convert func(*value) jsontree.Node) jsontree.Node {
	converted := jsontree.Node{Kind: from.Kind, Raw: from.Raw}
	for child := range from.children {
		next := convert(child)
		next.Name = child.Name
		converted.Children = append(converted.Children, next)
	}
	return converted
}

// setIfAny sets an object or an array, unless it is empty.
func setIfAny(to *jsontree.Node, name string, content jsontree.Node) {
	if content.Len() > 0 {
		to.Set(name, content)
	}
}

func newString(name, text string) jsontree.Node {
	return jsontree.NewString(text).Named(name)
}

func newStrings(texts []string) jsontree.Node {
	list := jsontree.NewArray()
	for _, text := range texts {
		list.Children = append(list.Children, jsontree.NewString(text))
	}
	return list
}

func newReference(ref string) jsontree.Node {
	return jsontree.NewObject(newString("$ref", ref))
}

// moveReference returns a reference to the same name in another section.
func moveReference(ref *value, from, to string) jsontree.Node {
	if name, ok := strings.CutPrefix(ref.text(), from); ok {
		return jsontree.NewString(to + name)
	}
	return *ref.Node
}
