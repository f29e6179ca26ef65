package fluent

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// goType holds the kind and the version that follow from a Go type's name and package. It is zero if they follow no
// convention.
type goType struct {
	kind, version string
	// isObject is set for a whole object, as opposed to a part or a view of any.
	isObject bool
	// builtInGroup is the folder within k8s.io/api, such as "core" or "networking", or "".
	builtInGroup string
}

const metadataKind = "PartialObjectMetadata"

func goTypeOf(t reflect.Type) goType {
	parent, version := path.Split(t.PkgPath())
	if !skew.IsVersion(version) {
		return goType{}
	}
	isObject := reflect.PointerTo(t).Implements(reflect.TypeFor[runtime.Object]())
	g := goType{kind: t.Name(), version: version, isObject: isObject}
	if group, ok := strings.CutPrefix(parent, "k8s.io/api/"); ok && isObject {
		g.builtInGroup = strings.TrimSuffix(group, "/")
	}
	return g
}

// fitsGroup is false if the type is built in, and the group is another. The kinds of extensions moved to other groups.
func (g goType) fitsGroup(group string) bool {
	first, _, _ := strings.Cut(cmp.Or(group, "core"), ".")
	return g.builtInGroup == "" ||
		skew.IsBuiltIn(group) &&
			(strings.HasSuffix(g.builtInGroup, first) || first == "extensions" || g.builtInGroup == "extensions")
}

// checkGoType refuses a target whose objects are of another kind or version than the Go type.
func (h handle) checkGoType(t target) error {
	g := h.goType
	switch {
	case t.Kind == "" || h.subresource != nil && (t.kind.Kind == "" || t.kind.Kind == g.kind && t.kind.Kind != t.Kind):
		return nil
	case g.kind != t.Kind && !h.goTypeIsAKind(t.Group):
		return nil
	case g.kind != t.Kind:
		return fmt.Errorf("the Go type is a %s, but %s holds %s", g.kind, t.Name, t.Kind)
	case !g.fitsGroup(t.Group):
		return fmt.Errorf("the Go type is the %s of k8s.io/api/%s, but the handle leads to %s; name the group", g.kind,
			g.builtInGroup, t.Resource)
	case g.version == t.Version:
		return nil
	}
	change := func(version string) string {
		return skew.Lookup(schema.GroupVersionKind{Group: t.Group, Version: version, Kind: t.Kind}).Change
	}
	// HorizontalPodAutoscaler v1 has other fields than v2 and its betas, though no table of changes says so.
	differ := change(t.Version) != change(g.version) || t.Group == "autoscaling" && g.version[:2] != t.Version[:2]
	if len(h.names)+len(h.kinds) == 1 && h.namesVersion(t.Resource) && !differ {
		return nil
	}
	return fmt.Errorf(
		"the Go type is %s %s, but the handle leads to %s, and fields would be lost; call Resolve, and use the type of that version",
		g.version,
		g.kind,
		t.GroupVersionKind().GroupVersion(),
	)
}

// checkSubresourceKind refuses to read a subresource of another kind into the Go type of its parent.
// A Deployment that is filled from a Scale would seem to have no containers.
func (h handle) checkSubresourceKind(ctx context.Context) error {
	if h.subresource == nil || h.goType.kind == "" {
		return nil
	}
	t, err := h.locate(ctx, nil)
	if err != nil || h.goType.kind != t.Kind || t.kind.Kind == "" || t.kind.Kind == t.Kind {
		return err
	}
	return fmt.Errorf(
		"the Go type is a %s, but the subresource %q of %s is a %s; call As with that type",
		t.Kind, *h.subresource, t.Name, t.kind.Kind,
	)
}

// goTypeIsAKind tells a type that stands for one kind from a view that fits many, such as PartialObjectMetadata.
func (h handle) goTypeIsAKind(group string) bool {
	g := h.goType
	if !g.isObject || g.kind == metadataKind {
		return false
	}
	return g.builtInGroup != "" || len(skew.Facts(g.kind)) > 0 ||
		slices.ContainsFunc(h.client.Catalog().Resources(), func(r discovery.Resource) bool {
			return r.Kind == g.kind && (r.Group == group || !skew.IsBuiltIn(r.Group))
		})
}
