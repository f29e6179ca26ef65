package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
)

// listing is the objects that have a set's label, and the kinds that could not be listed.
type listing struct {
	labelled []*applyset.Object
	unlisted []applyset.Unlisted
	// gone are the recorded kinds that the cluster no longer has.
	gone []schema.GroupKind
}

var errKindGone = errors.New("the cluster no longer has this kind")

// listSet lists each kind that the parent records, in each of its namespaces.
func (r *run) listSet(ctx context.Context) (all listing) {
	searched := r.searched()
	// A list that works needs no fresh discovery. A kind is forgotten or held back only on a fresh response.
	doubtful := sets.New[string]()
	for _, kind := range searched.GroupKinds() {
		if resource, err := r.client.Catalog().ResolveKind(kind.WithVersion("")); err != nil || resource.Stale {
			doubtful.Insert(kind.Group)
		}
	}
	var blind error
	if len(doubtful) > 0 {
		blind = r.client.Cluster().Rediscover(ctx, sets.List(doubtful)...)
	}
	for _, kind := range searched.GroupKinds() {
		some := r.listKind(ctx, kind, sets.List(searched.Namespaces), blind)
		if len(some.unlisted) > 0 && isOutdated(some.unlisted[0].Err) {
			some = r.listKind(ctx, kind, sets.List(searched.Namespaces), r.client.Cluster().Rediscover(ctx, kind.Group))
		}
		all.labelled = append(all.labelled, some.labelled...)
		all.unlisted = append(all.unlisted, some.unlisted...)
		all.gone = append(all.gone, some.gone...)
	}
	return all
}

// isOutdated reports whether a request has failed because its object or its API does not exist.
func isOutdated(err error) bool {
	return apierrors.IsNotFound(err) || isNotServed(err)
}

// listKind lists the objects of one kind that have the set's label. blind is the error of the last discovery, or nil.
func (r *run) listKind(ctx context.Context, kind schema.GroupKind, namespaces []string, blind error) (l listing) {
	resource, err := r.resourceOf(ctx, kind, blind)
	switch {
	case errors.Is(err, errKindGone):
		return listing{gone: []schema.GroupKind{kind}}
	case err != nil:
		return listing{
			unlisted: []applyset.Unlisted{{Kind: kind, Resource: resource.Name, Namespaces: namespaces, Err: err}},
		}
	case !resource.Namespaced:
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		labelled, err := r.listObjects(ctx, resource, namespace, fluent.Labels(applyset.MemberLabel+"="+r.set.ID))
		if err != nil {
			unlisted := applyset.Unlisted{
				Kind:       kind,
				Resource:   resource.Name,
				Namespaces: []string{namespace},
				Err:        err,
			}
			l.unlisted = append(l.unlisted, unlisted)
		}
		l.labelled = append(l.labelled, labelled...)
	}
	return l
}

// resourceOf finds a recorded kind at whichever version is served now.
func (r *run) resourceOf(ctx context.Context, kind schema.GroupKind, blind error) (discovery.Resource, error) {
	resource, err := r.client.Catalog().ResolveKind(kind.WithVersion(""))
	if absent, isAbsent := errors.AsType[*discovery.NotServedError](err); isAbsent {
		// A built-in kind that left its group lives on in another, with the same objects.
		hasMoved := len(absent.Alternatives) > 0 && !kinds.IsCustom(kind) &&
			!kinds.IsCustom(absent.Alternatives[0].GroupVersionKind().GroupKind())
		switch {
		case blind != nil:
			return resource, blind
		case !hasMoved:
			return resource, r.confirmGone(ctx, kind)
		}
		resource, err = absent.Alternatives[0], nil
	}
	if resource.Stale {
		err = errors.New("its API is not responding")
	}
	return resource, err
}

// confirmGone looks for a CRD that is installed but out of discovery, as one with a bad caBundle is. Its objects still exist.
func (r *run) confirmGone(ctx context.Context, kind schema.GroupKind) error {
	if r.defined[kind] != nil && r.DryRun { // the input would create the CRD, so the kind has no objects yet
		return errKindGone
	}
	for listed, err := range fluent.As[metav1.PartialObjectMetadata](r.definitions()).List(ctx, quiet()) {
		if apierrors.IsForbidden(err) {
			break // without that right, trust discovery
		}
		if err != nil {
			return fmt.Errorf("it is not in discovery, and the CRDs could not be listed: %w", err)
		}
		if _, group, _ := strings.Cut(listed.Name, "."); group != kind.Group {
			continue
		}
		definition, err := r.definitions().Get(ctx, listed.Name, quiet())
		if err != nil || definition.Defines() == kind {
			return errors.Join(fmt.Errorf("the CRD %s is installed, but not served", listed.Name), err)
		}
	}
	return errKindGone
}

// listObjects lists a resource in one namespace, or with "" in all. With an error it returns no objects.
func (r *run) listObjects(
	ctx context.Context,
	resource discovery.Resource,
	namespace string,
	options ...fluent.Option,
) ([]*applyset.Object, error) {
	in := r.client.Kind(resource.GroupVersionKind()).AllNamespaces()
	if namespace != "" {
		in = in.Namespace(namespace)
	}
	if applyset.NeedsContent(resource.GroupVersionKind().GroupKind()) {
		return listAs(ctx, in, resource, options)
	}
	return listAs(ctx, metadataOf(in), resource, options)
}

func listAs[T any, Pointer interface {
	*T
	metav1.Object
}](ctx context.Context, in fluent.Resource[T], resource discovery.Resource, options []fluent.Option) (all []*applyset.Object, _ error) {
	for live, err := range in.List(ctx, append(options, quiet())...) {
		if err != nil {
			return nil, err
		}
		all = append(all, applyset.NewObject(resource.GroupVersionKind(), resource.Name, Pointer(live)))
	}
	return all, nil
}

// readObject reads what a verdict needs of one object. The kind may have no version.
func (r *run) readObject(
	ctx context.Context,
	kind schema.GroupVersionKind,
	namespace, name string,
) (*applyset.Object, error) {
	in := r.client.Kind(kind).Namespace(namespace)
	resource, err := in.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	var live metav1.Object
	if applyset.NeedsContent(kind.GroupKind()) {
		live, err = in.Get(ctx, name, quiet())
	} else {
		live, err = metadataOf(in).Get(ctx, name, quiet())
	}
	if err != nil {
		return nil, err
	}
	return applyset.NewObject(resource.GroupVersionKind(), resource.Name, live), nil
}

// asObject wraps an object that was already read, for a graph or a sweep.
func (r *run) asObject(kind schema.GroupVersionKind, live metav1.Object) *applyset.Object {
	resource, _ := r.client.Catalog().ResolveKind(kind)
	if definer := r.defined[kind.GroupKind()]; definer != nil { // in a dry run it may not be served
		resource.Name = definer.definition.Spec.Names.Plural
	}
	return applyset.NewObject(kind, resource.Name, live)
}
