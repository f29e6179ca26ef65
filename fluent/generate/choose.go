package generate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/types"
	"github.com/kubefluent/kubefluent/internal/text"
)

const coreGroup = "core"

// splitKind separates the kind from a GROUP/VERSION/Kind. The kind is "" for a GROUP or a GROUP/VERSION.
func splitKind(argument string) (groupVersion, kind string) {
	group, rest, _ := strings.Cut(argument, "/")
	version, kind, _ := strings.Cut(rest, "/")
	if kind == "" {
		return argument, ""
	}
	return group + "/" + version, kind
}

// choose returns the group-versions that the options name. A name that matches none is an error.
func (o Options) choose(all []schema.GroupVersion) ([]schema.GroupVersion, error) {
	if len(o.Groups) == 0 {
		return all, nil
	}
	chosen := map[schema.GroupVersion]bool{}
	for _, argument := range o.Groups {
		name, _ := splitKind(argument)
		matches := slices.DeleteFunc(slices.Clone(all), func(gv schema.GroupVersion) bool { return !names(name, gv) })
		if len(matches) == 0 {
			advice := suggestGroup(name, all)
			return nil, &discovery.NotServedError{Name: "the group " + strconv.Quote(name), Advice: advice}
		}
		for _, gv := range matches {
			chosen[gv] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(gv schema.GroupVersion) bool { return !chosen[gv] }), nil
}

// chooseKinds returns the kinds that the options name in a group-version, or nil if they name all of it.
// A kind that the group-version does not have is an error.
func (o Options) chooseKinds(gv schema.GroupVersion, served []string) (kinds []string, _ error) {
	isWhole := false
	for _, argument := range o.Groups {
		switch name, kind := splitKind(argument); {
		case !names(name, gv):
		case kind == "":
			isWhole = true
		case !slices.Contains(served, kind):
			missing := "the kind " + strconv.Quote(argument)
			return nil, &discovery.NotServedError{Name: missing, Advice: suggestKind(kind, served)}
		default:
			kinds = append(kinds, kind)
		}
	}
	if isWhole {
		return nil, nil
	}
	return kinds, nil
}

// keepChosenKinds removes the resources and the kinds that the options leave out.
func (a *api) keepChosenKinds(o Options) error {
	if a.unavailable { // it is unknown what it serves, and its files stay as they are
		return nil
	}
	served := slices.Clone(a.unlisted)
	for _, resource := range a.resources {
		served = append(served, resource.Kind)
	}
	kinds, err := o.chooseKinds(a.gv, served)
	if kinds == nil {
		return err
	}
	isLeftOut := func(kind string) bool { return !slices.Contains(kinds, kind) }
	a.resources = slices.DeleteFunc(a.resources, func(r discovery.Resource) bool { return isLeftOut(r.Kind) })
	a.kinds = slices.DeleteFunc(a.kinds, func(k types.Kind) bool { return isLeftOut(k.Name) })
	a.unlisted = slices.DeleteFunc(a.unlisted, isLeftOut)
	a.warnings = slices.DeleteFunc(a.warnings, func(w diag.Warning) bool {
		kind, _, _ := strings.Cut(w.Subject, ".") // the warnings so far are about CRDs, and name Kind.field
		return isLeftOut(kind)
	})
	a.onlyResources = true
	return nil
}

func suggestKind(kind string, served []string) string {
	served = slices.Compact(slices.Sorted(slices.Values(served)))
	near := text.Nearest(kind, slices.Values(served))
	if i := slices.IndexFunc(served, func(other string) bool { return strings.EqualFold(other, kind) }); i >= 0 {
		near = served[i]
	}
	if near != "" {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	return "the kinds are " + cmp.Or(text.List(served, 30), "none")
}

// names reports whether a GROUP or GROUP/VERSION covers a group-version.
func names(name string, gv schema.GroupVersion) bool {
	group := cmp.Or(gv.Group, coreGroup)
	return name == gv.Group || name == gv.String() || name == group || name == group+"/"+gv.Version
}

func suggestGroup(name string, all []schema.GroupVersion) string {
	wanted, _, _ := strings.Cut(name, "/")
	groups := map[string][]string{}
	for _, gv := range all {
		group := cmp.Or(gv.Group, coreGroup)
		groups[group] = append(groups[group], gv.Version)
	}
	if versions := groups[wanted]; versions != nil {
		return "its versions are " + text.List(versions, 20)
	}
	known := slices.Sorted(maps.Keys(groups))
	near := text.Nearest(wanted, slices.Values(known))
	if i := slices.IndexFunc(known, func(group string) bool { return strings.HasPrefix(group, wanted+".") }); i >= 0 {
		near = known[i]
	}
	if near != "" {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	return "the groups are " + cmp.Or(text.List(known, 30), "none")
}
