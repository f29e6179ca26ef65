package applyset

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// claimLife is how long a claim holds. A run renews its claim when half of that is left,
// and the other half allows for a slow request and for clocks that differ.
const claimLife = time.Hour

// Ledger is one run's view of a set's parent. Each of its steps returns the write that the run must send before it goes on, or nil.
//
// The parent is how runs on one set notice each other. A run writes it, on the condition that
// it is unchanged, before and after it adds members, and before and after it deletes any.
// So of two that overlap, at least one fails. A run that does neither writes nothing.
//
// The run that loses may still create a member after the winner has dropped that member's kind, and then be killed.
// So while a run adds or deletes members, the parent also holds its claim, which other runs search too and do not drop until it expires.
type Ledger struct {
	Set
	owner *metav1.OwnerReference
	// opened is what the parent said before this run, and stored what it says now.
	opened, stored record
	// parent is as this run last saw it, or nil if there is none yet.
	parent metav1.Object
	// wanted is where the input has objects.
	wanted Extent
	// claimedUntil is zero unless the parent holds this run's claim.
	claimedUntil time.Time
	enrolled     bool
}

// Write is a change to the parent.
type Write struct {
	// Object is a new parent if Creates is set, and otherwise a merge patch.
	Object  *unstructured.Unstructured
	Creates bool

	record       record
	claimedUntil time.Time
}

// Open starts from the parent, which is nil if there is none. The owner is the run's, or nil.
func Open(s Set, parent metav1.Object, owner *metav1.OwnerReference, now time.Time) (*Ledger, error) {
	l := &Ledger{Set: s, owner: owner, parent: parent}
	if parent != nil {
		var err error
		if l.stored, err = s.read(parent); err != nil {
			return nil, err
		}
	}
	l.opened = l.stored
	if now.After(l.opened.claim.until) { // the claim's run has ended, and the next prune finds what it has left
		l.opened = record{extent: l.opened.extent.Union(l.opened.claim.Extent)}
	}
	return l, nil
}

// CheckOwner refuses a set whose parent has another owner than the given one, which may be nil.
// An owner that was created again under the same name counts as the same.
func (l *Ledger) CheckOwner(owner *metav1.OwnerReference) error {
	if owner == nil || l.parent == nil {
		return nil
	}
	groupKind := func(owner *metav1.OwnerReference) schema.GroupKind {
		return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	}
	for _, other := range l.parent.GetOwnerReferences() {
		if groupKind(&other) != groupKind(owner) || other.Name != owner.Name {
			const format = "%s belongs to %s %s, whose objects a prune would delete; " +
				"give each owner a set of its own, or take the set over with Adopt"
			return fmt.Errorf(format, l.Set, other.Kind, other.Name)
		}
	}
	return nil
}

// Current returns the parent as this run last saw it, or nil if there is none.
func (l *Ledger) Current() metav1.Object {
	return l.parent
}

// Searched returns where members may be that this run has not applied.
func (l *Ledger) Searched() Extent {
	return l.withHome(l.stored.extent.Union(l.stored.claim.Extent))
}

// Grow records the input's kinds and namespaces beside the old ones. Call it before any object is applied.
func (l *Ledger) Grow(wanted Extent, now time.Time) *Write {
	l.wanted = wanted
	if l.write(record{l.opened.extent.Union(wanted), l.opened.claim}, false) == nil {
		return nil
	}
	return l.claiming(now) // members are likely to follow, so this saves a write
}

// Claim makes or renews the run's claim. Call it before an object becomes a member.
func (l *Ledger) Claim(now time.Time) *Write {
	if l.claimedUntil.Sub(now) > claimLife/2 {
		return nil
	}
	return l.claiming(now)
}

// Enrolled notes that the run may have added a member.
func (l *Ledger) Enrolled() {
	l.enrolled = true
}

func (l *Ledger) claiming(now time.Time) *Write {
	until := now.Add(claimLife)
	both := claim{l.withHome(l.wanted.Union(l.opened.claim.Extent)), until}
	if l.opened.claim.until.After(until) {
		both.until = l.opened.claim.until
	}
	w := l.write(record{l.opened.extent.Union(l.wanted), both}, true)
	w.claimedUntil = until
	return w
}

// Seal forgets the kinds and namespaces in which this run certainly created nothing, such as a mistyped namespace.
// It ends the run's claim, unless the server may still carry out a failed write. Call it after the objects were applied.
func (l *Ledger) Seal(reached Extent, inDoubt bool) *Write {
	sealed := record{l.opened.extent.Union(reached), l.opened.claim}
	if inDoubt {
		sealed.claim = l.stored.claim
	}
	return l.write(sealed, l.enrolled)
}

// HasEnrolled reports whether the run may have added a member, so that it must record that even after another run's write.
func (l *Ledger) HasEnrolled() bool {
	return l.enrolled
}

// Announce makes a claim, so that other runs notice this prune. Call it before the first member is deleted.
func (l *Ledger) Announce(now time.Time) *Write {
	return l.claiming(now)
}

// IsContested reports whether another run may be adding or deleting members.
func (l *Ledger) IsContested() bool {
	return !l.opened.claim.until.IsZero()
}

// Shrink records only the kinds and namespaces in which members remain. Call it after a prune.
func (l *Ledger) Shrink(remaining Extent, hasDeleted bool) *Write {
	return l.write(record{remaining, l.opened.claim}, hasDeleted)
}

// Stored notes that a write was made. In a dry run the parent is nil.
func (l *Ledger) Stored(w *Write, parent metav1.Object) {
	l.stored, l.claimedUntil = w.record, w.claimedUntil
	if parent != nil {
		l.parent = parent
	}
}

func (l *Ledger) write(next record, must bool) *Write {
	next.extent = l.withHome(next.extent)
	switch {
	case must:
	case l.parent == nil && len(next.extent.Kinds) == 0: // a set begins with its first member
		return nil
	case l.parent != nil && next.equal(l.stored) && l.hasOwner():
		return nil
	}
	w := &Write{Object: l.Set.write(next, l.parent), Creates: l.parent == nil, record: next}
	if l.owner != nil {
		owner := metav1.OwnerReference{
			APIVersion: l.owner.APIVersion,
			Kind:       l.owner.Kind,
			Name:       l.owner.Name,
			UID:        l.owner.UID,
		}
		w.Object.SetOwnerReferences([]metav1.OwnerReference{owner})
	}
	return w
}

// hasOwner reports whether the parent has the run's owner and no other, or the run has none.
func (l *Ledger) hasOwner() bool {
	isOther := func(owner metav1.OwnerReference) bool { return owner.UID != l.owner.UID }
	owners := l.parent.GetOwnerReferences()
	return l.owner == nil || len(owners) > 0 && !slices.ContainsFunc(owners, isOther)
}

func (l *Ledger) withHome(e Extent) Extent {
	return Extent{e.Kinds, e.Namespaces.Clone().Insert(l.Namespace)}
}
