package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/parallel"
)

// This file reads the objects that must survive a deletion, and their owners and holders.
// An applyset.Graph then decides whether a deletion is safe.

// survey completes a listing with the input and the parent.
func (r *run) survey(listed listing) applyset.Survey {
	s := applyset.Survey{
		Set:              r.set,
		FieldManager:     r.FieldManager,
		PruneDefinitions: r.PruneDefinitions,
		RemovesSet:       r.removesSet,
		Labelled:         listed.labelled,
		Unlisted:         listed.unlisted,
	}
	r.ledgerMutex.Lock()
	if r.ledger != nil && r.ledger.Current() != nil {
		s.Parent = r.asObject(applyset.ParentKind, r.ledger.Current())
	}
	r.ledgerMutex.Unlock()

	byID := map[kinds.ID]*applyset.Object{}
	for _, o := range listed.labelled {
		byID[o.ID] = o
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, it := range r.sendable() {
		// The listed version is newer than the applied one, except in a dry run, which has stored nothing.
		switch o := byID[it.desired.ID]; {
		case it.live != nil && (o == nil || r.DryRun):
			s.Input = append(s.Input, r.asObject(it.kind(), it.live))
		case o != nil:
			s.Input = append(s.Input, o)
		default:
			s.Unseen = append(s.Unseen, it.desired.ID)
		}
	}
	return s
}

// readAbove adds to a graph the owners and holders that could link its objects to some targets.
// It returns the objects that the user is forbidden to read.
func (r *run) readAbove(ctx context.Context, graph *applyset.Graph, targets ...*applyset.Object) map[kinds.ID]error {
	if r.owner != nil && !r.isOwnerCached { // a deletion rests only on live reads
		graph.Add(r.owner)
	}
	forbidden := map[kinds.ID]error{}
	for unread := graph.Unread(targets); len(unread) > 0; unread = graph.Unread(targets) {
		found, errs := r.readAll(ctx, unread)
		for i, id := range unread {
			switch err := errs[i]; {
			case err == nil:
				graph.Add(found[i])
			case apierrors.IsForbidden(err):
				forbidden[id] = err
			case !isOutdated(err): // an object that does not exist links nothing
				graph.Doubt(id, err)
			}
		}
	}
	return forbidden
}

func (r *run) readAll(ctx context.Context, ids []kinds.ID) ([]*applyset.Object, []error) {
	found, errs := make([]*applyset.Object, len(ids)), make([]error, len(ids))
	// Each read must have a result, so the context ends the reads and not the loop.
	_ = parallel.AtMost(context.WithoutCancel(ctx), r.Parallelism, len(ids), func(i int) error {
		found[i], errs[i] = r.readObject(ctx, ids[i].Kind.WithVersion(""), ids[i].Namespace, ids[i].Name)
		return nil
	})
	return found, errs
}

// warnUnchecked warns once for each kind that may not be read.
func (r *run) warnUnchecked(forbidden map[kinds.ID]error) {
	byKind := map[string]error{}
	for id, err := range forbidden {
		byKind[id.Kind.String()] = err
	}
	for _, kind := range sets.List(sets.KeySet(byKind)) {
		message := fmt.Sprintf("it is not known whether a deletion takes along something that must stay: %v",
			byKind[kind])
		r.warnOfSet(diag.OwnersUnchecked, diag.NotChecked, kind, message)
	}
}

// claimsBelow lists the claims that could go with some targets, and returns the error of each list that has failed.
// A forbidden list counts only if a target usually has claims, so that other deletions need no right to list them.
func (r *run) claimsBelow(
	ctx context.Context,
	targets ...*applyset.Object,
) (claims []*applyset.Object, errs map[kinds.ID]error) {
	expectsClaims := map[string]bool{} // by namespace
	for _, target := range targets {
		kind, namespace := target.ID.Kind, target.ID.Namespace
		if kind == kinds.Namespace {
			namespace = target.ID.Name
		}
		usuallyHasClaims := kinds.StageOf(kind) == kinds.Definitions || kinds.MayOwnClaims(kind)
		expectsClaims[namespace] = expectsClaims[namespace] || usuallyHasClaims
	}
	errs = map[kinds.ID]error{}
	for _, namespace := range slices.Sorted(maps.Keys(expectsClaims)) {
		resource, err := r.client.Cluster().ResolveKind(ctx, kinds.Claim.WithVersion(""))
		var some []*applyset.Object
		if err == nil {
			some, err = r.listObjects(ctx, resource, namespace)
		}
		switch {
		case err == nil && namespace == "": // this list has the claims of all namespaces
			return some, nil
		case err == nil:
			claims = append(claims, some...)
		case isNotServed(err), apierrors.IsForbidden(err) && !expectsClaims[namespace]:
		default:
			errs[kinds.ID{Kind: kinds.Claim, Namespace: namespace}] = err
		}
	}
	return claims, errs
}

// protectFromPrune reads the claims and the owners that a sweep needs. With nothing to delete, it sends no request.
func (r *run) protectFromPrune(ctx context.Context, sweep *applyset.Sweep) {
	claims, unlisted := r.claimsBelow(ctx, sweep.Candidates()...)
	sweep.ProtectClaims(claims)
	forbidden := r.readAbove(ctx, sweep.Graph, sweep.Candidates()...)
	for id, err := range unlisted {
		if apierrors.IsForbidden(err) {
			forbidden[id] = err
		} else {
			sweep.Doubt(id, err)
		}
	}
	r.warnUnchecked(forbidden)
}

// checkDependents fails if deleting an object, to recreate it, would take along an object that must stay.
func (r *run) checkDependents(ctx context.Context, live *unstructured.Unstructured) error {
	target := r.asObject(live.GroupVersionKind(), live)
	claims, unlisted := r.claimsBelow(ctx, target)
	for _, err := range unlisted {
		return fmt.Errorf("the claims that may go with it could not be listed: %w", err)
	}
	if err := r.checkOwnsNoClaim(ctx, target, claims); err != nil {
		return err
	}
	listed := r.listSet(ctx)
	sweep := applyset.NewSweep(r.survey(listed))
	for _, member := range sweep.Members() {
		sweep.Protect(member, "is a member of the set")
	}
	sweep.ProtectClaims(claims)
	sweep.Add(target)
	unchecked := r.readAbove(ctx, sweep.Graph, target)
	if err := sweep.Endangered(target); err != nil {
		return err
	}
	for _, u := range listed.unlisted {
		unchecked[kinds.ID{Kind: u.Kind}] = u.Err
	}
	r.warnUnchecked(unchecked)
	return nil
}

// checkOwnsNoClaim fails if a claim would go with the target, marked or not, or if the owner of such a claim cannot be read.
// For a kind that does not usually own claims, only a direct owner counts: a Job may take its pods' ephemeral volumes along.
func (r *run) checkOwnsNoClaim(ctx context.Context, target *applyset.Object, claims []*applyset.Object) error {
	graph := applyset.NewGraph()
	graph.Add(target)
	for _, claim := range claims {
		if kinds.MayOwnClaims(target.ID.Kind) || applyset.IsOwnedBy(claim, target.GetUID()) {
			graph.Protect(claim, "holds data")
		}
	}
	for id, err := range r.readAbove(ctx, graph, target) {
		// Only a claim's owners must be readable, not its Namespace or a CRD.
		if kinds.StageOf(id.Kind) != kinds.Definitions {
			graph.Doubt(id, err)
		}
	}
	return graph.Endangered(target)
}
