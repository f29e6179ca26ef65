package fluent

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
)

// isPasted tells a whole path from one segment.
func isPasted(first string) bool {
	return strings.HasPrefix(first, "/") || strings.HasPrefix(first, "api/") || strings.HasPrefix(first, "apis/")
}

// paste returns the node at an escaped path, which may have a query. It keeps an empty segment, so that the call is
// refused later: the caller may have meant to put a name there.
func (n Node) paste(pasted string) Node {
	path, query, _ := strings.Cut(strings.TrimPrefix(pasted, "/"), "?")
	if n.query, n.err = url.ParseQuery(query); n.err == nil && path != "" {
		path, n.slash = strings.CutSuffix(path, "/")
		n.segments = strings.Split(path, "/")
	}
	for i := 0; i < len(n.segments) && n.err == nil; i++ {
		n.segments[i], n.err = url.PathUnescape(n.segments[i])
	}
	if n.err != nil {
		n.err = fmt.Errorf("%q is not a valid path: %w", pasted, n.err)
	}
	return n
}

// withPlurals replaces a resource's short name, singular or kind with its plural. A path that is in the tree already is
// not changed.
func (n Node) withPlurals() Node {
	gv, start := n.groupVersion()
	if n.client == nil || gv.Empty() || start == len(n.segments) {
		return n
	}
	t := n.client.currentTree()
	if len(t.reach(n.segments)) > 0 {
		return n
	}
	n.segments = slices.Clone(n.segments)
	rest := n.segments[start:]
	if rest[0] = pluralOf(t.catalog, gv, rest[0]); rest[0] == "ns" || rest[0] == "namespace" {
		rest[0] = "namespaces"
	}
	if rest[0] == "namespaces" && len(rest) > 2 {
		rest[2] = pluralOf(t.catalog, gv, rest[2])
	}
	return n
}

// pluralOf returns the name itself unless exactly one resource of the group-version has it.
func pluralOf(catalog *discovery.Catalog, gv schema.GroupVersion, name string) string {
	resource, err := catalog.Resolve(name + "." + gv.Version + "." + gv.Group)
	if err != nil || resource.GroupVersionKind().GroupVersion() != gv {
		return name
	}
	return resource.Name
}

// groupVersion returns the one that the node is in, if any, and the number of segments that name it.
func (n Node) groupVersion() (gv schema.GroupVersion, length int) {
	switch {
	case len(n.segments) >= 2 && n.segments[0] == "api":
		return schema.GroupVersion{Version: n.segments[1]}, 2
	case len(n.segments) >= 3 && n.segments[0] == "apis":
		return schema.GroupVersion{Group: n.segments[1], Version: n.segments[2]}, 3
	}
	return gv, 0
}
