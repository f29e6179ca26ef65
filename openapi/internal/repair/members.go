package repair

import (
	"bytes"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// IsExtension reports whether a member's name is that of an extension.
func IsExtension(name []byte) bool {
	return bytes.HasPrefix(name, []byte("x-"))
}

// Demote turns members into extensions, which loses nothing and which no loader
// interprets. It drops one whose new name is taken, or has a meaning in Kubernetes.
func Demote(parent *jsontree.Node, members ...*jsontree.Node) {
	if len(members) == 0 {
		return
	}
	taken := make(map[string]bool, len(parent.Children))
	for member := range parent.All {
		taken[string(member.Name)] = true
	}
	for _, member := range members {
		if name := "x-" + string(member.Name); taken[name] || strings.HasPrefix(name, "x-kubernetes-") {
			member.Drop()
		} else {
			member.Name = []byte(name)
		}
	}
}

// smallObject is the size up to which comparing every pair of keys beats a map.
const smallObject = 32

// dropDuplicateKeys keeps the last member of each name.
func (w *Walker) dropDuplicateKeys(n *jsontree.Node) {
	var last map[string]int
	if len(n.Children) > smallObject {
		last = make(map[string]int, len(n.Children))
		for i := range n.Children {
			if n.Children[i].Kind != jsontree.Dropped {
				last[string(n.Children[i].Name)] = i
			}
		}
	}
	for i := range n.Children {
		child := &n.Children[i]
		recurs := last != nil && last[string(child.Name)] != i
		for j := i + 1; last == nil && j < len(n.Children) && !recurs; j++ {
			recurs = string(n.Children[j].Name) == string(child.Name) && n.Children[j].Kind != jsontree.Dropped
		}
		if recurs && child.Kind != jsontree.Dropped {
			w.Enter(child.Name)
			w.Warn(diag.DuplicateKey, diag.Repaired, "the key %q appears twice; the last one counts", child.Name)
			w.Leave()
			child.Drop()
		}
	}
}

// requireFields reports whether an object has the fields without which it is useless.
func (w *Walker) requireFields(n *jsontree.Node, noun string, names ...string) bool {
	for _, name := range names {
		if field := n.Get(name); field == nil || string(field.Raw) == `""` {
			return w.Skipped("the %s has no %q", noun, name)
		}
	}
	return true
}

// keepOnly removes the fields that a variant of an object cannot have.
func (w *Walker) keepOnly(n *jsontree.Node, variant string, allowed ...string) {
	for child := range n.All {
		if !IsExtension(child.Name) && !slices.Contains(allowed, string(child.Name)) {
			w.Skipped("%q is not a field of %s", child.Name, variant)
			Demote(n, child)
		}
	}
}

// Scrub makes a free-form value, such as an example, safe for any JSON decoder. It reports whether anything is left.
func (w *Walker) Scrub(n *jsontree.Node) bool {
	if !w.withinDepth() {
		return false
	}
	if w.parser.Unfold(n); n.Kind == jsontree.Object {
		w.dropDuplicateKeys(n)
	}
	for child := range w.Children(n) {
		if !w.Scrub(child) {
			child.Drop()
		}
	}
	return n.Kind != jsontree.Number || checkNumber(w, n)
}
