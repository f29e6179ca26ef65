package applyset

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// stage is a place in the order of a prune that waits for each stage.
type stage int

const (
	// finalized are the custom resources, and whatever else a controller must finalize. A later stage may delete that controller.
	finalized stage = iota
	// interceptors go while their backends still run, or they would fail the requests of the later stages.
	interceptors
	// workloads go together with their rights and the rest.
	workloads
	definitions
	// aboveParent is what takes the parent along, such as its Namespace. It is last, because nothing can be recorded afterwards.
	aboveParent
	stageCount
)

// laterFinalizers are the beginnings of the finalizers that wait for pods, for claims or for Services.
// Kubernetes itself removes most of them. A wait for one of them in the first stage would never end.
var laterFinalizers = []string{
	metav1.FinalizerDeleteDependents,
	metav1.FinalizerOrphanDependents,
	"kubernetes.io/", // the protection of claims, volumes and their classes
	"external-provisioner.volume.kubernetes.io/",
	"external-attacher/",
	"resource.kubernetes.io/delete-protection",
	"networking.k8s.io/service-cidr-finalizer",
}

func waitsForLaterStage(finalizer string) bool {
	return slices.ContainsFunc(laterFinalizers, func(start string) bool { return strings.HasPrefix(finalizer, start) })
}

// NeedsController reports whether an object has a finalizer whose controller must outlive it.
func NeedsController(o metav1.Object) bool {
	return slices.ContainsFunc(o.GetFinalizers(), func(finalizer string) bool { return !waitsForLaterStage(finalizer) })
}

// WaitsForLaterStage reports whether a deleted object is held only by finalizers that a later stage may release.
func WaitsForLaterStage(o metav1.Object) bool {
	return len(o.GetFinalizers()) > 0 && !NeedsController(o)
}

// MayServeController reports whether a controller may need an object to do its work: a workload, or its rights.
func MayServeController(o *Object) bool {
	group := o.ID.Kind.Group
	return group == "apps" || group == "rbac.authorization.k8s.io" || o.ID.Kind == kinds.ServiceAccount ||
		o.ID.Kind == kinds.Pod
}

// Stages returns the objects that have left the input, in the order in which they are judged and deleted.
//
// Without waits there is one stage, in the reverse order of an apply, and then what would take the parent along.
func (s *Sweep) Stages(waits bool) [][]*Object {
	stages := make([][]*Object, stageCount)
	above := s.aboveParent()
	for _, o := range s.leftovers {
		place := workloads
		switch {
		case above.Has(o.ID):
			place = aboveParent
		case waits:
			place = s.stageOf(o)
		}
		stages[place] = append(stages[place], o)
	}
	for _, objects := range stages {
		slices.SortStableFunc(objects, func(a, b *Object) int { return cmp.Compare(s.rank(b), s.rank(a)) })
	}
	return slices.DeleteFunc(stages, func(objects []*Object) bool { return len(objects) == 0 })
}

func (s *Sweep) stageOf(o *Object) stage {
	switch applied := kinds.StageOf(o.ID.Kind); {
	case applied == kinds.Definitions:
		return definitions
	case s.standingOf(o) != Member:
		return workloads
	case kinds.IsCustom(o.ID.Kind), NeedsController(o):
		return finalized
	case applied == kinds.Interceptors:
		return interceptors
	}
	return workloads
}

// rank is highest for what goes first within a stage: what may depend on an object goes before it.
// What is no member comes after its owners, and before the Namespace or the CRD that would take it along.
func (s *Sweep) rank(o *Object) int {
	applied := kinds.StageOf(o.ID.Kind)
	if applied != kinds.Definitions && s.standingOf(o) != Member {
		return 1
	}
	return 2 * int(applied)
}
