package apply

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// metadataOnly asks a server that can to leave out the content, such as that of Secrets.
func metadataOnly() fluent.Option {
	return fluent.Header("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
}

// membersOf lists the set's members of one kind, at whichever version is served now.
func (r *run) membersOf(ctx context.Context, kind schema.GroupKind) ([]leftover, error) {
	resource, err := r.client.Catalog().ResolveKind(kind.WithVersion(""))
	if absent := (*discovery.NotServedError)(nil); errors.As(err, &absent) {
		// A built-in kind that left its group lives on in another, with the same objects.
		if len(absent.Alternatives) == 0 || !skew.IsBuiltIn(kind.Group) || !skew.IsBuiltIn(absent.Alternatives[0].Group) {
			return nil, r.confirmGone(ctx, kind)
		}
		resource, err = absent.Alternatives[0], nil
	}
	if err != nil {
		return nil, err
	}
	if resource.Stale {
		return nil, errors.New("its API is not answering")
	}
	namespaces := []string{""}
	if resource.Namespaced {
		namespaces = sets.List(r.set.recorded.namespaces)
	}
	var members []leftover
	for _, namespace := range namespaces {
		listed := fluent.As[metav1.PartialObjectMetadata](r.client.Kind(resource.GroupVersionKind()).Namespace(namespace))
		for object, err := range listed.List(ctx, fluent.Labels(memberLabel+"="+r.set.id), metadataOnly(), quiet()) {
			if err != nil {
				return nil, err
			}
			if member, certain := r.isMember(object); member {
				members = append(members, leftover{uid: object.UID, mayBeCopy: !certain, Change: Change{
					APIVersion: resource.GroupVersionKind().GroupVersion().String(), Kind: resource.Kind, Namespace: object.Namespace, Name: object.Name,
				}})
			}
		}
	}
	return members, nil
}

// isMember does not trust the label alone: an add-on may ignore the selector,
// controllers copy labels to what they make, and people copy whole objects.
func (r *run) isMember(object *metav1.PartialObjectMetadata) (member, certain bool) {
	if object.Labels[memberLabel] != r.set.id || object.DeletionTimestamp != nil {
		return false, true
	}
	labellers := slices.DeleteFunc(slices.Clone(object.ManagedFields), func(entry metav1.ManagedFieldsEntry) bool {
		fields, _ := json.Marshal(entry.FieldsV1)
		return !bytes.Contains(fields, []byte(memberLabel))
	})
	labelledBy := func(manager string) bool {
		return slices.ContainsFunc(labellers, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
	}
	switch {
	case labelledBy(r.FieldManager):
		return true, true
	case labelledBy("kube-controller-manager"), // Endpoints get a Service's labels, and no owner
		slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID != r.set.uid }):
		return false, true
	}
	// An earlier run may have had another field manager, and an old server records none.
	applied := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply
	}
	return true, len(labellers) == 0 || slices.ContainsFunc(labellers, applied)
}

// confirmGone looks for a CRD that is installed but out of discovery, as one with a bad caBundle is. Its objects still exist.
func (r *run) confirmGone(ctx context.Context, kind schema.GroupKind) error {
	if r.defined[kind] != nil && r.DryRun {
		return nil // it is not gone, but yet to come
	}
	definitions := r.client.Kind(crd.GroupKind.WithVersion(""))
	for listed, err := range fluent.As[metav1.PartialObjectMetadata](definitions).List(ctx, metadataOnly(), quiet()) {
		if apierrors.IsForbidden(err) {
			break // discovery's word must do
		}
		if err != nil {
			return fmt.Errorf("it is not in discovery, and the CRDs could not be listed: %w", err)
		}
		if _, group, _ := strings.Cut(listed.Name, "."); group != kind.Group {
			continue
		}
		definition, err := fluent.As[crd.Definition](definitions).Get(ctx, listed.Name, quiet())
		if err != nil || definition.Defines() == kind {
			return errors.Join(fmt.Errorf("the CRD %s is installed, but not served", listed.Name), err)
		}
	}
	r.warn(r.set.warning(diag.KindGone, diag.Skipped, kind.String(), "the cluster no longer has this kind, so the set forgets it"))
	return nil
}
