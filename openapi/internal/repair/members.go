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

// Demote turns members into extensions, so that their content stays but no loader interprets it. It drops a member if
// its new name is taken, or has a meaning in Kubernetes.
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

// dropRepeatsBy keeps the last child of each key.
func dropRepeatsBy(n *jsontree.Node, keyOf func(*jsontree.Node) string, dropped func(key string)) {
	if len(n.Children) < 2 {
		return
	}
	seen := make(map[string]*jsontree.Node, len(n.Children))
	for child := range n.All {
		key := keyOf(child)
		if earlier := seen[key]; earlier != nil {
			dropped(key)
			earlier.Drop()
		}
		seen[key] = child
	}
}

func (w *Walker) dropDuplicateKeys(n *jsontree.Node) {
	if mayRepeatKey(n.Children) {
		dropRepeatsBy(n, func(member *jsontree.Node) string { return string(member.Name) }, func(key string) {
			w.Enter([]byte(key))
			w.Warn(diag.DuplicateKey, diag.Repaired, "the key %q appears twice; the last one counts", key)
			w.Leave()
		})
	}
}

// smallObject is the size up to which comparing every pair of keys beats a map.
const smallObject = 32

func mayRepeatKey(members []jsontree.Node) bool {
	if len(members) > smallObject {
		return true
	}
	for i := range members {
		name := members[i].Name
		for j := range members[:i] {
			if bytes.Equal(members[j].Name, name) {
				return true
			}
		}
	}
	return false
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
