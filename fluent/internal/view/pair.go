package view

import (
	"encoding/json"
	"slices"
)

// none stands for the origin of an item that is new.
const none = -1

// mergeKeys are the fields, besides name, by which Kubernetes knows the items of the lists that it calls so.
var mergeKeys = map[string][]string{
	"conditions": {
		"type",
	},
	"ports":         {"containerPort", "port"},
	"volumeMounts":  {"mountPath"},
	"volumeDevices": {"devicePath"},
	"ownerReferences": {
		"uid",
	},
	"hostAliases":               {"ip"},
	"rules":                     {"host"},
	"paths":                     {"path"},
	"taints":                    {"key"},
	"tolerations":               {"key"},
	"topologySpreadConstraints": {"topologyKey"},
}

// pairing is which item before an edit each item after it was.
type pairing struct {
	before, after []any
	// hides tells the items before that have hidden fields. Only for those does a wrong pair do harm.
	hides   []bool
	origins []int
	taken   []bool
}

// pair returns the origin of each item after, and whether that is certain enough to move hidden fields by.
func pair(listName string, before, after []any, hides []bool) (origins []int, certain bool) {
	p := pairing{before, after, hides, slices.Repeat([]int{none}, len(after)), make([]bool, len(before))}
	for _, key := range append([]string{"name"}, mergeKeys[listName]...) {
		p.byKey(key)
	}
	keyed := slices.Clone(p.origins)
	certain = p.byEquality()

	// An item that went while another came may have been edited instead, and then those between them may have been too.
	replaced := slices.Contains(p.origins, none) && slices.Contains(p.taken, false)
	for b := range before {
		certain = certain && (!replaced || !hides[b] || b < len(after) && p.origins[b] == b)
	}
	// Items with no key that changed places may have exchanged their values instead.
	last := none
	for a, b := range p.origins {
		if b != none && keyed[a] == none {
			certain = certain && (b > last || !slices.Contains(hides, true))
			last = b
		}
	}
	return p.origins, certain
}

// byKey pairs the items whose key has a value that is unique before and after.
func (p *pairing) byKey(key string) {
	valueOf := func(item any) string {
		fields, _ := item.(map[string]any)
		if value := fields[key]; value != nil && value != "" && value != int64(0) {
			return canonical(value)
		}
		return ""
	}
	were := placesOf(p.before, valueOf)
	for value, are := range placesOf(p.after, valueOf) {
		if was := were[value]; value != "" && len(was) == 1 && len(are) == 1 && !p.taken[was[0]] &&
			p.origins[are[0]] == none {
			p.origins[are[0]], p.taken[was[0]] = was[0], true
		}
	}
}

// byEquality pairs the unchanged items. Equal ones keep their order, which is certain only if none of them came or went.
func (p *pairing) byEquality() (certain bool) {
	certain = true
	were := placesOf(p.before, canonical)
	for value, are := range placesOf(p.after, canonical) {
		was := slices.DeleteFunc(were[value], func(b int) bool { return p.taken[b] })
		are = slices.DeleteFunc(are, func(a int) bool { return p.origins[a] != none })
		for i := range min(len(was), len(are)) {
			p.origins[are[i]], p.taken[was[i]] = was[i], true
		}
		if len(was) != len(are) && len(are) > 0 && slices.ContainsFunc(was, func(b int) bool { return p.hides[b] }) {
			certain = false
		}
	}
	return certain
}

func placesOf(items []any, valueOf func(any) string) map[string][]int {
	places := map[string][]int{}
	for i, item := range items {
		value := valueOf(item)
		places[value] = append(places[value], i)
	}
	return places
}

func canonical(value any) string {
	data, _ := json.Marshal(value) //nolint:errchkjson // it was decoded from JSON
	return string(data)
}
