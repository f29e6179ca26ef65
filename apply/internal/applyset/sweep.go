package applyset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// Survey is what a run has seen of a set.
type Survey struct {
	Set          Set
	FieldManager string
	// PruneDefinitions allows deleting Namespaces and CRDs.
	PruneDefinitions bool
	// IsAlone is set if nothing else is deleting members at the same time.
	IsAlone bool

	// RemovesSet lets the parent go, if no member remains.
	RemovesSet bool

	// Input is the input's objects that were seen, and Unseen the others.
	Input  []*Object
	Unseen []kinds.ID
	// Parent is nil if there is none.
	Parent *Object
	// Labelled is what has the set's label.
	Labelled []*Object
	Unlisted []Unlisted
}

// Unlisted is a kind that could not be listed in some namespaces.
type Unlisted struct {
	Kind schema.GroupKind
	// Resource is the kind's plural, or "" if that is not known.
	Resource   string
	Namespaces []string
	Err        error
}

// isIn reports whether a Namespace or a CRD may hold the objects that were not listed.
func (u Unlisted) isIn(definition kinds.ID) bool {
	resource, group, _ := strings.Cut(definition.Name, ".")
	return definition.Kind == kinds.Namespace && slices.Contains(u.Namespaces, definition.Name) ||
		definition.Kind == kinds.CRD && group == u.Kind.Group && (u.Resource == "" || u.Resource == resource)
}

// Sweep gives the verdicts of one prune. Each depends on what became of the leftovers before it.
type Sweep struct {
	*Graph
	survey    Survey
	leftovers []*Object
	// candidates are the leftovers that are deleted unless they would take a protected object along.
	candidates []*Object
	// remaining are the objects that the parent must still record.
	remaining   []kinds.ID
	keepsParent bool
}

// NewSweep protects the input, the parent and each leftover that is kept for its own sake.
func NewSweep(survey Survey) *Sweep {
	s := &Sweep{Graph: NewGraph(), survey: survey}
	s.isLasting = func(o *Object) bool {
		setID := o.GetLabels()[MemberLabel]
		return survey.IsAlone && (setID == "" || setID == survey.Set.ID)
	}
	// One object can be served by two groups, as an Ingress was, so the UID counts too.
	seenUIDs, seenIDs := sets.New[types.UID](), sets.New[kinds.ID]()
	for _, o := range survey.Input {
		seenUIDs.Insert(o.GetUID())
		seenIDs.Insert(o.ID)
		s.remaining = append(s.remaining, o.ID)
	}
	seenIDs.Insert(survey.Unseen...)
	s.remaining = append(s.remaining, survey.Unseen...)
	var kept []*Object
	for _, o := range survey.Labelled {
		isSeen := seenIDs.Has(o.ID) || o.GetUID() != "" && seenUIDs.Has(o.GetUID())
		seenUIDs.Insert(o.GetUID())
		if isSeen || s.standingOf(o) == Foreign {
			continue
		}
		s.leftovers = append(s.leftovers, o)
		switch s.Judge(o).Fate {
		case Keep:
			kept = append(kept, o)
		case Delete:
			s.candidates = append(s.candidates, o)
		default:
		}
	}

	for _, o := range survey.Input {
		s.Protect(o, "is still in the input")
	}
	for _, id := range survey.Unseen {
		s.Expect(id, "is still in the input")
	}
	if survey.Parent != nil {
		s.Follow(survey.Parent)
	}
	if !survey.RemovesSet || len(survey.Unlisted) > 0 {
		s.keepParent()
	}
	for _, o := range kept {
		if s.isDerived(o) {
			s.Follow(o)
		} else {
			s.protectKept(o)
		}
	}
	return s
}

func (s *Sweep) keepParent() {
	if s.survey.Parent != nil && !s.keepsParent {
		s.Protect(s.survey.Parent, "is the set's parent")
	}
	s.keepsParent = true
}

// KeepsParent reports whether the set goes on after the sweep.
func (s *Sweep) KeepsParent() bool {
	return s.keepsParent
}

// aboveParent returns what could take the parent along, if the parent may go.
func (s *Sweep) aboveParent() sets.Set[kinds.ID] {
	above := sets.New[kinds.ID]()
	if s.survey.RemovesSet {
		for _, o := range s.lineage(s.survey.Set.Parent()) {
			above.Insert(o.ID)
		}
	}
	return above
}

func (s *Sweep) protectKept(o *Object) {
	if KeepMarker(o) != "" {
		s.Protect(o, "is marked to keep")
	} else {
		s.Protect(o, "is kept")
	}
}

// ProtectClaims protects the claims that are marked to keep. They need not be members: a StatefulSet's are not.
func (s *Sweep) ProtectClaims(claims []*Object) {
	for _, claim := range claims {
		if KeepMarker(claim) != "" {
			s.protectKept(claim)
		}
	}
}

// Members returns the leftovers that are members.
func (s *Sweep) Members() []*Object {
	return slices.DeleteFunc(slices.Clone(s.leftovers), func(o *Object) bool { return s.standingOf(o) != Member })
}

func (s *Sweep) standingOf(o *Object) Standing {
	return StandingOf(o, o.ID.Kind, s.survey.Set.ID, s.survey.FieldManager)
}

// isDerived reports whether a controller has probably made an object from a member, and copied the label.
// Such an object does not keep that member from being pruned.
func (s *Sweep) isDerived(o *Object) bool {
	hasSource := len(o.GetOwnerReferences()) > 0 || o.ID.Kind == kinds.Endpoints
	return hasSource && s.standingOf(o) != Member && KeepMarker(o) == ""
}

// Candidates returns the leftovers that will be deleted, unless that would take a protected object along.
func (s *Sweep) Candidates() []*Object {
	return s.candidates
}

// Fate is what becomes of a leftover.
type Fate int

// The fates.
const (
	Delete Fate = iota
	Keep
	// Terminating is a member that an earlier run has deleted, and that is not gone yet.
	Terminating
	// Follows is an object that Kubernetes is deleting, or will delete with a pruned one. It is not reported as kept.
	Follows
)

// Verdict is the fate of a leftover, and the reason if it is kept.
type Verdict struct {
	Fate   Fate
	Reason error
	// IsProtected is set for a member that is kept.
	IsProtected bool
}

// Judge returns the verdict on a leftover, or on a later version of it.
func (s *Sweep) Judge(o *Object) Verdict {
	s.Add(o)
	isMember := s.standingOf(o) == Member
	switch {
	case o.GetDeletionTimestamp() != nil && isMember && KeepMarker(o) == "":
		return Verdict{Fate: Terminating}
	case o.GetDeletionTimestamp() != nil, !isMember && s.GoesWithDeleted(o):
		return Verdict{Fate: Follows}
	}
	return s.reasonToKeep(o)
}

func (s *Sweep) reasonToKeep(o *Object) Verdict {
	for _, rule := range reasonsToKeep {
		if reason := rule(s, o); reason != nil {
			return Verdict{Fate: Keep, Reason: reason, IsProtected: s.standingOf(o) == Member}
		}
	}
	return Verdict{Fate: Delete}
}

var systemNamespaces = []string{"default", "kube-system", "kube-public", "kube-node-lease"}

// reasonsToKeep are all the reasons for which a leftover is not deleted. The first that holds is reported.
var reasonsToKeep = []func(s *Sweep, o *Object) error{
	// Only members are deleted.
	func(s *Sweep, o *Object) error {
		const remedy = "delete it, or remove its label " + MemberLabel
		switch s.standingOf(o) {
		case Foreign:
			return errors.New("another set has adopted it, or it has lost the set's label")
		case Copied:
			return errors.New("it is a copy of a member; " + remedy)
		case Unproven:
			return fmt.Errorf("nothing shows that %q applied it, and it may be someone's copy; %s",
				s.survey.FieldManager, remedy)
		default:
			return nil
		}
	},
	func(_ *Sweep, o *Object) error {
		return because(KeepMarker(o) != "", "it is marked to keep, by "+KeepMarker(o))
	},
	// A deletion names the UID, so that it cannot hit another object of the same name.
	func(_ *Sweep, o *Object) error {
		return because(o.GetUID() == "", "its API gives it no UID, so it cannot be deleted safely")
	},
	// That set would lose track of its members.
	func(_ *Sweep, o *Object) error {
		return because(IsParent(o), "it is the parent of a set")
	},
	func(_ *Sweep, o *Object) error {
		isSystem := o.ID.Kind == kinds.Namespace && slices.Contains(systemNamespaces, o.ID.Name)
		return because(isSystem, "Kubernetes itself needs this namespace")
	},
	func(s *Sweep, o *Object) error {
		return s.Endangered(o)
	},
	func(s *Sweep, o *Object) error {
		holdsUnlisted := slices.ContainsFunc(s.survey.Unlisted, func(u Unlisted) bool { return u.isIn(o.ID) })
		return because(holdsUnlisted, "what would go with it could not be listed")
	},
	func(s *Sweep, o *Object) error {
		isRefused := kinds.StageOf(o.ID.Kind) == kinds.Definitions && !s.survey.PruneDefinitions
		return because(
			isRefused,
			"deleting it would also delete all of its objects, so that needs PruneDefinitions (--prune-definitions)",
		)
	},
}

func because(holds bool, reason string) error {
	if !holds {
		return nil
	}
	return errors.New(reason)
}

// Stays notes that a leftover was kept, or that its deletion failed. No later deletion takes it along.
func (s *Sweep) Stays(o *Object) {
	s.protectKept(o)
	s.remains(o)
}

// Lingers notes that a leftover was deleted and has not gone, so that the next run waits for it too.
func (s *Sweep) Lingers(o *Object) {
	if !s.aboveParent().Has(o.ID) { // the parent goes with that
		s.remains(o)
	}
}

func (s *Sweep) remains(o *Object) {
	standing := s.standingOf(o)
	if standing != Foreign {
		s.remaining = append(s.remaining, o.ID)
	}
	if standing == Member || standing == Unproven {
		s.keepParent()
	}
}

// Remaining returns where the set has members after the sweep, or may have.
func (s *Sweep) Remaining() Extent {
	e := ExtentOf(s.remaining...)
	for _, u := range s.survey.Unlisted {
		e.Kinds.Insert(u.Kind.String())
		e.Namespaces.Insert(u.Namespaces...).Delete("")
	}
	return e
}
