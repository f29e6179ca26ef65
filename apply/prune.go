package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/redact"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

// pruner is the state of one prune. Its sweep decides what is deleted.
type pruner struct {
	*run
	sweep *applyset.Sweep
	// announced is set once the parent says that members are being deleted.
	announced bool
	// deleted are the members that were deleted, and that may not be gone yet.
	deleted []deletion
	// isRefusedFinalizer is set if the server has refused to delete an object that a controller must finalize.
	isRefusedFinalizer bool
}

// deletion is a member that was deleted, and that may not be gone yet.
type deletion struct {
	object *applyset.Object
	change *Change
}

const definitionsRemedy = "Namespaces and CRDs are deleted only with --prune-definitions."

var errHeldUp = errors.New("it is deleted only after the objects of an earlier stage are gone")

func (r *run) skipPrune(reason string) {
	if r.Prune {
		r.warnOfSet(diag.PruneSkipped, diag.Skipped, r.Set, "nothing was pruned, because "+reason)
	}
}

// prune deletes the leftovers, and then shrinks the parent to what remains.
func (r *run) prune(ctx context.Context) error {
	forget[setNote](r, r.set.Parent()) // until the prune ends well
	listed := r.listSet(ctx)
	r.warnOfListing(listed)
	survey := r.survey(listed)
	survey.IsAlone = !r.ledger.IsContested()
	p := &pruner{run: r, sweep: applyset.NewSweep(survey)}
	for _, it := range r.items {
		if it.replaced != "" {
			p.sweep.Replaced(it.replaced)
		}
	}
	r.protectFromPrune(ctx, p.sweep)
	unfinished := p.sweepStages(ctx)
	if unfinished != nil && !errors.As(unfinished, new(*WaitError)) {
		return unfinished
	}
	if err := p.settleParent(ctx); err != nil {
		return errors.Join(err, unfinished)
	}
	if unfinished != nil || r.removesSet {
		return unfinished // not wrapped, because a caller may assert its type
	}
	isLeft := func(change *Change) bool { return change.Action != Pruned }
	if len(listed.unlisted) == 0 && !slices.ContainsFunc(r.pruned, isLeft) {
		r.swept = r.sweepDigest()
	}
	r.noteSet()
	return nil
}

// settleParent records where members remain, or deletes the parent of a set that has ended.
func (p *pruner) settleParent(ctx context.Context) error {
	if !p.sweep.KeepsParent() {
		return p.deleteParent(ctx)
	}
	if p.removesSet {
		const message = "the set still has members, so its parent is kept"
		warning := p.setWarning(diag.PruneProtected, diag.Kept, p.set.Parent().String(), message)
		warning.Remedy = "Delete the set again when those members may be deleted."
		if !p.PruneDefinitions {
			warning.Remedy += " " + definitionsRemedy
		}
		p.warn(warning)
	}
	return p.record(ctx, p.ledger.Shrink(p.sweep.Remaining(), p.announced))
}

// sweepStages settles each leftover. With Wait, a stage begins only when the one before it has gone.
func (p *pruner) sweepStages(ctx context.Context) (unfinished error) {
	stages := p.sweep.Stages(p.Wait)
	for i, stage := range stages {
		// An object of an earlier stage may still need its controller.
		isHeldUp := unfinished != nil || p.Wait && p.isRefusedFinalizer
		for _, o := range stage {
			if err := p.settle(ctx, o, isHeldUp); err != nil {
				return err
			}
		}
		if unfinished == nil {
			unfinished = p.awaitGone(ctx, i == len(stages)-1)
		}
	}
	p.warnOfDisorder()
	return cmp.Or(unfinished, context.Cause(ctx))
}

func (r *run) warnOfListing(listed listing) {
	for _, u := range listed.unlisted {
		var where string
		if len(u.Namespaces) == 1 && u.Namespaces[0] != "" {
			where = " in " + u.Namespaces[0]
		}
		message := fmt.Sprintf("nothing of this kind was pruned%s, because it could not be listed: %v", where, u.Err)
		r.warnOfSet(diag.PruneHeldBack, diag.Kept, u.Kind.String(), message)
	}
	for _, kind := range listed.gone {
		if r.defined[kind] == nil {
			r.warnOfSet(diag.KindGone, diag.Skipped, kind.String(), errKindGone.Error()+", so the set forgets it")
		}
	}
}

// settle carries out the verdict on one leftover. Its error ends the prune.
func (p *pruner) settle(ctx context.Context, o *applyset.Object, isHeldUp bool) error {
	if err := context.Cause(ctx); err != nil && !isHeldUp {
		return err
	}
	kind := o.Kind()
	change := &Change{
		APIVersion: kind.GroupVersion().String(),
		Kind:       kind.Kind,
		Namespace:  o.ID.Namespace,
		Name:       o.ID.Name,
	}
	verdict := p.sweep.Judge(o)
	if verdict.Fate == applyset.Delete && isHeldUp {
		verdict = applyset.Verdict{Fate: applyset.Keep, Reason: errHeldUp}
	}
	var diff string
	var failure error
	if verdict.Fate == applyset.Delete {
		if err := p.announce(ctx); err != nil {
			return err
		}
		diff = p.diffOfDeletion(ctx, *change)
		o, verdict, failure = p.remove(ctx, o)
	}
	switch {
	case failure != nil:
		p.sweep.Stays(o)
		p.isRefusedFinalizer = p.isRefusedFinalizer || applyset.NeedsController(o)
		p.finish(change, Failed, "", failure)
	case verdict.Fate == applyset.Keep:
		p.sweep.Stays(o)
		if verdict.IsProtected {
			p.warnOfKept(o, verdict.Reason)
		}
		p.finish(change, Skipped, "", verdict.Reason)
	case verdict.Fate == applyset.Delete, verdict.Fate == applyset.Terminating && p.Wait:
		p.sweep.Deleted(o)
		forget[objectNote](p.run, o.ID)
		p.deleted = append(p.deleted, deletion{o, change})
		if isHeldUp {
			p.sweep.Lingers(o)
		}
		p.finish(change, Pruned, diff, nil)
	case verdict.Fate == applyset.Terminating:
		p.sweep.Deleted(o)
		return nil
	default:
		return nil
	}
	p.pruned = append(p.pruned, change)
	return nil
}

func (p *pruner) warnOfKept(o *applyset.Object, reason error) {
	message := reason.Error()
	if !p.removesSet {
		message = "it has left the set, but is kept: " + message
	}
	warning := p.setWarning(diag.PruneProtected, diag.Kept, o.ID.String(), message)
	if kinds.StageOf(o.ID.Kind) == kinds.Definitions && !p.PruneDefinitions {
		warning.Remedy = definitionsRemedy
	}
	p.warn(warning)
}

func (p *pruner) announce(ctx context.Context) error {
	if p.announced {
		return nil
	}
	p.announced = true
	return p.record(ctx, p.ledger.Announce(time.Now()))
}

// remove deletes the version of an object that was judged. If the object has changed, remove judges it again.
// It returns the last version that it saw, and the verdict on that version.
func (p *pruner) remove(
	ctx context.Context,
	o *applyset.Object,
) (_ *applyset.Object, verdict applyset.Verdict, err error) {
	options := []fluent.Option{fluent.OnWarning(p.warnOfServer(o.ID, redact.In()))}
	if p.DryRun {
		options = append(options, fluent.DryRun())
	}
	for range maxConflicts {
		err = deleteVersion(ctx, p.client.Kind(o.Kind()).Namespace(o.ID.Namespace), o, options...)
		if !apierrors.IsConflict(err) {
			break
		}
		current, unread := p.readObject(ctx, o.Kind(), o.ID.Namespace, o.ID.Name)
		switch {
		case apierrors.IsNotFound(unread):
			return o, verdict, nil
		case unread != nil:
			return o, verdict, unread
		case current.GetUID() != o.GetUID():
			reason := errors.New("another object has taken its name")
			return current, applyset.Verdict{Fate: applyset.Keep, Reason: reason}, nil
		}
		o, verdict = current, p.sweep.Judge(current)
		if verdict.Fate != applyset.Delete {
			return o, verdict, nil
		}
	}
	return o, verdict, err
}

// diffOfDeletion reads the whole object, of which the prune has listed only the metadata.
func (p *pruner) diffOfDeletion(ctx context.Context, about Change) string {
	if !p.Diff {
		return ""
	}
	live, err := p.client.Kind(about.kind()).Namespace(about.Namespace).Get(ctx, about.Name, quiet())
	if err != nil {
		live = &unstructured.Unstructured{}
		live.SetGroupVersionKind(about.kind())
		live.SetName(about.Name)
	}
	return diffOf(about, live, nil, false)
}
