package plan

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/crd"
)

// Facts are the run's options, and what it knows of the cluster.
type Facts struct {
	FieldManager               string
	Force, Adopt, DryRun, Diff bool
	TakeOver                   []string
	// SetID is "" if the run names no set.
	SetID string
	// Release is the server's minor release, or 0 if that is not known.
	Release uint
	Kind    prepare.Kind
	// LastApplied is how an earlier run has left the object, if that is known.
	LastApplied Fingerprint
	// CRD returns the kind's CRD, or nil if there is none that may be read. It may cost a request.
	CRD func() *crd.Definition
}

// planner is one call of [Next].
type planner struct {
	Facts
	draft
	desired prepare.Desired
	history History
}

// Next returns the next step for an object, or the error that it fails with. It changes none of its arguments.
func Next(desired prepare.Desired, facts Facts, history History) (Step, error) {
	p := &planner{Facts: facts, desired: desired, history: history}
	if len(history) == 0 {
		return p.read()
	}
	p.draft = history.last().Step.draft
	step, err := p.proceed(history.last())
	if err != nil {
		return p.fail(err)
	}
	return step, nil
}

// proceed goes on from the last step.
func (p *planner) proceed(last Exchange) (Step, error) {
	// These expect to fail at times, and read the error themselves.
	switch last.Step.Purpose {
	case toTryInVain:
		return p.afterTryInVain(last.Reply)
	case toTryMerge:
		return p.afterTryMerge(last.Reply)
	case toRecord, toReread:
		return p.afterRecord(last)
	case toTryRemoval:
		return p.afterTryRemoval(last.Reply)
	case toTryDefaults:
		return p.afterTryDefaults(last.Reply)
	case toSpareOthers, toTryReplacement, toStayInSet, toDelete, toAwaitGone, toPreview:
		return p.proceedToRecreate(last)
	case toHandBack:
		return Step{}, p.failure
	default:
	}
	if last.Err != nil {
		return p.remedy(last.Err)
	}
	switch last.Step.Purpose {
	case toRead:
		return p.afterRead(last.Object)
	case toJoin:
		return p.write()
	case toHandOver:
		p.live = last.Object
		return p.route()
	case toTryAcross:
		return p.afterTryAcross(last.Object)
	case toValidate:
		return p.afterValidate()
	case toApply, toMerge:
		p.result = last.Object
		return p.record(last.Object)
	case toKeepBooks:
		return p.finish(last.Object)
	default:
		return Step{}, fmt.Errorf("no step follows the purpose %q", last.Step.Purpose)
	}
}

// step completes a step with what the plan has worked out.
func (p *planner) step(s Step) (Step, error) {
	s.draft = p.draft
	return s, nil
}

func (p *planner) read() (Step, error) {
	return Step{Verb: Get, Purpose: toRead}, nil
}

func (p *planner) afterRead(live *unstructured.Unstructured) (Step, error) {
	if err := p.begin(live); err != nil {
		return Step{}, err
	}
	isMember := live != nil && p.isMemberOf(setOf(live))
	switch {
	case p.SetID == "" && isMember: // an apply that names no set leaves a member in its own
		p.setID = setOf(live)
	case p.SetID == "", isMember && setOf(live) == p.SetID:
	case live != nil && p.desired.CreateOnly && !p.wasMadeForASet():
		return p.finish(live)
	default:
		return p.step(Step{Verb: Claim, Purpose: toJoin})
	}
	return p.write()
}

// begin starts an attempt from the live object. It fails for the parent of a set, and for another set's member.
func (p *planner) begin(live *unstructured.Unstructured) error {
	p.draft = draft{before: live, live: live, setID: p.SetID}
	switch {
	case live == nil:
	case applyset.IsParent(live) && !p.isMemberOf(p.SetID) && (p.SetID != "" || !applyset.IsParent(p.desired.Object)):
		return errors.New(
			"it is the parent of a set, which no manifest may change or adopt; give one of them another name",
		)
	case p.SetID != "" && setOf(live) != "" && setOf(live) != p.SetID && !p.Adopt:
		return fmt.Errorf(
			"it belongs to another set, which would lose it; remove it there first, or take it with Adopt (--adopt). "+
				"To find that set: kubectl get configmaps -A -l %s=%s",
			applyset.IDLabel, setOf(live),
		)
	}
	return nil
}

func setOf(object *unstructured.Unstructured) string {
	return object.GetLabels()[applyset.MemberLabel]
}

func (p *planner) isMemberOf(setID string) bool {
	return applyset.StandingOf(p.live, p.desired.ID.Kind, setID, p.FieldManager) == applyset.Member
}

// wasMadeForASet reports whether an apply with a set has created the object. Only then may a create-only object join one.
// The parent's Namespace is made with its mark, before it can have the label.
func (p *planner) wasMadeForASet() bool {
	mark := p.live.GetAnnotations()[applyset.MarkAnnotation]
	return setOf(p.live) != "" || mark == applyset.MarkOf(p.SetID, p.desired.ID)
}

// write creates or updates the object. By now the parent has this run's claim, if one is needed.
func (p *planner) write() (Step, error) {
	if err := p.copyDesired(); err != nil {
		return Step{}, err
	}
	switch {
	case p.live == nil:
		return p.create()
	case p.desired.CreateOnly:
		return p.keepBooks()
	}
	return p.update()
}

func (p *planner) copyDesired() error {
	p.object = p.desired.Object.DeepCopy()
	if p.setID == "" {
		return nil
	}
	return applyset.Enroll(p.object, p.setID, p.desired.ID)
}

// neverCurrent is a resourceVersion that no object has. An apply with it creates the object, and conflicts if that exists.
const neverCurrent = "1"

// create applies a new object. That fails with a conflict if another run has just created it.
func (p *planner) create() (Step, error) {
	p.object.SetUID("") // as kubectl does, for a manifest that was exported from another cluster
	p.object.SetResourceVersion(neverCurrent)
	return p.apply()
}

// keepBooks updates only the set's label, the mark and the markers to keep, on a create-only object that exists.
func (p *planner) keepBooks() (Step, error) {
	if p.SetID == "" {
		return p.finish(p.live)
	}
	wanted := p.live.DeepCopy()
	err := errors.Join(applyset.Enroll(wanted, p.SetID, p.desired.ID), applyset.CopyKeepMarkers(wanted, p.object))
	switch {
	case err != nil:
		return Step{}, err
	case reflect.DeepEqual(wanted, p.live):
		return p.finish(p.live)
	}
	return p.patch(Step{Purpose: toKeepBooks, Manager: p.FieldManager}, p.live, wanted.Object, nil)
}

func (p *planner) update() (Step, error) {
	recorded := p.managersOf(p.live)
	p.fit(recorded)
	handsOver := !p.managers.Equal(recorded)
	if !handsOver && (p.isApplied() || p.isRemembered()) {
		return p.lookForLeftovers(p.live)
	}
	if version := p.object.GetResourceVersion(); version != "" && version != p.live.GetResourceVersion() {
		reason := errors.New("it has changed since the manifest's metadata.resourceVersion; remove that field")
		return Step{}, apierrors.NewConflict(
			schema.GroupResource{Resource: p.desired.ID.Kind.Kind},
			p.desired.ID.Name,
			reason,
		)
	}
	if handsOver {
		return p.handOver()
	}
	return p.route()
}

// handOver stores the new managers ahead of the write.
func (p *planner) handOver() (Step, error) {
	if p.DryRun {
		return p.route()
	}
	return p.writeManagers(toHandOver, p.live, p.managers)
}

// apply applies the object server-side.
func (p *planner) apply() (Step, error) {
	if reason := p.reasonNotToTryApply(); reason != "" {
		return p.mergeOnClient(merge{reason: reason})
	}
	return p.step(Step{Verb: Apply, Purpose: toApply, Object: p.object, Manager: p.FieldManager, Force: p.Force})
}

func (p *planner) tryApply(purpose Purpose) (Step, error) {
	return p.step(Step{
		Verb:    Apply,
		Purpose: purpose,
		Object:  p.object,
		Manager: p.FieldManager,
		Force:   p.Force,
		Trial:   true,
		Quiet:   true,
	})
}

func (p *planner) managersOf(object *unstructured.Unstructured) owners.Managers {
	return owners.Of(object, p.FieldManager)
}

func (p *planner) warn(code diag.Code, action diag.Action, message string) {
	p.warnings = append(slices.Clip(p.warnings), diag.Warning{Code: code, Action: action, Message: message})
}
