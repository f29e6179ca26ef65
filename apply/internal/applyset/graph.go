package applyset

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// Graph holds the objects that must survive a deletion, and all that could take them along: their owners, their holders, and theirs.
//
// It is built upward from the protected objects, because those are few, and nobody can list an object's dependents.
type Graph struct {
	byID  map[kinds.ID]*Object
	byUID map[types.UID]*Object
	// owned and held lead downward, by the UID of an owner and by the ID of a holder.
	owned map[types.UID][]kinds.ID
	held  map[kinds.ID][]kinds.ID

	// roots are the objects from which the graph is walked, and protected says why each must survive.
	roots     []kinds.ID
	protected map[kinds.ID]string
	asked     sets.Set[kinds.ID]
	doubts    []doubt
	deleted   sets.Set[kinds.ID]
	// isLasting reports whether no run may be deleting an object at this moment, so that it keeps its dependents alive.
	isLasting func(*Object) bool
}

// doubt is an object above a protected one that could not be read.
type doubt struct {
	object kinds.ID
	err    error
}

// NewGraph returns an empty graph, in which an object can go with any one of its owners.
func NewGraph() *Graph {
	return &Graph{
		byID:      map[kinds.ID]*Object{},
		byUID:     map[types.UID]*Object{},
		owned:     map[types.UID][]kinds.ID{},
		held:      map[kinds.ID][]kinds.ID{},
		protected: map[kinds.ID]string{},
		asked:     sets.New[kinds.ID](),
		deleted:   sets.New[kinds.ID](),
		isLasting: func(*Object) bool { return false },
	}
}

// Add makes an object known, in place of an earlier version of it.
func (g *Graph) Add(o *Object) {
	if earlier := g.byID[o.ID]; earlier != nil {
		delete(g.byUID, earlier.GetUID())
	}
	g.byID[o.ID] = o
	if o.GetUID() != "" {
		g.byUID[o.GetUID()] = o
	}
	for _, owner := range o.GetOwnerReferences() {
		g.owned[owner.UID] = append(g.owned[owner.UID], o.ID)
	}
	for _, holder := range o.holders {
		g.held[holder] = append(g.held[holder], o.ID)
	}
}

// Follow adds an object, and makes [Graph.Unread] ask for its owners and holders.
func (g *Graph) Follow(o *Object) {
	g.Add(o)
	g.roots = append(g.roots, o.ID)
}

// Protect adds an object that no deletion may take along. The reason completes "it would go with it, and …".
func (g *Graph) Protect(o *Object, reason string) {
	g.Follow(o)
	if g.protected[o.ID] == "" && o.GetDeletionTimestamp() == nil {
		g.protected[o.ID] = reason
	}
}

// Expect is like [Graph.Protect], for an object that was not read yet, and that may not exist.
func (g *Graph) Expect(id kinds.ID, reason string) {
	g.roots = append(g.roots, id)
	g.protected[id] = reason
}

// Unread returns the next objects to read before some targets are deleted, each only once. The caller
// passes each one that exists to [Graph.Add], or its error to [Graph.Doubt], and asks again until there are none.
//
// An owner's namespace is that of its dependent, and does not count if its kind has none.
func (g *Graph) Unread(targets []*Object) (unread []kinds.ID) {
	namespaces := sets.New[string]()
	for _, target := range targets {
		namespaces.Insert(target.ID.Namespace)
	}
	ask := func(id kinds.ID) {
		// Only a cluster-scoped object can own one, so a namespaced target takes nothing outside its namespace but a volume.
		isInReach := namespaces.HasAny("", id.Namespace) || id.Kind == kinds.Volume && len(targets) > 0
		if isInReach && !g.asked.Has(id) {
			g.asked.Insert(id)
			unread = append(unread, id)
		}
	}
	for _, id := range g.roots {
		if g.byID[id] == nil {
			ask(id)
		}
	}
	for _, o := range g.lineage(g.roots...) {
		for _, owner := range o.GetOwnerReferences() {
			if g.byUID[owner.UID] == nil {
				kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
				ask(kinds.ID{Kind: kind, Namespace: o.ID.Namespace, Name: owner.Name})
			}
		}
		for _, holder := range o.holders {
			if g.byID[holder] == nil {
				ask(holder)
			}
		}
	}
	return unread
}

// Doubt notes an object that could not be read. Whatever could own it is then not deleted.
func (g *Graph) Doubt(object kinds.ID, err error) {
	g.doubts = append(g.doubts, doubt{object, err})
}

// Deleted notes that an object was deleted, so that it no longer keeps its dependents alive.
func (g *Graph) Deleted(o *Object) {
	g.deleted.Insert(o.ID)
}

// Replaced notes that an object was deleted, and that another one has its name now.
func (g *Graph) Replaced(uid types.UID) {
	old := &Object{Object: &metav1.ObjectMeta{UID: uid}, ID: kinds.ID{Name: string(uid)}}
	g.Add(old)
	g.Deleted(old)
}

// Endangered says why deleting an object could take a protected one along, or returns nil.
func (g *Graph) Endangered(target *Object) error {
	for _, below := range g.descendants(target) {
		if reason := g.protected[below]; reason != "" && g.isTaken(below, sets.New(target.ID)) {
			return fmt.Errorf("%s would go with it, and %s", below, reason)
		}
	}
	for _, d := range g.doubts {
		if target.ID.Namespace == "" || slices.Contains([]string{"", target.ID.Namespace}, d.object.Namespace) {
			return fmt.Errorf("what would go with it is not known, because %s could not be read: %w", d.object, d.err)
		}
	}
	return nil
}

// GoesWithDeleted reports whether Kubernetes is about to delete an object, because of what was deleted.
func (g *Graph) GoesWithDeleted(o *Object) bool {
	return g.isTaken(o.ID, g.deleted)
}

// isTaken reports whether an object goes because of some targets.
//
// An object goes with any of its holders, and with the last of its owners. An
// owner that is not known, or that may be going for another reason, keeps nothing alive.
func (g *Graph) isTaken(id kinds.ID, targets sets.Set[kinds.ID]) bool {
	lineage := g.lineage(id)
	going, taken := sets.New[*Object](nil), sets.New[*Object]()
	for known := -1; known != len(going)+len(taken); {
		known = len(going) + len(taken)
		for _, o := range lineage {
			owners, holders := g.ownersOf(o), g.holdersOf(o)
			losesOwners := len(owners) > 0 && going.HasAll(owners...)
			if targets.Has(o.ID) || taken.HasAny(holders...) || losesOwners && taken.HasAny(owners...) {
				taken.Insert(o)
			}
			isDeleted := g.deleted.Has(o.ID) || o.GetDeletionTimestamp() != nil || !g.isLasting(o)
			if taken.Has(o) || isDeleted || losesOwners || going.HasAny(holders...) {
				going.Insert(o)
			}
		}
	}
	return taken.Has(g.byID[id])
}

// ownersOf returns an object's owners, with a nil for each one that is not in the graph.
func (g *Graph) ownersOf(o *Object) (owners []*Object) {
	for _, owner := range o.GetOwnerReferences() {
		owners = append(owners, g.byUID[owner.UID])
	}
	return owners
}

// holdersOf returns the holders that are known.
func (g *Graph) holdersOf(o *Object) (holders []*Object) {
	for _, id := range o.holders {
		if holder := g.byID[id]; holder != nil {
			holders = append(holders, holder)
		}
	}
	return holders
}

// lineage returns some objects and all the known ones above them.
func (g *Graph) lineage(ids ...kinds.ID) (all []*Object) {
	seen := sets.New[*Object](nil)
	visit := func(o *Object) {
		if !seen.Has(o) {
			seen.Insert(o)
			all = append(all, o)
		}
	}
	for _, id := range ids {
		visit(g.byID[id])
	}
	for i := 0; i < len(all); i++ {
		for _, above := range slices.Concat(g.ownersOf(all[i]), g.holdersOf(all[i])) {
			visit(above)
		}
	}
	return all
}

// descendants returns the known objects below one.
func (g *Graph) descendants(o *Object) []kinds.ID {
	all, seen := []kinds.ID{o.ID}, sets.New(o.ID)
	for i := 0; i < len(all); i++ {
		for _, below := range slices.Concat(g.owned[g.byID[all[i]].GetUID()], g.held[all[i]]) {
			if !seen.Has(below) {
				seen.Insert(below)
				all = append(all, below)
			}
		}
	}
	return all[1:]
}
