package plan

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/text"
)

// An update may be invalid because of a field that is not in the manifest, and that server-side apply keeps
// since it is not ours: a default, or what another manager has added. kubectl would remove it.
// So do we, if a trial shows that this helps, and if the field has no other owner or the apply is forced.

// namedFields is how many fields a message names.
const namedFields = 10

// obstacles returns the sets of fields that are worth a trial, the smallest first. There is one round of trials in an attempt.
func (p *planner) obstacles(refusal error) (removals [][]fieldpath.Path) {
	if p.history.attempt().count(toTryRemoval) > 0 {
		return nil
	}
	kept := p.merged(nil)
	isGone := func(path fieldpath.Path) bool { return !fields.Has(kept, path) }
	displaced := slices.DeleteFunc(fields.Displaced(p.live.Object, p.object.Object, p.shape()), isGone)
	if len(displaced) > 0 || cause.StoredNull.In(refusal) { // a merge alone stores no null
		removals = append(removals, displaced)
	}
	former := p.handover().FormerFields(p.managers, p.live)
	abandoned := fields.Abandoned(former, fieldpath.NewSet(), p.object.Object, p.live.Object)
	abandoned = slices.DeleteFunc(abandoned, func(path fieldpath.Path) bool {
		return isGone(path) || strings.HasPrefix(path.String(), ".metadata")
	})
	if len(abandoned) > 0 {
		removals = append(removals, slices.Concat(displaced, abandoned))
	}
	return removals
}

func (p *planner) clearTheWay(refusal error) (Step, error) {
	p.failure, p.removals = refusal, p.obstacles(refusal)
	return p.tryRemoval()
}

func (p *planner) tryRemoval() (Step, error) {
	trial := Step{Purpose: toTryRemoval, Manager: owners.Merger(p.FieldManager), Trial: true, Quiet: true}
	return p.patch(trial, p.live, p.merged(p.removals[0]), &p.managers)
}

func (p *planner) afterTryRemoval(tried Reply) (Step, error) {
	removed := p.removals[0]
	p.removals = p.removals[1:]
	switch {
	case apierrors.IsInvalid(tried.Err) && len(p.removals) > 0:
		return p.tryRemoval()
	case apierrors.IsInvalid(tried.Err):
		return p.remedy(p.failure)
	case tried.Err != nil:
		return p.remedy(tried.Err)
	}
	if owned := p.lostByOthers(tried.Object); len(owned) > 0 && !p.Force {
		const format = "%w. What is not in the manifest stays in its way: %s. Force (--force-conflicts) removes it"
		return Step{}, fmt.Errorf(format, p.failure, text.List(owned, namedFields))
	}
	if len(removed) == 0 {
		return p.mergeInSilence()
	}
	reason := "server-side apply cannot remove " + text.List(fields.Names(removed...), namedFields)
	return p.mergeOnClient(merge{reason, removed})
}

// lostByOthers names each field of another manager that a plain merge keeps, and that a trial's result lacks.
func (p *planner) lostByOthers(tried *unstructured.Unstructured) (owned []string) {
	kept := p.merged(nil)
	for _, other := range p.managers.Others {
		lost := fields.Within(other.Fields, kept).Difference(fields.Within(other.Fields, tried.Object))
		for path := range lost.Leaves().All() {
			owned = append(owned, fmt.Sprintf("%s, owned by %q", fields.Names(path)[0], other.Manager))
		}
	}
	return owned
}
