package index

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// sharedOwner marks a component that several groups use, so that none is to blame.
const sharedOwner = "*"

// Owner returns the APIService that a component belongs to, or "".
func (d *Document) Owner(c *Component) string {
	if kinds := d.KindsOf(c); len(kinds) == 1 {
		return kinds[0].Version + "." + kinds[0].Group
	}
	return strings.TrimPrefix(d.owners()[c], sharedOwner)
}

// findOwners attributes each component to the APIService whose paths and kinds lead to it.
func (d *Document) findOwners() map[*Component]string {
	type claim struct {
		component *Component
		owner     string
	}
	var queue []claim
	claimAllIn := func(raw []byte, owner string) {
		for c := range d.referencedIn(raw) {
			queue = append(queue, claim{c, owner})
		}
	}
	for _, c := range d.Schemas {
		if len(d.KindsOf(c)) == 1 {
			queue = append(queue, claim{c, d.Owner(c)})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(d.paths)) {
		if owner := pathtemplate.APIService(path); owner != "" {
			claimAllIn(d.paths[path], owner)
		}
	}
	owners := map[*Component]string{}
	for i := 0; i < len(queue); i++ {
		next := queue[i]
		if known, ok := owners[next.component]; ok {
			if known == sharedOwner || groupOf(known) == groupOf(next.owner) {
				continue
			}
			next.owner = sharedOwner
		}
		owners[next.component] = next.owner
		claimAllIn(next.component.Raw, next.owner)
	}
	return owners
}

func groupOf(owner string) string {
	if _, group, ok := strings.Cut(owner, "."); ok {
		return group
	}
	return owner
}

// referencedIn searches the text, which is far quicker than parsing it and is good enough for blame.
func (d *Document) referencedIn(raw []byte) iter.Seq[*Component] {
	return func(yield func(*Component) bool) {
		for rest := raw; ; {
			start := bytes.IndexByte(rest, '#')
			if start < 0 {
				return
			}
			var ref []byte
			ref, rest, _ = bytes.Cut(rest[start:], []byte(`"`))
			if c := d.components[string(ref)]; c != nil && !yield(c) {
				return
			}
		}
	}
}
