package applyset

import (
	"cmp"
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

	// Input is the input's objects that exist, and Parent is nil unless there is a parent that must stay.
	Input  []*Object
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
	remaining []kinds.ID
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
	var kept []*Object
	for _, o := range survey.Labelled {
		isSeen := seenIDs.Has(o.ID) || o.GetUID() != "" && seenUIDs.Has(o.GetUID())
		if seenUIDs.Insert(o.GetUID()); isSeen || s.standingOf(o) == Foreign {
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
	if survey.Parent != nil {
		s.Protect(survey.Parent, "is the set's parent")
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

func (s *Sweep) protectKept(o *Object) {
	if KeepMarker(o) != "" {
		s.Protect(o, "is marked to keep")
	} else {
		s.Protect(o, "is kept")
	}
}

// ProtectClaims protects the claims that are marked to keep. One that a StatefulSet has made is no member.
func (s *Sweep) ProtectClaims(claims []*Object) {
	for _, claim := range claims {
		if KeepMarker(claim) != "" {
			s.protectKept(claim)
		}
	}
}

// ProtectMembers protects every member, for a deletion that is no prune.
func (s *Sweep) ProtectMembers() {
	for _, o := range s.leftovers {
		if s.standingOf(o) == Member {
			s.Protect(o, "is a member of the set")
		}
	}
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

// Leftovers returns the objects that have left the input. What may depend on an object comes before it.
// What is no member comes after its owners, and before the Namespace or the CRD that would take it along.
func (s *Sweep) Leftovers() []*Object {
	place := func(o *Object) int {
		switch stage := kinds.StageOf(o.ID.Kind); {
		case o.ID == s.survey.Set.Home():
			return -1
		case stage != kinds.Definitions && s.standingOf(o) != Member:
			return 1
		default:
			return 2 * int(stage)
		}
	}
	ordered := slices.Clone(s.leftovers)
	slices.SortStableFunc(ordered, func(a, b *Object) int { return cmp.Compare(place(b), place(a)) })
	return ordered
}

// Candidates returns the leftovers that nothing but the graph can still save.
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
	// Follows is no member, and goes by itself. To report it as kept would be untrue.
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
			return fmt.Errorf(
				"nothing shows that %q applied it, and it may be someone's copy; %s",
				s.survey.FieldManager,
				remedy,
			)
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
			"deleting it would take all that is inside, which needs PruneDefinitions (--prune-definitions)",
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
	s.Lingers(o)
}

// Lingers notes that the parent must still record a leftover.
func (s *Sweep) Lingers(o *Object) {
	if s.standingOf(o) != Foreign {
		s.remaining = append(s.remaining, o.ID)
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
