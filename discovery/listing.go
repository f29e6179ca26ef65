package discovery

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/text"
)

// listing is the response of /api or of /apis.
type listing struct {
	apis []*api
	// failure is why the group-versions may not be all that there are.
	failure error
	faults  diag.Warnings
}

// errDamaged keeps a name that a damaged entry may have held from reading as absent.
var errDamaged = errors.New("its response has a damaged entry")

// maxFaultsPerList keeps a long list of rubbish from making as many warnings.
const maxFaultsPerList = 100

// entryReader reads a discovery response so that a damaged entry costs only itself.
type entryReader struct {
	path    string
	faults  *diag.Warnings
	failure *error
	gv      schema.GroupVersion
}

// parseObject reads a JSON object that must have one of the given fields.
func parseObject(body []byte, what string, fields ...string) (*jsontree.Node, error) {
	body, err := input.Decode(body)
	if err != nil || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return nil, fmt.Errorf("it is not JSON, so it is not %s", what)
	}
	root, _, err := jsontree.Scan(body, func([]byte) int { return jsontree.All })
	if err != nil {
		return nil, err
	}
	for _, field := range fields {
		if root.Get(field) != nil {
			return &root, nil
		}
	}
	return nil, fmt.Errorf("it has no %q, so it is not %s", fields[0], what)
}

// parseListing keeps the entries of the last listing, if any, that have not changed.
func parseListing(response snapshot.Response, last *listing, now time.Time) (*listing, error) {
	l := &listing{}
	r := entryReader{path: response.Path, faults: &l.faults, failure: &l.failure}
	field, read := "groups", r.legacyGroup
	switch {
	case snapshot.IsAggregated(response.ContentType):
		field, read = "items", r.aggregatedGroup
	case response.Path == "/api":
		field, read = "versions", r.coreVersion
	}
	root, err := parseObject(response.Body, "a list of API groups", field)
	if err != nil {
		return nil, err
	}
	known, seen := map[schema.GroupVersion]*api{}, map[schema.GroupVersion]bool{}
	for _, a := range cmp.Or(last, l).apis {
		known[a.gv] = a
	}
	r.each(root, "", field, func(item *jsontree.Node, at string) {
		for _, a := range read(item, at) {
			if a.listedAt = now; a.isSameEntry(known[a.gv]) {
				a = known[a.gv]
			}
			if !seen[a.gv] {
				l.apis, seen[a.gv] = append(l.apis, a), true
			}
		}
	})
	return l, nil
}

func (r entryReader) coreVersion(n *jsontree.Node, at string) []*api {
	if !r.isName(n, at) {
		return nil
	}
	return []*api{{gv: schema.GroupVersion{Version: n.Text()}, unread: true}}
}

func (r entryReader) legacyGroup(n *jsontree.Node, at string) (apis []*api) {
	if !r.isName(n.Get("name"), at+"/name") {
		return nil
	}
	r.each(n, at, "versions", func(version *jsontree.Node, at string) {
		if r.isName(version.Get("version"), at+"/version") {
			apis = append(apis, &api{
				gv:     schema.GroupVersion{Group: n.Get("name").Text(), Version: version.Get("version").Text()},
				unread: true,
			})
		}
	})
	if preferred := n.Get("preferredVersion").Get("version").Text(); preferred != "" {
		if i := slices.IndexFunc(apis, func(a *api) bool { return a.gv.Version == preferred }); i > 0 {
			apis = slices.Concat(apis[i:i+1], apis[:i], apis[i+1:])
		}
	}
	return apis
}

func (r entryReader) aggregatedGroup(n *jsontree.Node, at string) (apis []*api) {
	var group string
	if name := n.Get("metadata").Get("name"); r.path != "/api" || !n.Is(jsontree.Object) {
		if !r.isName(name, at+"/metadata/name") {
			return nil
		}
		group = name.Text()
	}
	r.each(n, at, "versions", func(version *jsontree.Node, at string) {
		if !r.isName(version.Get("version"), at+"/version") {
			return
		}
		a := &api{gv: schema.GroupVersion{Group: group, Version: version.Get("version").Text()}}
		a.markedStale = version.Get("freshness").Text() == "Stale"
		a.unread = a.markedStale
		inner := entryReader{path: r.path, faults: &a.faults, failure: &a.failure, gv: a.gv}
		inner.each(version, at, "resources", func(resource *jsontree.Node, at string) {
			inner.aggregatedResource(a, resource, at)
		})
		apis = append(apis, a)
	})
	return apis
}

func (r entryReader) aggregatedResource(a *api, n *jsontree.Node, at string) {
	if !r.isName(n.Get("resource"), at+"/resource") {
		return
	}
	scope := n.Get("scope").Text()
	if scope != "Namespaced" && scope != "Cluster" {
		r.skip(at+"/scope", "the resource %q has no usable scope", n.Get("resource").Text())
		return
	}
	resource := a.resourceNamed(n.Get("resource").Text())
	resource.Namespaced, resource.Kind = scope == "Namespaced", r.responseKind(n, at).Kind
	r.describe(resource, n, at, "singularResource")
	r.each(n, at, "subresources", func(sub *jsontree.Node, at string) {
		if r.isPath(sub.Get("subresource"), at+"/subresource") {
			resource.Subresources = append(resource.Subresources, Subresource{
				Name:  sub.Get("subresource").Text(),
				Kind:  r.responseKind(sub, at),
				Verbs: r.texts(sub, at, "verbs"),
			})
		}
	})
}

func (r entryReader) responseKind(n *jsontree.Node, at string) schema.GroupVersionKind {
	kind := n.Get("responseKind")
	if kind != nil && !kind.Is(jsontree.Null) && !kind.Is(jsontree.Object) {
		r.skip(at+"/responseKind", "the kind is %s, not an object", kind.Kind)
	}
	return r.kind(kind, at+"/responseKind")
}

func (r entryReader) kind(n *jsontree.Node, at string) schema.GroupVersionKind {
	kind := schema.GroupVersionKind{
		Group:   r.text(n, at, "group"),
		Version: r.text(n, at, "version"),
		Kind:    r.text(n, at, "kind"),
	}
	if kind.Kind != "" && kind.Version == "" {
		return r.gv.WithKind(kind.Kind)
	}
	return kind
}

func (r entryReader) describe(resource *Resource, n *jsontree.Node, at, singularField string) {
	resource.Singular = cmp.Or(r.text(n, at, singularField), strings.ToLower(resource.Kind))
	resource.Verbs, resource.ShortNames, resource.Categories = r.texts(n, at, "verbs"), r.texts(
		n,
		at,
		"shortNames",
	), r.texts(n, at, "categories")
}

func parseResourceList(gv schema.GroupVersion, response snapshot.Response) (*api, error) {
	root, err := parseObject(response.Body, "a list of resources", "resources", "groupVersion")
	if err != nil {
		return nil, err
	}
	a := &api{gv: gv}
	r := entryReader{path: response.Path, faults: &a.faults, failure: &a.failure, gv: gv}
	r.each(root, "", "resources", func(n *jsontree.Node, at string) {
		if !r.isPath(n.Get("name"), at+"/name") {
			return
		}
		if scope := n.Get("namespaced"); scope != nil && !scope.Is(jsontree.Bool) {
			r.skip(at+"/namespaced", "the resource %q has no usable scope", n.Get("name").Text())
			return
		}
		name, subresource, isSubresource := strings.Cut(n.Get("name").Text(), "/")
		resource := a.resourceNamed(name)
		if !isSubresource || resource.Kind == "" && len(resource.Verbs) == 0 {
			resource.Namespaced = n.Get("namespaced").True()
		}
		if isSubresource {
			resource.Subresources = append(resource.Subresources,
				Subresource{Name: subresource, Kind: r.kind(n, at), Verbs: r.texts(n, at, "verbs")})
			return
		}
		resource.Kind = r.text(n, at, "kind")
		r.describe(resource, n, at, "singularName")
	})
	return a, nil
}

// each visits the items of a list, which Go servers write as null, or omit, when it is empty.
func (r entryReader) each(parent *jsontree.Node, at, field string, visit func(item *jsontree.Node, at string)) {
	switch list := parent.Get(field); {
	case list.Is(jsontree.Array):
		for i := range list.Children {
			visit(&list.Children[i], at+"/"+field+"/"+strconv.Itoa(i))
		}
	case list != nil && !list.Is(jsontree.Null):
		r.skip(at+"/"+field, "%q is %s, not an array", field, list.Kind)
	}
}

func (r entryReader) text(parent *jsontree.Node, at, field string) string {
	n := parent.Get(field)
	if n != nil && !n.Is(jsontree.Null) && !isText(n) {
		r.skip(at+"/"+field, "%q is not text", field)
		return ""
	}
	return n.Text()
}

func (r entryReader) texts(parent *jsontree.Node, at, field string) []string {
	list := parent.Get(field)
	texts := make([]string, 0, list.Len())
	if list.Is(jsontree.Array) &&
		!slices.ContainsFunc(list.Children, func(n jsontree.Node) bool { return !isText(&n) }) {
		for item := range list.All { // the usual case, with no pointers to spell
			texts = append(texts, item.Text())
		}
		return texts
	}
	r.each(parent, at, field, func(item *jsontree.Node, at string) {
		if isText(item) {
			texts = append(texts, item.Text())
		} else {
			r.skip(at, "an item of %q is not text", field)
		}
	})
	return texts
}

func isText(n *jsontree.Node) bool {
	return n.Is(jsontree.String) && utf8.Valid(n.Raw)
}

// isName reports whether a value can be one segment of a path.
func (r entryReader) isName(n *jsontree.Node, at string) bool {
	if strings.Contains(n.Text(), "/") {
		r.skip(at, "%q cannot be a name", n.Text())
		return false
	}
	return r.isPath(n, at)
}

func (r entryReader) isPath(n *jsontree.Node, at string) bool {
	if !isText(n) {
		r.skip(at, "an entry has no usable name")
		return false
	}
	for segment := range strings.SplitSeq(n.Text(), "/") {
		if segment == "" || segment == "." || segment == ".." || strings.ContainsAny(segment, "{}") {
			r.skip(at, "%q cannot be a name", n.Text())
			return false
		}
	}
	return true
}

func (r entryReader) skip(pointer, format string, args ...any) {
	*r.failure = errDamaged
	if len(*r.faults) < maxFaultsPerList {
		fault := warningAbout(
			r.gv,
			diag.InvalidDiscovery,
			diag.Skipped,
			r.path,
			text.Clip(fmt.Sprintf(format, args...), 400),
		)
		fault.Pointer = pointer
		*r.faults = append(*r.faults, fault)
	}
}

// warningAbout returns a warning about a group-version or, if that is zero, about the source.
func warningAbout(gv schema.GroupVersion, code diag.Code, action diag.Action, source, message string) diag.Warning {
	w := diag.Warning{
		Code:    code,
		Action:  action,
		Subject: source,
		Source:  source,
		Message: message,
		Remedy:  code.Remedy(),
	}
	if !gv.Empty() {
		w.Subject, w.APIService = gv.String(), gv.Version+"."+gv.Group
	}
	return w
}
