package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

// confirmOwner asks the server after all, if an object is about to get an owner that only the cache has vouched for.
func (r *run) confirmOwner(ctx context.Context) error {
	if !r.isOwnerCached || r.isOwnerKnown() {
		return nil
	}
	return r.readOwner(ctx)
}

func (r *run) readOwner(ctx context.Context) (err error) {
	owner := r.Owner
	r.owner, err = r.readObject(ctx, r.ownerKind(), r.Namespace, owner.Name)
	switch {
	case err != nil:
		return fmt.Errorf(
			"reading the owner, %s %s, for the namespace %s: %w",
			owner.Kind,
			owner.Name,
			r.Namespace,
			err,
		)
	case r.owner.GetUID() != owner.UID:
		return fmt.Errorf(
			"the owner, %s %s, has the UID %q and not %q",
			owner.Kind,
			owner.Name,
			r.owner.GetUID(),
			owner.UID,
		)
	}
	r.isOwnerCached = false
	return nil
}
