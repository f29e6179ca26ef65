package fluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

var errNoClient = errors.New("this Resource came from no Client")

// target is a handle, resolved for one call.
type target struct {
	discovery.Resource
	// kind is that of the bodies: the subresource's, if there is one.
	kind schema.GroupVersionKind
}

// resolve finds the target of a call, and checks that the Go type fits it.
func (h handle) resolve(ctx context.Context, body *document) (target, error) {
	t, err := h.locate(ctx, body)
	if err != nil {
		return t, err
	}
	return t, h.checkGoType(t)
}

// locate finds the resource, at the version of the body if there is one.
func (h handle) locate(ctx context.Context, body *document) (target, error) {
	resource, err := h.lookUp(ctx)
	if err != nil {
		return target{}, err
	}
	if resource, err = h.atWantedVersion(ctx, resource, body); err != nil {
		return target{}, err
	}
	if h.subresource != nil {
		return h.subresourceOf(ctx, resource)
	}
	return target{resource, resource.GroupVersionKind()}, nil
}

func (h handle) subresourceOf(ctx context.Context, resource discovery.Resource) (_ target, err error) {
	named := func(sub discovery.Subresource) bool { return sub.Name == *h.subresource }
	if !slices.ContainsFunc(resource.Subresources, named) {
		// A CRD can gain one. Any other failure marks the resource stale.
		if err := h.client.confirm(ctx, resource.GroupVersionKind().GroupVersion(), 0); ctx.Err() != nil {
			return target{}, err
		}
		if resource, err = h.client.Catalog().Resolve(resource.String()); err != nil {
			return target{}, err
		}
	}
	if i := slices.IndexFunc(resource.Subresources, named); i >= 0 {
		return target{resource, resource.Subresources[i].Kind}, nil
	}
	if resource.Stale {
		return target{}, staleError(resource)
	}
	var others []string
	for _, sub := range resource.Subresources {
		others = append(others, sub.Name)
	}
	served := cmp.Or(text.List(others, 20), "none")
	return target{}, &discovery.NotServedError{
		Name:   fmt.Sprintf("the subresource %q of %s", *h.subresource, resource.Name),
		Advice: "it has " + served + "; a CRD declares them under spec.versions[].subresources",
	}
}

func (h handle) lookUp(ctx context.Context) (discovery.Resource, error) {
	if h.client == nil {
		return discovery.Resource{}, errNoClient
	}
	if h.kinds != nil {
		return h.client.cluster.ResolveKind(ctx, h.kinds...)
	}
	return h.client.cluster.Resolve(ctx, h.names...)
}

// atWantedVersion moves to the version that the body or the Go type is written for.
func (h handle) atWantedVersion(
	ctx context.Context,
	resource discovery.Resource,
	body *document,
) (discovery.Resource, error) {
	have := resource.GroupVersionKind()
	if body != nil {
		kind := body.Get("kind").Text()
		if kind == "" && h.goType.builtInGroup != "" {
			kind = h.goType.kind
		}
		switch apiVersion := body.Get("apiVersion").Text(); {
		case kind != "" && kind != have.Kind && (h.subresource != nil || have.Kind == ""): // such as a Scale
			return resource, nil
		case kind != "" && kind != have.Kind:
			return resource, fmt.Errorf("the object's kind is %q, but %s holds %s", kind, resource.Name, have.Kind)
		case apiVersion != "":
			return h.atVersionOf(ctx, resource, apiVersion)
		}
	}
	if h.goType.kind != "" && h.goType.kind == have.Kind && h.goType.version != have.Version &&
		h.goType.fitsGroup(have.Group) &&
		!h.namesVersion(resource) {
		return h.client.cluster.ResolveKind(ctx, have.GroupKind().WithVersion(h.goType.version))
	}
	return resource, nil
}

func (h handle) atVersionOf(
	ctx context.Context,
	resource discovery.Resource,
	apiVersion string,
) (discovery.Resource, error) {
	have := resource.GroupVersionKind().GroupVersion()
	if apiVersion == have.String() {
		return resource, nil
	}
	wanted, err := h.client.cluster.ResolveKind(ctx, schema.FromAPIVersionAndKind(apiVersion, resource.Kind))
	sameObjects := wanted.Group == resource.Group || skew.IsBuiltIn(wanted.Group) && skew.IsBuiltIn(resource.Group)
	if err == nil && (!sameObjects || h.namesVersion(resource) && !h.namesVersion(wanted)) {
		err = fmt.Errorf("the object is %s, but the handle is for %s; an object is never rewritten to another version",
			text.Line(apiVersion), have)
	}
	return wanted, err
}

// namesVersion reports whether the caller asked for this version of the resource by name.
func (h handle) namesVersion(resource discovery.Resource) bool {
	return slices.Contains(h.kinds, resource.GroupVersionKind()) ||
		slices.ContainsFunc(h.names, func(name string) bool {
			parts := strings.SplitN(strings.ToLower(name), ".", 3)
			return len(parts) > 1 && parts[1] == resource.Version
		})
}

// collectionPath returns the path of the objects in a namespace, or in all if that is allowed and was asked for.
func (h handle) collectionPath(t target, ownNamespace string, acrossNamespaces bool) (string, error) {
	root := pathtemplate.Root(url.PathEscape(t.Group), url.PathEscape(t.Version))
	if !t.Namespaced || acrossNamespaces && h.allNamespaces {
		return appendSegments(root, t.Name), nil
	}
	namespace := ownNamespace
	switch {
	case h.namespace != nil && ownNamespace != "" && ownNamespace != *h.namespace:
		return "", fmt.Errorf("the object is in the namespace %q, but the handle is for %q", ownNamespace, *h.namespace)
	case h.namespace != nil:
		namespace = *h.namespace
	case ownNamespace == "" && acrossNamespaces:
		return "", fmt.Errorf("%s is namespaced: call Namespace or AllNamespaces", t.Name)
	case ownNamespace == "":
		return "", fmt.Errorf("%s is namespaced: call Namespace", t.Name)
	}
	return appendSegments(root, "namespaces", namespace, t.Name), checkSegment("namespace", namespace)
}

func (h handle) objectPath(t target, ownNamespace, name string) (string, error) {
	path, err := h.collectionPath(t, ownNamespace, false)
	if err = cmp.Or(err, checkSegment("name", name)); err != nil {
		return "", err
	}
	path = appendSegments(path, name)
	if h.subresource != nil {
		path = appendSegments(path, strings.Split(*h.subresource, "/")...) // as discovery spelled it
	}
	return path, nil
}

// exchange resolves the handle, has build describe the call, and sends it. If
// the resource turns out to be gone, it says so, or follows it to a new version.
func (h handle) exchange(ctx context.Context, body *document, build func(target) (call, error)) ([]byte, error) {
	t, err := h.resolve(ctx, body)
	if err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		r, err := build(t)
		if err != nil {
			return nil, err
		}
		response, err := h.client.do(ctx, r)
		if !isMissingPath(err) || attempt > 0 {
			return response, err
		}
		moved, resolveErr := h.resolve(ctx, body) // the 404 has corrected the catalog
		if resolveErr == nil && moved.Stale {     // a 404 from a failing API does not prove that the object is absent
			return nil, staleError(moved.Resource)
		}
		if resolveErr != nil || moved.String() == t.String() {
			return nil, cmp.Or(resolveErr, err)
		}
		t = moved
	}
}
