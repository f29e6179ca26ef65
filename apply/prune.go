package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
)

// pruner is the state of one prune.
type pruner struct {
	*run
	heldBack extent
	// kept is where the leftovers are that stay.
	kept    extent
	deleted []leftover
	// marked are the leftovers that are marked to keep.
	marked []leftover
}

// prune deletes the leftovers, and then shrinks the parent to what remains.
func (r *run) prune(ctx context.Context) error {
	// A kind is forgotten only on a fresh response. A failure marks every kind stale, and so holds them back.
	_ = r.client.Refresh(ctx)
	leftovers, heldBack := r.findLeftovers(ctx)
	p := &pruner{run: r, heldBack: heldBack, kept: newExtent()}
	p.marked = slices.DeleteFunc(slices.Clone(leftovers), func(l leftover) bool { return keepMarker(l.seen) == "" })
	deletes := slices.ContainsFunc(leftovers, func(l leftover) bool { return r.reasonToKeep(l) == nil })
	if deletes {
		if err := r.record(ctx, r.set.recorded, true); err != nil {
			return err
		}
	}
	slices.SortStableFunc(leftovers, func(a, b leftover) int { return cmp.Compare(r.pruneOrder(b), r.pruneOrder(a)) })
	for _, l := range leftovers {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		p.settle(ctx, l)
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	var lingering error
	if r.waits() {
		lingering = p.awaitGone(ctx)
		for _, change := range r.pruned {
			if change.Action == Pruned && change.Err != nil { // so that the next run waits for it too
				p.kept.include(change.identity())
			}
		}
	}
	if err := r.record(ctx, r.wanted().union(heldBack).union(p.kept), len(p.deleted) > 0); err != nil {
		return errors.Join(err, lingering)
	}
	return lingering
}

// pruneOrder is highest for what goes first: what may depend on something goes before it.
// What is kept comes after its owners, and before the Namespace or the CRD that would take it along.
func (r *run) pruneOrder(l leftover) int {
	stage := stageOf(l.identity().kind)
	if stage != definitions && r.reasonToKeep(l) != nil {
		return 1
	}
	return 2 * stage
}

func (p *pruner) settle(ctx context.Context, l leftover) {
	diff := p.diffOfDeletion(ctx, l)
	action, err := p.remove(ctx, &l)
	switch {
	case err == nil:
		l.Diff, p.deleted = diff, append(p.deleted, l)
	case l.standing != foreign:
		p.kept.include(l.identity())
	}
	if action == Skipped && p.goesWithItsOwner(l) {
		return // to report it as kept would be untrue
	}
	if action == Skipped && l.standing == member && keepMarker(l.seen) != "" &&
		stageOf(l.identity().kind) != definitions {
		p.warnOfKept(l, err.Error())
	}
	p.finish(&l.Change, action, err)
	p.pruned = append(p.pruned, l.Change)
}

func (p *pruner) warnOfKept(l leftover, reason string) {
	p.warn(p.set.warning(diag.PruneProtected, diag.Kept, l.subject(), "it has left the set, but is kept: "+reason))
}

// diffOfDeletion reads the whole object, of which the prune has listed only the metadata.
func (p *pruner) diffOfDeletion(ctx context.Context, l leftover) string {
	if !p.Diff || p.reasonToKeep(l) != nil {
		return ""
	}
	live, err := p.client.Kind(l.kind()).Namespace(l.Namespace).Get(ctx, l.Name, quiet())
	if err != nil {
		live = &unstructured.Unstructured{}
		live.SetGroupVersionKind(l.kind())
		live.SetName(l.Name)
	}
	return diffOf(l.Change, live, nil, false)
}

// reasonToKeep returns why an object must not be deleted, going by itself alone, or nil.
func (r *run) reasonToKeep(l leftover) error {
	switch {
	case l.standing == foreign:
		return errors.New("another set has adopted it, or it has lost the set's label")
	case l.standing == copied:
		return fmt.Errorf("it is a copy of a member; delete it, or remove its label %s", memberLabel)
	case l.standing == unproven:
		return fmt.Errorf(
			"nothing shows that %q applied it, and it may be someone's copy; delete it, or remove its label %s",
			r.FieldManager,
			memberLabel,
		)
	case keepMarker(l.seen) != "":
		return fmt.Errorf("it is marked to keep, by %s", keepMarker(l.seen))
	case l.seen.UID == "":
		return errors.New("its API gives it no UID, so it cannot be deleted safely")
	}
	return nil
}

// remove deletes only the version that was judged a member. If that has changed, it judges again.
func (p *pruner) remove(ctx context.Context, l *leftover) (_ Action, err error) {
	if l.seen.DeletionTimestamp != nil {
		return Pruned, nil // by an earlier run, and this one waits for it
	}
	if reason := p.protection(ctx, *l); reason != "" {
		p.warnOfKept(*l, reason)
		return Skipped, errors.New(reason)
	}
	objects := p.metadataOf(l.APIVersion, l.Kind, l.Namespace)
	for range maxConflicts {
		if reason := p.reasonToKeep(*l); reason != nil {
			return Skipped, reason
		}
		if err = objects.Delete(
			ctx,
			l.Name,
			append(p.callOptions(l.Change, strings.NewReplacer()), deletionOf(l.seen))...); !apierrors.IsConflict(
			err,
		) {
			break
		}
		current, getErr := objects.Get(ctx, l.Name, quiet())
		if getErr != nil {
			err = getErr
			break
		}
		was := l.seen.UID
		if p.judge(l, current); current.UID != was {
			return Skipped, errors.New("another object has taken its name")
		}
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return Pruned, err
}

// goesWithItsOwner reports whether a controller is about to delete an object, because this run has deleted all that own it.
func (p *pruner) goesWithItsOwner(l leftover) bool {
	if service := (identity{serviceKind, l.Namespace, l.Name}); l.identity().kind == (schema.GroupKind{Kind: "Endpoints"}) {
		return slices.ContainsFunc(p.deleted, func(d leftover) bool { return d.identity() == service })
	}
	stays := func(owner metav1.OwnerReference) bool {
		return !slices.ContainsFunc(p.deleted, func(d leftover) bool { return d.seen.UID == owner.UID })
	}
	return len(l.seen.OwnerReferences) > 0 && !slices.ContainsFunc(l.seen.OwnerReferences, stays)
}

// protection says why an object must stay for the sake of what would go with it, or returns "".
func (p *pruner) protection(ctx context.Context, l leftover) string {
	for _, dependent := range p.marked {
		if slices.ContainsFunc(
			dependent.seen.OwnerReferences,
			func(owner metav1.OwnerReference) bool { return owner.UID == l.seen.UID },
		) &&
			dependent.standing == member {
			return fmt.Sprintf("%s is marked to keep, and would go with it", dependent.subject())
		}
	}
	if stageOf(l.identity().kind) != definitions {
		return ""
	}
	holds := func(e extent) bool { return e.namespaces.Has(l.Name) }
	if l.identity().kind != namespaceKind {
		definition, err := fluent.As[crd.Definition](
			p.client.Kind(crd.GroupKind.WithVersion("")),
		).Get(ctx, l.Name, quiet())
		if err != nil {
			return "it could not be read: " + err.Error()
		}
		holds = func(e extent) bool { return e.kinds.Has(definition.Defines().String()) }
	}
	switch {
	case keepMarker(l.seen) != "":
		return "it is marked to keep, by " + keepMarker(l.seen)
	case l.identity() == identity{kind: namespaceKind, name: p.set.namespace}:
		return "the set's parent lives in it"
	case holds(p.wanted()):
		return "the set still has objects that would go with it"
	case holds(p.heldBack):
		return "what would go with it could not be listed"
	case holds(p.kept):
		return "an object that is kept would go with it"
	case !p.PruneDefinitions:
		return "deleting it would take all that is inside, and pruning Namespaces and CRDs was not allowed"
	}
	return ""
}
