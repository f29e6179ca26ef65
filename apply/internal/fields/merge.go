package fields

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Of returns the fields that a manager owns once it has applied some content.
func Of(content any, s Shape) *fieldpath.Set {
	set := fieldpath.NewSet()
	collect(set, nil, content, s)
	return set
}

func collect(set *fieldpath.Set, path fieldpath.Path, content any, s Shape) {
	if object, isMap := content.(map[string]any); isMap && len(object) > 0 && !s.isAtomicMap() {
		for name, inner := range object {
			if s.IsKnown() && !s.Declares(name) { // the entry of a map is owned, like the item of a list
				set.Insert(extend(path, named(name)))
			}
			collect(set, extend(path, named(name)), inner, s.Field(name))
		}
		return
	}
	items, _ := content.([]any)
	identities := s.identify(items)
	if !s.hasKeys() {
		set.Insert(path)
	}
	for i, identity := range identities {
		set.Insert(extend(path, identity))
		if len(placesOf(identities, identity)) == 1 { // repeated items are owned as one
			collect(set, extend(path, identity), items[i], s.item())
		}
	}
}

func placesOf(identities []fieldpath.PathElement, identity fieldpath.PathElement) (places []int) {
	for i, other := range identities {
		if other.Equals(identity) {
			places = append(places, i)
		}
	}
	return places
}

// Merge lays wanted over live as server-side apply does, except that a list may repeat a key. The result shares memory with both.
func Merge(live, wanted any, s Shape) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		if object, isMap := live.(map[string]any); isMap && !s.isAtomicMap() {
			merged := maps.Clone(object)
			for name, inner := range wanted {
				merged[name] = Merge(object[name], inner, s.Field(name))
			}
			return merged
		}
	case []any:
		if items, _ := live.([]any); s.hasKeys() && len(items) > 0 {
			return mergeItems(items, wanted, s)
		}
	}
	return wanted
}

// mergeItems puts the wanted items in their order, and leaves the other items where they are.
func mergeItems(live, wanted []any, s Shape) (merged []any) {
	liveIdentities, wantedIdentities := s.identify(live), s.identify(wanted)
	next := 0
	takeUpTo := func(end int) {
		for ; next < end; next++ {
			item, places := wanted[next], placesOf(liveIdentities, wantedIdentities[next])
			if len(places) == 1 && len(placesOf(wantedIdentities, wantedIdentities[next])) == 1 {
				item = Merge(live[places[0]], item, s.item())
			}
			merged = append(merged, item)
		}
	}
	for i, identity := range liveIdentities {
		if places := placesOf(wantedIdentities, identity); len(places) > 0 {
			takeUpTo(places[0] + 1)
		} else {
			merged = append(merged, live[i])
		}
	}
	takeUpTo(len(wanted))
	return merged
}

// Displaced returns the fields of live that give way because wanted makes another choice
// in a union, as rollingUpdate does to the strategy Recreate, or one source of a volume to another.
func Displaced(live, wanted any, s Shape) []fieldpath.Path {
	return displaced(nil, live, wanted, s, false)
}

func displaced(path fieldpath.Path, live, wanted any, s Shape, isUnion bool) (paths []fieldpath.Path) {
	switch wanted := wanted.(type) {
	case map[string]any:
		object, _ := live.(map[string]any)
		isUnion = isUnion && spell(Merge(live, wanted, s)) != spell(live)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if inner, isWanted := wanted[name]; isWanted {
				field := s.Field(name)
				paths = append(paths, displaced(
					extend(path, named(name)),
					object[name],
					inner,
					field,
					field.hasStrategy("retainKeys") || name == "updateStrategy",
				)...)
			} else if isUnion {
				paths = append(paths, extend(path, named(name)))
			}
		}
	case []any:
		for i, identity := range s.identify(wanted) {
			item, _ := child(live, identity)
			paths = append(paths, displaced(extend(path, identity), item, wanted[i], s.item(), isUnion)...)
		}
	}
	return paths
}
