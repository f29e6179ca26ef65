package admission

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/backend"
)

var namespacesResource = schema.GroupResource{Resource: "namespaces"}

// scope is the requests that reach a webhook or a policy. A request must fit every match.
// A webhook has one match. A policy has two: its own, and that of its binding.
type scope []backend.Match

// hasRuleFor reports whether the rules cover an operation, as the API server matches them. The name "" stands for any object.
func (s scope) hasRuleFor(operation string, r discovery.Resource, subresource, name string) bool {
	has := func(items []string, item string) bool {
		return slices.Contains(items, "*") || slices.Contains(items, item)
	}
	fitsResource := func(pattern string) bool {
		resource, sub, _ := strings.Cut(pattern, "/")
		return (resource == "*" || resource == r.Name) && (sub == "*" || sub == subresource)
	}
	fits := func(rule backend.Rule) bool {
		inScope := rule.Scope != "Cluster" && rule.Scope != "Namespaced" || r.Namespaced == (rule.Scope == "Namespaced")
		return inScope && has(rule.Operations, operation) && has(rule.APIGroups, r.Group) &&
			has(rule.APIVersions, r.Version) && slices.ContainsFunc(rule.Resources, fitsResource)
	}
	fitsName := func(rule backend.Rule) bool {
		return len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, name)
	}
	includes := func(rule backend.Rule) bool { return fits(rule) && (name == "" || fitsName(rule)) }
	excludes := func(rule backend.Rule) bool { return fits(rule) && fitsName(rule) }
	for _, m := range s {
		if len(m.Rules) > 0 && !slices.ContainsFunc(m.Rules, includes) || slices.ContainsFunc(m.Excluded, excludes) {
			return false
		}
	}
	return true
}

// names returns the names of the objects that the rules list in resourceNames.
func (s scope) names() (names []string) {
	for _, m := range s {
		for _, rule := range m.Rules {
			names = append(names, rule.ResourceNames...)
		}
	}
	return names
}

func (s scope) objectSelector() labels.Selector {
	return s.allOf(func(m backend.Match) *metav1.LabelSelector { return m.ObjectSelector })
}

func (s scope) namespaceSelector() labels.Selector {
	return s.allOf(func(m backend.Match) *metav1.LabelSelector { return m.NamespaceSelector })
}

func (s scope) allOf(selectorOf func(backend.Match) *metav1.LabelSelector) labels.Selector {
	all := labels.NewSelector()
	for _, m := range s {
		requirements, canMatch := backend.SelectorOf(selectorOf(m)).Requirements()
		if !canMatch {
			return labels.Nothing()
		}
		all = all.Add(requirements...)
	}
	return all
}

// selects reports whether both selectors match an object, given the labels of each namespace.
func (s scope) selects(r discovery.Resource, object *exam.Metadata, namespaces map[string]labels.Set) bool {
	inNamespaces := s.namespaceSelector()
	switch own, isKnown := namespaces[object.Namespace]; {
	case !s.objectSelector().Matches(labels.Set(object.Labels)):
		return false
	case r.GroupVersionResource().GroupResource() == namespacesResource:
		return inNamespaces.Matches(labels.Set(object.Labels))
	default:
		return !r.Namespaced || inNamespaces.Empty() || isKnown && inNamespaces.Matches(own)
	}
}

// labelsFor makes up labels that the selectors are likely to match.
func labelsFor(selectors ...labels.Selector) map[string]string {
	made := map[string]string{}
	for _, s := range selectors {
		requirements, _ := s.Requirements()
		for _, r := range requirements {
			for _, value := range append(r.ValuesUnsorted(), "true") {
				if !r.Matches(labels.Set(made)) {
					made[r.Key()] = value
				}
			}
		}
	}
	return made
}
