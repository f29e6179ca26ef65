// Package jsontree is an ordered view of JSON text that can be edited.
//
// A node points into the text that it came from, and an object or array can
// stay folded: checked for syntax, but not taken apart. So a reader pays only
// for the parts that it looks at.
package jsontree

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Kind is the JSON type of a node.
type Kind byte

// The kinds. A Dropped node is passed over by lookups and by [Node.Append].
const (
	Dropped Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// String names the kind as a message would.
func (k Kind) String() string {
	return [...]string{"nothing", "null", "a boolean", "a number", "a string", "an array", "an object"}[k]
}

// Node is one JSON value. The reading methods accept a nil node.
type Node struct {
	Name     []byte // unquoted; nil outside an object
	Raw      []byte // the text as it was read; edits to Children do not show in it
	Children []Node
	Kind     Kind
	Folded   bool // Children are not read yet
}

// NewString returns a string node.
func NewString(s string) Node {
	return Node{Kind: String, Raw: appendQuoted(nil, []byte(s))}
}

// NewBool returns a boolean node.
func NewBool(b bool) Node {
	return Node{Kind: Bool, Raw: strconv.AppendBool(nil, b)}
}

// NewArray returns an array node.
func NewArray(items ...Node) Node {
	for i := range items {
		items[i].Name = nil
	}
	return Node{Kind: Array, Children: items}
}

// NewObject returns an object node, whose members are [Node.Named].
func NewObject(members ...Node) Node {
	return Node{Kind: Object, Children: members}
}

// Named returns the node under another member name.
func (n Node) Named(name string) Node {
	n.Name = []byte(name)
	return n
}

// Is reports whether the node exists and is of a kind.
func (n *Node) Is(kind Kind) bool {
	return n != nil && n.Kind == kind
}

// True reports whether the node is the literal true.
func (n *Node) True() bool {
	return n.Is(Bool) && n.Raw[0] == 't'
}

// Bytes returns the content of a string, or nil. It copies only to resolve escapes.
func (n *Node) Bytes() []byte {
	if !n.Is(String) {
		return nil
	}
	return unquote(n.Raw)
}

// Text returns the content of a string, or "".
func (n *Node) Text() string {
	return string(n.Bytes())
}

// Float returns the value of a number that is in range.
func (n *Node) Float() (float64, bool) {
	if !n.Is(Number) {
		return 0, false
	}
	number, err := strconv.ParseFloat(string(n.Raw), 64)
	return number, err == nil
}

// Get returns the last member of that name, or nil.
func (n *Node) Get(name string) *Node {
	if !n.Is(Object) {
		return nil
	}
	for i := len(n.Children) - 1; i >= 0; i-- {
		if child := &n.Children[i]; string(child.Name) == name && child.Kind != Dropped {
			return child
		}
	}
	return nil
}

// All yields the members or items that are not dropped.
func (n *Node) All(yield func(*Node) bool) {
	if n == nil {
		return
	}
	for i := range n.Children {
		if n.Children[i].Kind != Dropped && !yield(&n.Children[i]) {
			return
		}
	}
}

// Len counts the members or items that are not dropped.
func (n *Node) Len() (count int) {
	for range n.All {
		count++
	}
	return count
}

// Set replaces or adds a member, and returns it. Adding invalidates pointers to the others.
func (n *Node) Set(name string, value Node) *Node {
	if old := n.Get(name); old != nil {
		old.Replace(value)
		return old
	}
	n.Children = append(n.Children, value.Named(name))
	return &n.Children[len(n.Children)-1]
}

// Ensure returns a member, which it first adds as fallback if there is none.
func (n *Node) Ensure(name string, fallback Node) *Node {
	if old := n.Get(name); old != nil {
		return old
	}
	return n.Set(name, fallback)
}

// Replace changes the value and keeps the name.
func (n *Node) Replace(value Node) {
	value.Name = n.Name
	*n = value
}

// Drop removes the node from its parent.
func (n *Node) Drop() {
	if n != nil {
		n.Kind = Dropped
	}
}

// Fold turns the node back into text, edits included, which frees its children.
func (n *Node) Fold() {
	if n.Kind == Object || n.Kind == Array {
		n.Replace(Node{Kind: n.Kind, Raw: slices.Clip(n.Append(make([]byte, 0, len(n.Raw)))), Folded: true})
	}
}

// Append writes the node as JSON. What is folded is copied as it stands.
func (n *Node) Append(out []byte) []byte {
	switch {
	case n.Kind == String && bytes.Contains(n.Raw, []byte(`\u`)):
		return appendQuoted(out, n.Bytes()) // repairs half a surrogate pair
	case n.Folded || n.Kind < Array:
		return append(out, n.Raw...)
	}
	brackets := "[]"
	if n.Kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	first := len(out)
	for child := range n.All {
		if len(out) > first {
			out = append(out, ',')
		}
		if n.Kind == Object {
			out = append(appendQuoted(out, child.Name), ':')
		}
		out = child.Append(out)
	}
	return append(out, brackets[1])
}

func appendQuoted(out, s []byte) []byte {
	out, _ = jsontext.AppendQuote(out, s) // its one complaint, invalid UTF-8, it also repairs
	return out
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	content, _ := jsontext.AppendUnquote(nil, quoted) // as in appendQuoted
	return content
}
