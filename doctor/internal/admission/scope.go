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

type webhook = backend.Webhook

var namespacesResource = schema.GroupResource{Resource: "namespaces"}

// hasRuleFor reports whether a webhook's rules take in an operation, as the API server matches them.
func hasRuleFor(w *webhook, operation string, r discovery.Resource, subresource string) bool {
	has := func(items []string, item string) bool {
		return slices.Contains(items, "*") || slices.Contains(items, item)
	}
	return slices.ContainsFunc(w.Rules, func(rule backend.Rule) bool {
		inScope := rule.Scope != "Cluster" && rule.Scope != "Namespaced" || r.Namespaced == (rule.Scope == "Namespaced")
		return inScope && has(rule.Operations, operation) && has(rule.APIGroups, r.Group) &&
			has(rule.APIVersions, r.Version) &&
			slices.ContainsFunc(rule.Resources, func(pattern string) bool {
				name, sub, _ := strings.Cut(pattern, "/")
				return (name == "*" || name == r.Name) && (sub == "*" || sub == subresource)
			})
	})
}

// selects reports whether both selectors take in an object, given the labels of each namespace.
func selects(w *webhook, r discovery.Resource, object *exam.Metadata, namespaces map[string]labels.Set) bool {
	inNamespaces := backend.SelectorOf(w.NamespaceSelector)
	switch own, isKnown := namespaces[object.Namespace]; {
	case !backend.SelectorOf(w.ObjectSelector).Matches(labels.Set(object.Labels)):
		return false
	case r.GroupVersionResource().GroupResource() == namespacesResource:
		return inNamespaces.Matches(labels.Set(object.Labels))
	default:
		return !r.Namespaced || inNamespaces.Empty() || isKnown && inNamespaces.Matches(own)
	}
}

// labelsFor makes up labels that the selectors are likely to match.
func labelsFor(selectors ...*metav1.LabelSelector) map[string]string {
	made := map[string]string{}
	for _, s := range selectors {
		requirements, _ := backend.SelectorOf(s).Requirements()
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
