package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/apply/internal/redact"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

// pruner is the state of one prune. The sweep of package applyset gives the verdicts.
type pruner struct {
	*run
	sweep *applyset.Sweep
	// announced is set once the parent says that members are being deleted.
	announced bool
	deleted   []deletion
}

// deletion is a member that was deleted, and that may not be gone yet.
type deletion struct {
	object *applyset.Object
	change *Change
}

func (r *run) skipPrune(reason string) {
	if r.Prune {
		r.warnOfSet(diag.PruneSkipped, diag.Skipped, r.Set, "nothing was pruned, because "+reason)
	}
}

// prune deletes the leftovers, and then shrinks the parent to what remains.
func (r *run) prune(ctx context.Context) error {
	listed := r.listSet(ctx)
	r.warnOfListing(listed)
	survey, _ := r.survey(listed) // every object of the input was applied, and so was seen
	survey.IsAlone = !r.ledger.IsContested()
	p := &pruner{run: r, sweep: applyset.NewSweep(survey)}
	for _, it := range r.items {
		if it.replaced != "" {
			p.sweep.Replaced(it.replaced)
		}
	}
	r.protectFromPrune(ctx, p.sweep)
	for _, o := range p.sweep.Leftovers() {
		if err := p.settle(ctx, o); err != nil {
			return err
		}
	}
	lingering := p.awaitGone(ctx)
	if err := context.Cause(ctx); err != nil && lingering == nil {
		return err
	}
	return errors.Join(r.record(ctx, r.ledger.Shrink(p.sweep.Remaining(), p.announced)), lingering)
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
func (p *pruner) settle(ctx context.Context, o *applyset.Object) error {
	if err := context.Cause(ctx); err != nil {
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
		p.finish(change, Failed, "", failure)
	case verdict.Fate == applyset.Keep:
		p.sweep.Stays(o)
		if verdict.IsProtected {
			p.warnOfSet(
				diag.PruneProtected,
				diag.Kept,
				o.ID.String(),
				"it has left the set, but is kept: "+verdict.Reason.Error(),
			)
		}
		p.finish(change, Skipped, "", verdict.Reason)
	case verdict.Fate == applyset.Delete, verdict.Fate == applyset.Terminating && p.waits():
		p.sweep.Deleted(o)
		p.deleted = append(p.deleted, deletion{o, change})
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

func (p *pruner) announce(ctx context.Context) error {
	if p.announced {
		return nil
	}
	p.announced = true
	return p.record(ctx, p.ledger.Announce(time.Now()))
}

// remove deletes only the version that was judged. If that has changed, it returns the later version and the verdict on that.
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
			return current, applyset.Verdict{
				Fate:   applyset.Keep,
				Reason: errors.New("another object has taken its name"),
			}, nil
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

// awaitGone waits for what was pruned, if the run waits. The parent goes on recording what has not gone.
func (p *pruner) awaitGone(ctx context.Context) error {
	if !p.waits() {
		return nil
	}
	var pending []*awaited
	for _, d := range p.deleted {
		check := func(ctx context.Context) error {
			return whyNotGone(
				ctx,
				p.client.Kind(d.object.Kind()).Namespace(d.change.Namespace),
				d.change.Name,
				d.object.GetUID(),
			)
		}
		pending = append(pending, &awaited{change: d.change, reason: errors.New("it is being deleted"), check: check})
	}
	err := p.await(ctx, pending, "not gone")
	for _, d := range p.deleted {
		if d.change.Err != nil {
			p.sweep.Lingers(d.object)
		}
	}
	return err
}

func whyNotGone(ctx context.Context, in objects, name string, uid types.UID) error {
	current, err := metadataOf(in).Get(ctx, name, quiet())
	switch {
	case isOutdated(err), err == nil && current.UID != uid:
		return nil
	case err != nil:
		return err
	}
	return ready.WhyTerminating(current)
}
