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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
)

// leftover is a member of the set that is not in the input.
type leftover struct {
	Change
	uid types.UID
	// mayBeCopy is set if something other than an apply gave it the set's label.
	mayBeCopy bool
}

// prune deletes the leftovers, and then shrinks the parent to what remains.
func (r *run) prune(ctx context.Context) error {
	// A kind is forgotten only on a fresh answer. A failure marks every kind stale, and so holds them back.
	_ = r.client.Refresh(ctx)
	remains, heldBack := r.wanted(), sets.New[string]()
	leftovers := r.findLeftovers(ctx, heldBack)
	if len(heldBack) > 0 {
		remains = extent{remains.kinds.Union(heldBack), r.set.recorded.namespaces.Clone()}
	}
	// What may depend on something goes before it.
	slices.SortStableFunc(leftovers, func(a, b leftover) int { return cmp.Compare(stageOf(b.identity().kind), stageOf(a.identity().kind)) })
	for _, l := range leftovers {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		action, err := r.remove(ctx, l, heldBack)
		if err != nil {
			remains.include(l.identity())
		}
		r.finish(&l.Change, action, err)
		r.pruned = append(r.pruned, l.Change)
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return r.record(ctx, remains)
}

func (r *run) findLeftovers(ctx context.Context, heldBack sets.Set[string]) (leftovers []leftover) {
	// One object can be served by two groups, as an Ingress was, so the UID is what counts.
	seen, wanted := sets.New[types.UID](), sets.New[identity]()
	for _, it := range r.items {
		seen.Insert(it.uid)
		wanted.Insert(it.identity())
	}
	seen.Delete("")
	for _, kind := range sets.List(r.set.recorded.kinds) {
		members, err := r.membersOf(ctx, schema.ParseGroupKind(kind))
		if err != nil {
			heldBack.Insert(kind)
			r.warn(r.set.warning(diag.PruneHeldBack, diag.Kept, kind, "nothing of this kind was pruned, because it could not be listed: "+err.Error()))
			continue
		}
		for _, member := range members {
			if !seen.Has(member.uid) && !wanted.Has(member.identity()) {
				leftovers = append(leftovers, member)
			}
			if member.uid != "" {
				seen.Insert(member.uid)
			}
		}
	}
	return leftovers
}

func (r *run) remove(ctx context.Context, l leftover, heldBack sets.Set[string]) (Action, error) {
	if stageOf(l.identity().kind) == definitions {
		if reason := r.protection(ctx, l, heldBack); reason != "" {
			r.warn(r.set.warning(diag.PruneProtected, diag.Kept, l.subject(), "it has left the set, but is kept: "+reason))
			return Skipped, errors.New(reason)
		}
	}
	if l.mayBeCopy {
		return Skipped, fmt.Errorf("it was not applied, and may be someone's copy; delete it, or remove its label %s", memberLabel)
	}
	if l.uid == "" {
		return Skipped, errors.New("its API gives it no UID, so it cannot be deleted safely")
	}
	deletion := fluent.Deletion(metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &l.uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	kind := schema.FromAPIVersionAndKind(l.APIVersion, l.Kind)
	switch err := r.client.Kind(kind).Namespace(l.Namespace).Delete(ctx, l.Name, append(r.callOptions(l.Change, strings.NewReplacer()), deletion)...); {
	case apierrors.IsNotFound(err):
		return Pruned, nil
	case apierrors.IsConflict(err):
		return Skipped, fmt.Errorf("another object has taken its name: %w", err)
	default:
		return Pruned, err
	}
}

// protection says why a Namespace or a CRD must stay, or returns "".
func (r *run) protection(ctx context.Context, l leftover, heldBack sets.Set[string]) string {
	wanted := r.wanted()
	if l.identity().kind == namespaceKind {
		switch {
		case l.Name == r.set.namespace:
			return "the set's parent lives in it"
		case wanted.namespaces.Has(l.Name):
			return "the set still has objects in it"
		case len(heldBack) > 0:
			return "it may hold members of a kind that could not be listed"
		}
	} else {
		definition, err := fluent.As[crd.Definition](r.client.Kind(crd.GroupKind.WithVersion(""))).Get(ctx, l.Name, quiet())
		switch {
		case err != nil:
			return "it could not be read: " + err.Error()
		case wanted.kinds.Has(definition.Defines().String()):
			return "the set still has objects of its kind"
		case heldBack.Has(definition.Defines().String()):
			return "its objects could not be listed"
		}
	}
	if !r.PruneDefinitions {
		return "deleting it would take all that is inside, and pruning Namespaces and CRDs was not allowed"
	}
	return ""
}
