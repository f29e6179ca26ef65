package fields

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// steps returns the first step of each path in a set, once.
func steps(set *fieldpath.Set) []fieldpath.PathElement {
	all := slices.Collect(set.Children.All())
	for step := range set.Members.All() {
		if _, isParent := set.Children.Get(step); !isParent {
			all = append(all, step)
		}
	}
	return all
}

// Within returns the paths of a set that an object has.
func Within(set *fieldpath.Set, object map[string]any) *fieldpath.Set {
	within := fieldpath.NewSet()
	for path := range set.All() {
		if _, found := Get(object, path); found {
			within.Insert(path)
		}
	}
	return within
}

// IsApplied reports whether it is certain that applying wanted would change nothing:
// the manager owns exactly wanted's fields, and live has their values, in their order.
// In a built-in kind an empty list equals none, and 0.5 equals "500m" among limits and requests.
func IsApplied(owned *fieldpath.Set, wanted, live map[string]any, isBuiltIn bool) bool {
	return comparison{isBuiltIn}.content(owned, wanted, live, "")
}

type comparison struct {
	isBuiltIn bool
}

func (c comparison) content(owned *fieldpath.Set, wanted, live any, name string) bool {
	ownedSteps := steps(owned)
	switch wanted := wanted.(type) {
	case map[string]any:
		unmatched := len(wanted)
		for name, inner := range wanted {
			if items, isList := inner.([]any); c.isBuiltIn && isList && len(items) == 0 {
				if stored, _ := child(live, named(name)); stored == nil {
					ownedSteps, unmatched = slices.DeleteFunc(ownedSteps, named(name).Equals), unmatched-1
				}
			}
		}
		if unmatched != len(ownedSteps) {
			return false
		}
	case []any:
		if items, _ := live.([]any); !isSameOrder(ownedSteps, wanted, items) {
			return false
		}
	default:
		return false
	}
	return !slices.ContainsFunc(ownedSteps, func(step fieldpath.PathElement) bool {
		wantedChild, isWanted := child(wanted, step)
		liveChild, isLive := child(live, step)
		inner, isParent := owned.Children.Get(step)
		switch {
		case !isWanted || !isLive:
			return true
		case isParent && step.FieldName != nil:
			return !c.content(inner, wantedChild, liveChild, *step.FieldName)
		case isParent:
			return !c.content(inner, wantedChild, liveChild, "")
		case c.isBuiltIn && (name == "limits" || name == "requests") && isSameQuantity(wantedChild, liveChild):
			return false
		}
		return !reflect.DeepEqual(wantedChild, liveChild)
	})
}

// isSameOrder reports whether each wanted item is owned, and is in live once and in its place.
func isSameOrder(owned []fieldpath.PathElement, wanted, live []any) bool {
	places := slices.Repeat([]int{-1}, len(wanted))
	for _, step := range owned {
		at, liveAt := indexOf(wanted, step), indexOf(live, step)
		if at < 0 || liveAt < 0 || indexOf(live[liveAt+1:], step) >= 0 {
			return false
		}
		places[at] = liveAt
	}
	return !slices.Contains(places, -1) && slices.IsSorted(places)
}

func isSameQuantity(wanted, live any) bool {
	quantity, err := resource.ParseQuantity(spell(wanted))
	return err == nil && quantity.String() == live
}

// Abandoned returns what server-side apply removes from live: the fields that
// the manager owned, that are no longer wanted, and that no other manager owns.
func Abandoned(owned, others *fieldpath.Set, wanted, live any) (paths []fieldpath.Path) {
	for _, step := range steps(owned) {
		liveChild, isLive := child(live, step)
		wantedChild, isWanted := child(wanted, step)
		_, holdsOthers := others.Children.Get(step)
		switch {
		case !isLive:
		case isWanted || others.Members.Has(step) || holdsOthers && step.FieldName != nil:
			for _, inner := range Abandoned(owned.WithPrefix(step), others.WithPrefix(step), wantedChild, liveChild) {
				paths = append(paths, append(fieldpath.Path{step}, inner...))
			}
		default:
			paths = append(paths, fieldpath.Path{step})
		}
	}
	return paths
}

// Empties reports whether wanted has an empty map or list in which the manager owns something.
func Empties(owned *fieldpath.Set, wanted any) bool {
	for _, step := range slices.Collect(owned.Children.All()) { // that iterator cannot be stopped early
		inner, _ := child(wanted, step)
		object, isMap := inner.(map[string]any)
		items, isList := inner.([]any)
		if isMap && len(object) == 0 || isList && len(items) == 0 ||
			inner != nil && Empties(owned.WithPrefix(step), inner) {
			return true
		}
	}
	return false
}

// HasEmptyList reports whether there is an empty list anywhere.
func HasEmptyList(content any) bool {
	switch content := content.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(content)), HasEmptyList)
	case []any:
		return len(content) == 0 || slices.ContainsFunc(content, HasEmptyList)
	}
	return false
}

// Share is how much of a value a manager owns.
type Share int

// The shares.
const (
	None Share = iota
	// Enclosing is for a value within a list or a map that is owned as a whole.
	Enclosing
	// Direct is for the value itself, or a part of it.
	Direct
)

// ShareOf says what a set owns of the value at a path, which may name the items of lists in any way.
func ShareOf(set *fieldpath.Set, content any, path fieldpath.Path) Share {
	inner, found := child(content, path[0])
	if !found {
		return None
	}
	for _, step := range steps(set) {
		if !step.Equals(path[0]) && (step.FieldName != nil || !selects(step, -1, inner)) {
			continue
		}
		below, isParent := set.Children.Get(step)
		switch {
		case len(path) == 1:
			return Direct
		case isParent:
			return ShareOf(below, inner, path[1:])
		}
		return Enclosing
	}
	return None
}

// Owned returns what a set owns of some content. An item of a list that it does not own becomes nil, so that the order shows.
func Owned(set *fieldpath.Set, content any) any {
	if set.Empty() {
		return content
	}
	switch content := content.(type) {
	case map[string]any:
		owned := map[string]any{}
		for _, step := range steps(set) {
			if inner, found := child(content, step); found {
				owned[*step.FieldName] = Owned(set.WithPrefix(step), inner)
			}
		}
		return owned
	case []any:
		owned := make([]any, len(content))
		for _, step := range steps(set) {
			for i, item := range content {
				if selects(step, i, item) {
					owned[i] = Owned(set.WithPrefix(step), item)
				}
			}
		}
		return owned
	}
	return content
}
