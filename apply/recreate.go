package apply

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// immutableCause matches how servers say it. The value that they quote comes in between, so only the start and the end count.
var immutableCause = regexp.MustCompile(
	"^Forbidden: (updates to .* are forbidden|pod updates may not change|([\\w.]+ )?is immutable|may not be changed in an update)|" +
		`(?i:is immutable|cannot change roleRef|may not change once set)\.?$`,
)

// isImmutable reports whether the server names a change to an immutable field as a cause.
func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) &&
		slices.ContainsFunc(
			causesOf(err),
			func(cause metav1.StatusCause) bool { return immutableCause.MatchString(cause.Message) },
		)
}

// recreate deletes the live object and creates the new one, if that loses no data and if the new one is valid.
func (w *write) recreate(ctx context.Context, refusal error) (*unstructured.Unstructured, error) {
	old := w.live
	if err := w.checkDisposable(ctx); err != nil {
		return nil, fmt.Errorf("%w. It is not recreated, because %w", refusal, err)
	}
	w.object = w.it.object.DeepCopy()
	if err := w.settleMembership(ctx); err != nil {
		return nil, err
	}
	w.object.SetUID("")
	w.object.SetResourceVersion("")
	// A server finds that the name is taken only after admission and validation have passed.
	if _, err := w.objects().
		Create(ctx, w.object, quiet(), fluent.DryRun(), fluent.Query("fieldValidation", "Strict")); err != nil &&
		!apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("it is not recreated, because the new object would be refused: %w", err)
	}
	if err := w.objects().
		Delete(ctx, w.it.Name, append(w.options(), deletionOf(old))...); err != nil &&
		!apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("deleting it, to recreate it: %w", err)
	}
	if w.live = nil; w.DryRun {
		return w.previewUnderAnotherName(ctx), nil
	}
	err := poll(ctx, w.WaitTimeout, func(ctx context.Context) (bool, error) {
		reason := whyNotGone(ctx, w.objects(), w.it.Name, old.GetUID())
		return reason == nil, reason
	})
	if err != nil {
		return nil, fmt.Errorf("it was deleted, to be recreated; apply again when it is gone: %w", err)
	}
	if err := w.settleMembership(ctx); err != nil {
		return nil, err
	}
	return w.create(ctx)
}

// previewUnderAnotherName returns the new object with the server's defaults, or else as it was written.
func (w *write) previewUnderAnotherName(ctx context.Context) *unstructured.Unstructured {
	const standIn = "kubefluent-dry-run"
	renamed, preview := w.object.DeepCopy(), &unstructured.Unstructured{}
	renamed.SetName(standIn)
	created, err := w.objects().Create(ctx, renamed, quiet(), fluent.DryRun())
	if err != nil {
		return w.object
	}
	if data, err := created.MarshalJSON(); err != nil ||
		preview.UnmarshalJSON(bytes.ReplaceAll(data, []byte(standIn), []byte(w.it.Name))) != nil {
		return w.object
	}
	return preview
}

// checkDisposable says why the live object must not be deleted, or returns nil.
func (w *write) checkDisposable(ctx context.Context) error {
	kind := w.it.identity().kind
	switch marker := cmp.Or(keepMarker(w.live), keepMarker(w.object)); {
	case marker != "":
		return fmt.Errorf("it is marked to keep, by %s", marker)
	case w.live.GetUID() == "":
		return errors.New("its API gives it no UID, so it cannot be deleted safely")
	case stageOf(kind) == definitions, kind.Group == "snapshot.storage.k8s.io" && kind.Kind != "VolumeSnapshotClass",
		kind == schema.GroupKind{Kind: "PersistentVolume"}, kind == claimKind.GroupKind():
		return fmt.Errorf("data would go with a %s", kind.Kind)
	case kind.String() == "StatefulSet.apps" && (deletesClaims(w.live) || deletesClaims(w.object)):
		return errors.New("its persistentVolumeClaimRetentionPolicy deletes its claims with it")
	case skew.IsBuiltIn(kind.Group) && kind.Kind != "StatefulSet" && kind.Kind != "Pod":
		return nil
	}
	return w.checkOwnsNoClaim(ctx)
}

func deletesClaims(statefulSet *unstructured.Unstructured) bool {
	return mapAt(statefulSet.Object, "spec", "persistentVolumeClaimRetentionPolicy")["whenDeleted"] == "Delete"
}

var claimKind = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}

// checkOwnsNoClaim looks for a claim that the garbage collector would delete with the live object.
func (w *write) checkOwnsNoClaim(ctx context.Context) error {
	claims := fluent.As[metav1.PartialObjectMetadata](w.client.Kind(claimKind)).AllNamespaces()
	if w.it.Namespace != "" {
		claims = fluent.As[metav1.PartialObjectMetadata](w.client.Kind(claimKind)).Namespace(w.it.Namespace)
	}
	visited := sets.New[types.UID]()
	for claim, err := range claims.List(ctx, quiet()) {
		if err != nil {
			return fmt.Errorf("the claims that may go with it could not be listed: %w", err)
		}
		for owners := claim.OwnerReferences; len(owners) > 0; owners = owners[1:] {
			switch owner := owners[0]; {
			case owner.UID == w.live.GetUID():
				return fmt.Errorf("the PersistentVolumeClaim %s/%s would go with it", claim.Namespace, claim.Name)
			case !visited.Has(owner.UID):
				visited.Insert(owner.UID)
				next, err := w.metadataOf(owner.APIVersion, owner.Kind, claim.Namespace).Get(ctx, owner.Name, quiet())
				if err == nil {
					owners = append(owners, next.OwnerReferences...)
				} else if !apierrors.IsNotFound(err) {
					return fmt.Errorf(
						"the owner of the PersistentVolumeClaim %s/%s could not be read: %w",
						claim.Namespace,
						claim.Name,
						err,
					)
				}
			}
		}
	}
	return nil
}

// deletionOf deletes only the version of an object that was read.
func deletionOf(seen metav1.Object) fluent.Option {
	unchanged := &metav1.Preconditions{UID: new(seen.GetUID())}
	if version := seen.GetResourceVersion(); version != "" {
		unchanged.ResourceVersion = &version
	}
	return fluent.Deletion(
		metav1.DeleteOptions{Preconditions: unchanged, PropagationPolicy: new(metav1.DeletePropagationBackground)},
	)
}

func (r *run) metadataOf(apiVersion, kind, namespace string) fluent.Resource[metav1.PartialObjectMetadata] {
	return fluent.As[metav1.PartialObjectMetadata](
		r.client.Kind(schema.FromAPIVersionAndKind(apiVersion, kind)).Namespace(namespace),
	)
}
