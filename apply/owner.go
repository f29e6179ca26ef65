package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

func (r *run) ownerKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.Owner.APIVersion, r.Owner.Kind)
}

// findOwner makes sure that the owner exists: the garbage collector deletes at once what refers to one that does not.
func (r *run) findOwner(ctx context.Context) error {
	if r.Owner == nil {
		return nil
	}
	if r.Owner.APIVersion == "" || r.Owner.Kind == "" {
		const remedy = "a Go object often lacks them, so name its kind to NewControllerRef"
		return fmt.Errorf("the owner %q has no apiVersion or kind; %s", r.Owner.Name, remedy)
	}
	resource, err := r.client.Catalog().ResolveKind(r.ownerKind())
	if err != nil {
		return r.readOwner(ctx)
	}
	id := kinds.ID{Name: r.Owner.Name}
	if resource.Namespaced {
		id.Namespace = r.Namespace
	}
	owner := r.cached(ctx, r.ownerKind(), id)
	if owner == nil || owner.GetUID() != r.Owner.UID {
		return r.readOwner(ctx)
	}
	r.owner, r.isOwnerCached = r.asObject(r.ownerKind(), owner), true
	return nil
}

// confirmOwner comes before any write. It reads the owner live if an object is about to get it, because the cache may be stale.
// It refuses an owner that is orphaning its dependents: the garbage collector would delete each one that got it again.
func (r *run) confirmOwner(ctx context.Context) error {
	if r.isOwnerCached && r.mayAddOwner(ctx) {
		if err := r.readOwner(ctx); err != nil {
			return err
		}
	}
	if r.owner == nil || r.owner.GetDeletionTimestamp() == nil {
		return nil
	}
	if slices.Contains(r.owner.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return fmt.Errorf("the owner, %s, is being deleted without its dependents, so nothing was applied", r.owner.ID)
	}
	return nil
}

// mayAddOwner reports whether the run may give its owner to an object or a parent that does not have it yet.
func (r *run) mayAddOwner(ctx context.Context) bool {
	hasOwner := func(object metav1.Object) bool { return object != nil && applyset.IsOwnedBy(object, r.Owner.UID) }
	if r.ledger != nil && !hasOwner(r.ledger.Current()) {
		return true
	}
	return slices.ContainsFunc(r.sendable(), func(it *item) bool {
		return !it.isCurrent && hasOwner(it.desired.Object) && !hasOwner(r.cached(ctx, it.kind(), it.desired.ID))
	})
}

func (r *run) readOwner(ctx context.Context) (err error) {
	owner := r.Owner
	r.owner, err = r.readObject(ctx, r.ownerKind(), r.Namespace, owner.Name)
	switch {
	case err != nil:
		const format = "reading the owner, %s %s, for the namespace %s: %w"
		return fmt.Errorf(format, owner.Kind, owner.Name, r.Namespace, err)
	case r.owner.GetUID() != owner.UID:
		const format = "the owner, %s %s, has the UID %q and not %q"
		return fmt.Errorf(format, owner.Kind, owner.Name, r.owner.GetUID(), owner.UID)
	}
	r.isOwnerCached = false
	return nil
}
