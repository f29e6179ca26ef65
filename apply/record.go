package apply

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/fluent"
)

// The parent is how runs on one set notice each other. A run writes it, on the
// condition that it is unchanged, before and after it adds members, and before
// and after it deletes any. So of two that overlap, one fails. A run that does neither writes nothing.

var errOtherRun = errors.New("was changed by another run; apply again")

// extentOf returns where some of the input's objects are.
func (r *run) extentOf(counts func(*item) bool) extent {
	e := newExtent()
	e.namespaces.Insert(r.set.namespace)
	for _, it := range r.items {
		if it.object != nil && counts(it) {
			e.include(it.identity())
		}
	}
	return e
}

// wanted returns where the input has members.
func (r *run) wanted() extent {
	return r.extentOf(func(*item) bool { return true })
}

// growSet records the new members' kinds and namespaces beside the old, before any member exists.
func (r *run) growSet(ctx context.Context) error {
	if r.set.parent == nil && !r.DryRun {
		if err := r.createHome(ctx); err != nil {
			return err
		}
	}
	return r.record(ctx, r.wanted().union(r.set.opened), false)
}

// claimSet comes before an object becomes a member.
func (r *run) claimSet(ctx context.Context) error {
	r.set.mutex.Lock()
	defer r.set.mutex.Unlock()
	err := r.record(ctx, r.set.recorded, !r.set.claimed)
	r.set.enrolled = r.set.enrolled || err == nil
	return err
}

// sealSet comes after the objects were applied. It forgets the places where this
// run certainly put nothing, such as a mistyped namespace that may not even be listed.
func (r *run) sealSet(ctx context.Context) error {
	reached := r.extentOf(func(it *item) bool { return it.mayBeMember || it.Action != Failed })
	failure := r.record(ctx, reached.union(r.set.opened), r.set.enrolled)
	// The other run may have dropped a kind that has members again.
	for err, tries := failure, 0; errors.Is(err, errOtherRun) && r.set.enrolled; tries++ {
		current, openErr := r.openSet(ctx)
		if openErr != nil || tries == maxConflicts {
			return errors.Join(failure, openErr)
		}
		r.set = current
		r.set.enrolled = true
		if err = r.record(ctx, reached.union(current.opened), true); err != nil && !errors.Is(err, errOtherRun) {
			return errors.Join(failure, err)
		}
	}
	return failure
}

// createHome makes the parent's namespace if the input has it. It is bare and
// has no set's label, so that there is never a member that the parent does not know of.
func (r *run) createHome(ctx context.Context) error {
	for _, it := range r.items {
		if it.object == nil || it.identity() != (identity{kind: namespaceKind, name: r.set.namespace}) {
			continue
		}
		live, err := r.read(ctx, it, r.objectsOf(it), quiet())
		if live == nil && err == nil {
			bare := &unstructured.Unstructured{}
			bare.SetName(it.Name)
			_, err = r.objectsOf(it).Create(ctx, bare, fluent.FieldManager(r.FieldManager))
			it.premade = err == nil
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the namespace of %s: %w", r.set, err)
		}
	}
	return nil
}

// record writes the parent, if that changes it or if it must. It fails if another run has written it meanwhile.
func (r *run) record(ctx context.Context, e extent, must bool) (err error) {
	s := r.set
	if r.DryRun || s.parent != nil && !must && e.equal(s.recorded) {
		s.recorded = e
		return nil
	}
	parent, revision := &unstructured.Unstructured{}, 0
	if s.parent != nil {
		revision, _ = strconv.Atoi(s.parent.GetAnnotations()[revisionAnnotation])
		parent.SetResourceVersion(s.parent.GetResourceVersion())
	}
	parent.SetName(s.name)
	parent.SetLabels(map[string]string{idLabel: s.id})
	parent.SetAnnotations(map[string]string{
		toolingAnnotation:    tooling,
		kindsAnnotation:      strings.Join(sets.List(e.kinds), ","),
		namespacesAnnotation: strings.Join(sets.List(e.namespaces.Clone().Delete(s.namespace)), ","),
		revisionAnnotation:   strconv.Itoa(revision + 1), // so that each write changes the resource version
	})
	if r.Owner != nil {
		parent.SetOwnerReferences(
			[]metav1.OwnerReference{
				{APIVersion: r.Owner.APIVersion, Kind: r.Owner.Kind, Name: r.Owner.Name, UID: r.Owner.UID},
			},
		)
	}
	parents := r.client.Kind(parentKind).Namespace(s.namespace)
	if s.parent == nil {
		parent, err = parents.Create(ctx, parent, fluent.FieldManager(parentManager))
	} else {
		patch, _ := parent.MarshalJSON() // strings only
		parent, err = parents.Patch(ctx, s.name, types.MergePatchType, patch, fluent.FieldManager(parentManager))
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err) && s.parent != nil:
		return fmt.Errorf("%s %w: %w", s, errOtherRun, err)
	case err != nil:
		return fmt.Errorf("writing %s: %w", s, err)
	}
	s.parent, s.recorded, s.claimed = parent, e, true
	return nil
}
