package apply

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/plan"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/apply/internal/redact"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// factsFor returns the options and the facts about the cluster that the planner needs for an item.
func (r *run) factsFor(ctx context.Context, it *item) plan.Facts {
	kind, _ := r.describe(ctx, it.kind()) // if the kind has gone since prepare, the plan's read reports that
	note, _ := recall[objectNote](r, it.desired.ID)
	return plan.Facts{
		LastApplied:  note.fingerprint,
		FieldManager: r.FieldManager,
		Force:        r.Force,
		Adopt:        r.Adopt,
		DryRun:       r.DryRun,
		Diff:         r.Diff,
		TakeOver:     r.TakeOver,
		SetID:        r.set.ID,
		Release:      r.release(),
		Kind:         kind,
		CRD: func() *crd.Definition {
			// Without the CRD there is no proof that a version is gone, so nothing is migrated.
			definition, _ := r.definitionOf(ctx, it.desired.ID.Kind)
			return definition
		},
	}
}

// put creates or updates the object of an item.
func (r *run) put(ctx context.Context, it *item) (plan.Outcome, error) {
	return r.follow(ctx, it, it.desired, r.factsFor(ctx, it))
}

// follow sends each step of a plan, until the plan ends.
func (r *run) follow(ctx context.Context, it *item, desired prepare.Desired, facts plan.Facts) (plan.Outcome, error) {
	s := &sender{run: r, it: it}
	var history plan.History
	step, err := plan.Next(desired, facts, history)
	for err == nil && step.Verb != plan.Done {
		var reply plan.Reply
		reply.Object, reply.Err = s.send(ctx, step)
		history = append(history, plan.Exchange{Step: step, Reply: reply})
		step, err = plan.Next(desired, facts, history)
	}
	it.mayBeMember = it.mayBeMember || history.MayBeMember(r.set.ID)
	it.inDoubt = it.inDoubt || history.InDoubt()
	if err != nil {
		var seen []map[string]any
		for _, live := range history.Seen() {
			seen = append(seen, live.Object)
		}
		return plan.Outcome{}, redact.In(seen...).From(r.explain(ctx, it, err))
	}
	if !history.HasWritten() { // otherwise the write has already reported the warnings of the read
		for _, w := range s.heard {
			r.warnOfServer(desired.ID, it.secrets())(w)
		}
	}
	return step.Outcome, nil
}

// sender does the steps for one item. In a dry run it asks the server to store nothing.
type sender struct {
	*run
	it *item
	// heard is the server's warnings on the last read.
	heard diag.Warnings
}

func (s *sender) send(ctx context.Context, step plan.Step) (*unstructured.Unstructured, error) {
	objects, name := s.objectsOf(s.it), s.it.Name
	switch step.Verb {
	case plan.Get:
		s.heard = nil
		return getIfExists(ctx, objects, name, fluent.OnWarning(func(w diag.Warning) { s.heard = append(s.heard, w) }))
	case plan.Apply:
		return objects.Apply(ctx, step.Object, s.options(step)...)
	case plan.Create:
		return objects.Create(ctx, step.Object, s.options(step)...)
	case plan.Patch:
		return objects.Patch(ctx, name, types.MergePatchType, step.MergePatch, s.options(step)...)
	case plan.Delete:
		return nil, deleteVersion(ctx, objects, step.Object, s.options(step)...)
	case plan.Claim:
		return nil, s.claimSet(ctx)
	case plan.Validate:
		return nil, s.validate(ctx, s.it, step.Object != nil)
	case plan.CheckDependents:
		return nil, s.checkDependents(ctx, step.Object)
	case plan.AwaitGone:
		return nil, poll(ctx, s.WaitTimeout, func(ctx context.Context) (bool, error) {
			_, reason := whyNotGone(ctx, objects, step.Object)
			return reason == nil, reason
		})
	default:
		return nil, fmt.Errorf("%w: the step %q", errors.ErrUnsupported, step.Verb)
	}
}

func (s *sender) options(step plan.Step) []fluent.Option {
	options := []fluent.Option{quiet()}
	if !step.Quiet {
		options[0] = fluent.OnWarning(s.warnOfServer(s.it.desired.ID, s.it.secrets()))
	}
	if step.Trial || s.DryRun {
		options = append(options, fluent.DryRun())
	}
	if step.Manager != "" {
		options = append(options, fluent.FieldManager(step.Manager))
	}
	if step.Force {
		options = append(options, fluent.Force())
	}
	if step.Strict {
		options = append(options, fluent.Query("fieldValidation", "Strict"))
	}
	return options
}

// getIfExists returns nil for an object that is not there.
func getIfExists(
	ctx context.Context,
	in objects,
	name string,
	onWarning fluent.Option,
) (*unstructured.Unstructured, error) {
	live, err := in.Get(ctx, name, onWarning)
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // absence is a result
	}
	return live, err
}

// deleteVersion is the only way in which this package deletes. It deletes only the version of an object that was judged.
func deleteVersion(ctx context.Context, in objects, judged metav1.Object, options ...fluent.Option) error {
	unchanged := &metav1.Preconditions{UID: new(judged.GetUID())}
	if version := judged.GetResourceVersion(); version != "" {
		unchanged.ResourceVersion = &version
	}
	deletion := metav1.DeleteOptions{
		Preconditions:     unchanged,
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	err := in.Delete(ctx, judged.GetName(), append(options, fluent.Deletion(deletion))...)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// release is the minor release that the server acts as, or 0 if that is not known.
func (r *run) release() uint {
	return skew.Minor(r.client.Catalog().EffectiveVersion())
}
