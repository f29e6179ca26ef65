package plan

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// record corrects managedFields after a write, which may have added entries.
// If the write was merged on the client, it records the fields that an apply would have.
func (p *planner) record(current *unstructured.Unstructured) (Step, error) {
	isMerged := p.history.attempt().succeeded(toMerge)
	isTracked := fields.MapAt(p.result.Object, "metadata")["managedFields"] != nil ||
		p.live != nil && !p.managers.Ours.Fields.Empty() ||
		!skew.ReliableApply.MayBeIn(p.Release)
	takesOver := p.live != nil && (p.Force || len(p.TakeOver) > 0)
	if p.DryRun || !isTracked || !isMerged && !takesOver {
		return p.lookForLeftovers(p.result)
	}
	recorded := p.managersOf(current)
	next := recorded
	if isMerged {
		next = next.AsApplied(p.object.GetAPIVersion(), p.manifestFields())
	}
	if next = p.handover().Next(next, current); next.Equal(recorded) {
		return p.lookForLeftovers(p.result)
	}
	return p.writeManagers(toRecord, current, next)
}

func (p *planner) afterRecord(last Exchange) (Step, error) {
	isSameObject := last.Object != nil && last.Object.GetUID() == p.result.GetUID()
	switch {
	case apierrors.IsConflict(last.Err) && p.history.attempt().count(toRecord) <= maxConflicts:
		return p.step(Step{Verb: Get, Purpose: toReread, Quiet: true})
	case last.Err != nil && !apierrors.IsNotFound(last.Err):
		return Step{}, last.Err
	case last.Step.Purpose == toReread && isSameObject:
		return p.record(last.Object)
	}
	return p.lookForLeftovers(p.result) // they are recorded, or the object was deleted after the write
}

// writeManagers writes an object's managedFields, and nothing else.
func (p *planner) writeManagers(purpose Purpose, object *unstructured.Unstructured, m owners.Managers) (Step, error) {
	return p.patch(
		Step{Purpose: purpose, Manager: owners.Merger(p.FieldManager), Quiet: true},
		object,
		object.Object,
		&m,
	)
}
