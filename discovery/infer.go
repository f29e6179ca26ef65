package discovery

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// apisIn reads what is served from the Kubernetes extensions of operations,
// for when there is no discovery. They give no short names or categories.
func apisIn(specs []*spec) []*api {
	byGV := map[schema.GroupVersion]*api{}
	for _, s := range specs {
		for _, operation := range s.doc.Operations() {
			gv := groupVersionOf(operation.Path)
			if gv.Empty() || operation.Kind.Kind == "" {
				continue
			}
			if byGV[gv] == nil {
				byGV[gv] = &api{gv: gv}
			}
			byGV[gv].infer(operation)
		}
	}
	// As near to a server's order as can be known: core first, extensions last, the most stable version first.
	rank := func(a *api) int { return map[string]int{"": -1, "extensions": 1}[a.gv.Group] }
	return slices.SortedFunc(maps.Values(byGV), func(a, b *api) int {
		return cmp.Or(
			rank(a)-rank(b),
			strings.Compare(a.gv.Group, b.gv.Group),
			version.CompareKubeAwareVersionStrings(b.gv.Version, a.gv.Version),
		)
	})
}

func (a *api) infer(operation *openapi.Operation) {
	_, _, rest := pathtemplate.GroupVersion(operation.Path)
	segments, verb := strings.Split(strings.Trim(rest, "/"), "/"), verbOf(operation)
	if verb == "watch" && segments[0] == "watch" {
		segments = segments[1:]
	}
	namespaced := len(segments) > 2 && segments[0] == "namespaces" && segments[1] == "{namespace}"
	if namespaced {
		segments = segments[2:]
	}
	if verb == "" || len(segments) == 0 || len(segments) > 3 || segments[0] == "" ||
		strings.Contains(segments[0], "{") {
		return
	}
	r := a.resourceNamed(segments[0])
	r.Namespaced = r.Namespaced || namespaced
	verbs := &r.Verbs
	if len(segments) == 3 {
		i := slices.IndexFunc(r.Subresources, func(sub Subresource) bool { return sub.Name == segments[2] })
		if i < 0 {
			i, r.Subresources = len(r.Subresources), append(r.Subresources,
				Subresource{Name: segments[2], Kind: schema.GroupVersionKind(operation.Kind)})
		}
		verbs = &r.Subresources[i].Verbs
	} else {
		r.Kind, r.Singular = operation.Kind.Kind, strings.ToLower(operation.Kind.Kind)
	}
	if i, known := slices.BinarySearch(*verbs, verb); !known {
		*verbs = slices.Insert(*verbs, i, verb)
	}
}

func verbOf(operation *openapi.Operation) string {
	if strings.HasPrefix(operation.Action, "watch") {
		return "watch"
	}
	for _, v := range verbs {
		if v.action == operation.Action ||
			operation.Action == "connect" && v.method == operation.Method && v.verb != "list" &&
				v.verb != "deletecollection" {
			return v.verb
		}
	}
	return ""
}

func catalogOfDocument(doc *openapi.Document) *Catalog {
	c := &Catalog{description: description{source: SourceFile, specs: []*spec{newSpec(doc)}}}
	if info := doc.Info(); strings.HasPrefix(info.Title, "Kubernetes") && skew.Minor(info.Version) > 0 {
		c.serverVersion = info.Version
	}
	c.apis = apisIn(c.specs)
	return c.indexed()
}
