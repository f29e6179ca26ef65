package index

import (
	"bytes"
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
	// This searches the text, which is far quicker than parsing it and is good enough for blame.
	claimAllIn := func(raw []byte, owner string) {
		for start := bytes.IndexByte(raw, '#'); start >= 0; start = bytes.IndexByte(raw, '#') {
			var ref []byte
			ref, raw, _ = bytes.Cut(raw[start:], []byte(`"`))
			if c := d.components[string(ref)]; c != nil {
				queue = append(queue, claim{c, owner})
			}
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
