package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// findOwner makes sure that the owner exists: the garbage collector deletes at once what refers to one that does not.
func (r *run) findOwner(ctx context.Context) error {
	if r.Owner.APIVersion == "" || r.Owner.Kind == "" {
		return fmt.Errorf(
			"the owner %q has no apiVersion or kind; a Go object often lacks them, so name its kind to NewControllerRef",
			r.Owner.Name,
		)
	}
	owner, err := r.metadataOf(r.Owner.APIVersion, r.Owner.Kind, r.Namespace).Get(ctx, r.Owner.Name, quiet())
	switch {
	case err != nil:
		return fmt.Errorf(
			"reading the owner, %s %s, for the namespace %s: %w",
			r.Owner.Kind,
			r.Owner.Name,
			r.Namespace,
			err,
		)
	case owner.UID != r.Owner.UID:
		return fmt.Errorf(
			"the owner, %s %s, has the UID %q and not %q",
			r.Owner.Kind,
			r.Owner.Name,
			owner.UID,
			r.Owner.UID,
		)
	}
	r.ownerNamespace = owner.Namespace
	return nil
}

// otherOwnerOf returns an owner of a set's parent that is not this run's, or nil. One that was made again under its name is the same.
func (r *run) otherOwnerOf(parent metav1.Object) *metav1.OwnerReference {
	identify := func(owner *metav1.OwnerReference) identity {
		return Change{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}.identity()
	}
	for _, owner := range parent.GetOwnerReferences() {
		if r.Owner != nil && identify(&owner) != identify(r.Owner) {
			return &owner
		}
	}
	return nil
}

// addOwner gives an object of the input the run's owner.
func (r *run) addOwner(it *item, object *unstructured.Unstructured) error {
	isOwner := it.identity() == Change{
		APIVersion: r.Owner.APIVersion,
		Kind:       r.Owner.Kind,
		Namespace:  r.ownerNamespace,
		Name:       r.Owner.Name,
	}.identity()
	if it.noOwner || isOwner || keepMarker(object) != "" {
		return nil
	}
	if r.ownerNamespace != "" && it.Namespace != r.ownerNamespace {
		return fmt.Errorf(
			`an owner in the namespace %s cannot own what is outside it; annotate the object with %s: "true"`,
			r.ownerNamespace,
			NoOwnerAnnotation,
		)
	}
	metadata := mapAt(object.Object, "metadata")
	owners, isList := metadata["ownerReferences"].([]any)
	if !isList && metadata["ownerReferences"] != nil {
		return errors.New("metadata.ownerReferences must be a list")
	}
	owner, err := runtime.DefaultUnstructuredConverter.ToUnstructured(r.Owner)
	metadata["ownerReferences"] = append(slices.DeleteFunc(owners, func(other any) bool {
		reference, _ := other.(map[string]any)
		return reference["uid"] == owner["uid"]
	}), owner)
	return err
}
