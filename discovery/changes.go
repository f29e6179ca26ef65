package discovery

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ChangeType says what a [Change] is.
type ChangeType string

// The types of change.
const (
	// Added and Removed refer to one resource at one version. A resource that changes its scope is Removed, and then
	// Added. If an unavailable group-version is removed before its resources were ever known, there is one Removed
	// change without a resource.
	Added   ChangeType = "added"
	Removed ChangeType = "removed"
	// Unavailable and Recovered refer to a whole group-version, whose resources may be unknown.
	Unavailable ChangeType = "unavailable"
	Recovered   ChangeType = "recovered"
)

// Change is one change to what a cluster serves.
type Change struct {
	Type         ChangeType
	GroupVersion schema.GroupVersion
	// Resource is set for Added and Removed.
	Resource Resource
	// Err is set for Unavailable: an [*UnavailableError] or a [*ForbiddenError].
	Err error

	_ struct{}
}

// Changes yields each change to the catalog after this call, until the context ends. To learn what is already served,
// read the [Catalog]. If you name groups, such as "apps" or "" for the core group, it yields only the changes to those
// groups. It yields nothing while the API server itself is unreachable, because the state of each API is then unknown.
//
// While any loop over Changes runs, the cluster asks the server about every 5 seconds whether discovery has changed.
// All loops share that one conditional request. On a server before 1.27, each check also reads the discovery of the
// followed add-on groups, at most 20 at a time.
func (c *Cluster) Changes(ctx context.Context, groups ...string) iter.Seq[Change] {
	f, start := &follower{groups: slices.Clone(groups)}, c.Catalog()
	return func(yield func(Change) bool) {
		defer c.follow(ctx, f)()
		seen := map[schema.GroupVersion]seenAPI{}
		f.differences(seen, start)
		for catalog := start; ; {
			select {
			case <-ctx.Done():
				return
			case <-catalog.replaced:
			}
			catalog = c.Catalog()
			for _, change := range f.differences(seen, catalog) {
				if !yield(change) {
					return
				}
			}
		}
	}
}

// follower is one loop over [Cluster.Changes].
type follower struct {
	groups []string
}

func (f *follower) follows(group string) bool {
	return len(f.groups) == 0 || slices.Contains(f.groups, group)
}

// seenAPI is what a follower was last told about a group-version.
type seenAPI struct {
	resources []Resource
	down      bool
}

func (s seenAPI) hasInOtherScope(r Resource) bool {
	return slices.ContainsFunc(s.resources, func(other Resource) bool {
		return other.Name == r.Name && other.Namespaced != r.Namespaced
	})
}

// differences returns how a catalog differs from what was seen, and brings that up to date.
func (f *follower) differences(seen map[schema.GroupVersion]seenAPI, catalog *Catalog) (changes []Change) {
	missingIn := func(changeType ChangeType, these, from []Resource) {
		for _, r := range these {
			if !slices.ContainsFunc(from, func(other Resource) bool { return other.Name == r.Name }) {
				changes = append(changes,
					Change{Type: changeType, GroupVersion: r.GroupVersionKind().GroupVersion(), Resource: r})
			}
		}
	}
	for _, a := range catalog.apis {
		if !f.follows(a.gv.Group) {
			continue
		}
		was, isKnown := seen[a.gv]
		now := was
		switch {
		case catalog.isDown(a):
			if now.down = true; !was.down {
				changes = append(changes,
					Change{Type: Unavailable, GroupVersion: a.gv, Err: couldNotAsk(a.gv.String(), a.gv, a.failure)})
			}
		case a.failure == nil:
			if now = (seenAPI{resources: a.resources}); was.down {
				changes = append(changes, Change{Type: Recovered, GroupVersion: a.gv})
			}
			kept := slices.DeleteFunc(slices.Clone(was.resources), now.hasInOtherScope)
			missingIn(Removed, was.resources, kept) // a CRD of the other scope has replaced these
			missingIn(Added, now.resources, kept)
			missingIn(Removed, kept, now.resources)
		case errors.Is(a.failure, errDamaged): // what it lacks may be in the damaged entry
			before := len(changes)
			missingIn(Added, a.resources, was.resources)
			now.resources = slices.Concat(
				was.resources,
				mapSlice(changes[before:], func(c Change) Resource { return c.Resource }),
			)
		}
		if !isKnown && now.resources == nil {
			now.resources = a.resources
		}
		seen[a.gv] = now
	}
	for _, gv := range slices.SortedFunc(maps.Keys(seen), byPath) {
		if catalog.byGV[gv] == nil && catalog.doubts[rootOf(gv.Group)] == nil {
			if missingIn(Removed, seen[gv].resources, nil); seen[gv].down && len(seen[gv].resources) == 0 {
				changes = append(changes, Change{Type: Removed, GroupVersion: gv})
			}
			delete(seen, gv)
		}
	}
	return changes
}

func byPath(a, b schema.GroupVersion) int {
	return strings.Compare(pathOf(a), pathOf(b))
}
