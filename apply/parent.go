package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/plan"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

// This file reads and writes the set's parent. An applyset.Ledger decides when to write, and what.

// maxConflicts is how often an object may change between a read and the write that rests on it.
const maxConflicts = 10

var errOtherRun = errors.New("was changed by another run; apply again")

func (r *run) parents() objects {
	return r.client.Kind(applyset.ParentKind).Namespace(r.set.Namespace)
}

// openSet finds the parent, if the run names a set.
func (r *run) openSet(ctx context.Context) (err error) {
	if r.Set == "" {
		return nil
	}
	if r.set, err = applyset.Named(r.Set, r.Namespace); err != nil {
		return err
	}
	parent := r.recallParent(ctx)
	if parent == nil {
		parent, err = r.readParent(ctx)
	}
	if err != nil {
		return err
	}
	return r.openLedger(parent, r.Owner)
}

// readParent returns nil if there is none.
func (r *run) readParent(ctx context.Context) (metav1.Object, error) {
	switch parent, err := r.parents().Get(ctx, r.set.Name); {
	case apierrors.IsNotFound(err):
		return nil, nil //nolint:nilnil // absence is a result
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", r.set, err)
	default:
		return parent, nil
	}
}

// openLedger refuses a parent that the run may not use. Each write gives the parent newOwner, unless that is nil.
func (r *run) openLedger(parent metav1.Object, newOwner *metav1.OwnerReference) (err error) {
	r.ledger, err = applyset.Open(r.set, parent, newOwner, time.Now())
	if err != nil || r.Adopt {
		return err
	}
	return r.ledger.CheckOwner(r.Owner)
}

// searched returns where the set may have members. That is nowhere if the run names none.
func (r *run) searched() applyset.Extent {
	r.ledgerMutex.Lock()
	defer r.ledgerMutex.Unlock()
	if r.ledger == nil {
		return applyset.ExtentOf()
	}
	return r.ledger.Searched()
}

func extentOf(items []*item) applyset.Extent {
	ids := make([]kinds.ID, len(items))
	for i, it := range items {
		ids[i] = it.desired.ID
	}
	return applyset.ExtentOf(ids...)
}

// growSet records the new members' kinds and namespaces beside the old, before any member exists.
func (r *run) growSet(ctx context.Context) error {
	if r.ledger == nil {
		return nil
	}
	if r.ledger.Current() == nil && len(r.items) == 0 {
		const message = "there is no such set, and the input is empty, so nothing was written"
		r.warnOfSet(diag.SetMissing, diag.Skipped, r.Set, message)
	}
	if r.ledger.Current() == nil && !r.DryRun {
		if err := r.createHome(ctx); err != nil {
			return fmt.Errorf("creating the namespace of %s: %w", r.set, err)
		}
	}
	return r.record(ctx, r.ledger.Grow(extentOf(r.sendable()), time.Now()))
}

// createHome makes the parent's namespace, if the input has it. It does not have
// the set's label yet, so that there is never a member that the parent does not know of.
func (r *run) createHome(ctx context.Context) error {
	for _, it := range r.sendable() {
		if it.desired.ID != r.set.Home() {
			continue
		}
		home, facts := it.desired, r.factsFor(ctx, it)
		home.Object, home.CreateOnly, facts.SetID = home.Object.DeepCopy(), true, ""
		unstructured.RemoveNestedField(home.Object.Object, "metadata", "labels", applyset.MemberLabel)
		done, err := r.follow(ctx, it, home, facts)
		it.isHome = done.Action == plan.Created
		return err
	}
	return nil
}

// claimSet records in the parent that this run is adding members. Call it before an object becomes one.
func (r *run) claimSet(ctx context.Context) error {
	r.ledgerMutex.Lock()
	defer r.ledgerMutex.Unlock()
	if err := r.record(ctx, r.ledger.Claim(time.Now())); err != nil {
		return err
	}
	r.ledger.Enrolled()
	return nil
}

// sealSet records in the parent where the applied objects are, and ends this run's claim.
func (r *run) sealSet(ctx context.Context) error {
	if r.ledger == nil {
		return nil
	}
	reached := extentOf(
		slices.DeleteFunc(r.sendable(), func(it *item) bool { return it.Action == Failed && !it.mayBeMember }),
	)
	inDoubt := slices.ContainsFunc(r.items, func(it *item) bool { return it.inDoubt })
	failure := r.record(ctx, r.ledger.Seal(reached, inDoubt))
	if !errors.Is(failure, errOtherRun) || !r.ledger.HasEnrolled() {
		return failure
	}
	// The other run may have dropped from the parent a kind to which this run has added members. Record it again.
	for range maxConflicts {
		err := r.openSet(ctx)
		if err == nil {
			r.ledger.Enrolled()
			err = r.record(ctx, r.ledger.Seal(reached, inDoubt))
		}
		if !errors.Is(err, errOtherRun) {
			return errors.Join(failure, err)
		}
	}
	return failure
}

// record sends a write of the parent, unless that is nil. It fails if another run has written the parent meanwhile.
func (r *run) record(ctx context.Context, write *applyset.Write) (err error) {
	var parent metav1.Object
	switch manager := fluent.FieldManager(applyset.ParentManager); {
	case write == nil:
		return nil
	case r.DryRun && write.Creates:
		err = r.checkNamespace(ctx, r.set.Namespace)
	case r.DryRun:
	case write.Creates:
		parent, err = r.parents().Create(ctx, write.Object, manager)
	default:
		patch, _ := write.Object.MarshalJSON() // strings only
		parent, err = r.parents().Patch(ctx, r.set.Name, types.MergePatchType, patch, manager)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err) && !write.Creates:
		return fmt.Errorf("%s %w: %w", r.set, errOtherRun, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("writing %s: %w; create the namespace first, or add it to the manifests", r.set, err)
	case err != nil:
		return fmt.Errorf("writing %s: %w", r.set, err)
	}
	r.ledger.Stored(write, parent)
	return nil
}

// deleteParent deletes the parent only if no other run has written it, because that run may have added members.
func (r *run) deleteParent(ctx context.Context) error {
	var options []fluent.Option
	if r.DryRun {
		options = append(options, fluent.DryRun())
	}
	switch err := deleteVersion(ctx, r.parents(), r.ledger.Current(), options...); {
	case apierrors.IsConflict(err):
		return fmt.Errorf("%s %w: %w", r.set, errOtherRun, err)
	case err != nil:
		return fmt.Errorf("deleting %s: %w", r.set, err)
	}
	change := &Change{
		APIVersion: applyset.ParentKind.Version,
		Kind:       applyset.ParentKind.Kind,
		Namespace:  r.set.Namespace,
		Name:       r.set.Name,
	}
	r.finish(change, Pruned, "", nil)
	r.pruned = append(r.pruned, change)
	return nil
}
