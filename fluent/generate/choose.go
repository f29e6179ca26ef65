package generate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/text"
)

const coreGroup = "core"

// choose returns the group-versions that the options name. A name that matches none is an error.
func (o Options) choose(all []schema.GroupVersion) ([]schema.GroupVersion, error) {
	if len(o.Groups) == 0 {
		return all, nil
	}
	for _, name := range o.Groups {
		if !slices.ContainsFunc(all, func(gv schema.GroupVersion) bool { return names(name, gv) }) {
			return nil, &discovery.NotServedError{
				Name:   "the group " + strconv.Quote(name),
				Advice: suggestGroup(name, all),
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(gv schema.GroupVersion) bool {
		return !slices.ContainsFunc(o.Groups, func(name string) bool { return names(name, gv) })
	}), nil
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
