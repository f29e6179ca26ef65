package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// leftover is an object with the set's label that is not in the input.
type leftover struct {
	Change
	// seen is the version that was judged.
	seen     *metav1.PartialObjectMetadata
	standing standing
}

// findLeftovers also returns where it could not look.
func (r *run) findLeftovers(ctx context.Context) (leftovers []leftover, heldBack extent) {
	// One object can be served by two groups, as an Ingress was, so the UID is what counts.
	seen, wanted := sets.New[types.UID](), sets.New[identity]()
	for _, it := range r.items {
		seen.Insert(it.uid)
		wanted.Insert(it.identity())
	}
	heldBack = newExtent()
	holdBack := func(kind, where string, err error, namespaces ...string) {
		heldBack.kinds.Insert(kind)
		heldBack.namespaces.Insert(namespaces...).Delete("")
		r.warn(
			r.set.warning(
				diag.PruneHeldBack,
				diag.Kept,
				kind,
				fmt.Sprintf("nothing of this kind was pruned%s, because it could not be listed: %v", where, err),
			),
		)
	}
	for _, kind := range sets.List(r.set.recorded.kinds) {
		namespaces := sets.List(r.set.recorded.namespaces)
		resource, exists, err := r.resourceOf(ctx, schema.ParseGroupKind(kind))
		switch {
		case err != nil:
			holdBack(kind, "", err, namespaces...)
			continue
		case !exists:
			continue
		case !resource.Namespaced:
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			labelled, err := r.listLabelled(ctx, resource, namespace)
			if err != nil {
				holdBack(kind, strings.TrimSuffix(" in "+namespace, " in "), err, namespace)
			}
			for _, l := range labelled {
				if uid := l.seen.UID; (uid == "" || !seen.Has(uid)) && !wanted.Has(l.identity()) {
					leftovers = append(leftovers, l)
				}
				seen.Insert(l.seen.UID)
			}
		}
	}
	return leftovers, heldBack
}

// resourceOf finds a recorded kind at whichever version is served now.
func (r *run) resourceOf(ctx context.Context, kind schema.GroupKind) (_ discovery.Resource, exists bool, _ error) {
	resource, err := r.client.Catalog().ResolveKind(kind.WithVersion(""))
	if absent := (*discovery.NotServedError)(nil); errors.As(err, &absent) {
		// A built-in kind that left its group lives on in another, with the same objects.
		if len(absent.Alternatives) == 0 || !skew.IsBuiltIn(kind.Group) ||
			!skew.IsBuiltIn(absent.Alternatives[0].Group) {
			return resource, false, r.confirmGone(ctx, kind)
		}
		resource, err = absent.Alternatives[0], nil
	}
	if resource.Stale {
		err = errors.New("its API is not responding")
	}
	return resource, true, err
}

func (r *run) listLabelled(
	ctx context.Context,
	resource discovery.Resource,
	namespace string,
) (labelled []leftover, _ error) {
	kind := resource.GroupVersionKind()
	listed := fluent.As[metav1.PartialObjectMetadata](r.client.Kind(kind).Namespace(namespace))
	for object, err := range listed.List(ctx, fluent.Labels(memberLabel+"="+r.set.id), quiet()) {
		if err != nil {
			return nil, err
		}
		l := leftover{
			Change: Change{
				APIVersion: kind.GroupVersion().String(),
				Kind:       kind.Kind,
				Namespace:  object.Namespace,
				Name:       object.Name,
			},
		}
		if r.judge(
			&l,
			object,
		); l.standing != foreign &&
			(object.DeletionTimestamp == nil || r.waits() && r.reasonToKeep(l) == nil) {
			labelled = append(labelled, l)
		}
	}
	return labelled, nil
}

func (r *run) judge(l *leftover, object *metav1.PartialObjectMetadata) {
	l.seen, l.standing = object, standingOf(object, l.identity().kind, r.set.id, r.FieldManager)
}

// confirmGone looks for a CRD that is installed but out of discovery, as one with a bad caBundle is. Its objects still exist.
func (r *run) confirmGone(ctx context.Context, kind schema.GroupKind) error {
	if r.defined[kind] != nil && r.DryRun {
		return nil // it is not gone, but yet to come
	}
	definitions := r.client.Kind(crd.GroupKind.WithVersion(""))
	for listed, err := range fluent.As[metav1.PartialObjectMetadata](definitions).List(ctx, quiet()) {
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
	r.warn(
		r.set.warning(
			diag.KindGone,
			diag.Skipped,
			kind.String(),
			"the cluster no longer has this kind, so the set forgets it",
		),
	)
	return nil
}
