package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/text"
)

const (
	admissionGroup = "admissionregistration.k8s.io"
	mutatingKind   = "MutatingWebhookConfiguration"
	validatingKind = "ValidatingWebhookConfiguration"
)

// configuration is a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
type configuration struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Metadata   metadata  `json:"metadata"`
	Webhooks   []webhook `json:"webhooks"`
}

// webhook is one admission webhook.
type webhook struct {
	Name         string `json:"name"`
	ClientConfig struct {
		URL      string `json:"url"`
		CABundle string `json:"caBundle"`
		Service  *struct {
			partial.Service
			Path string `json:"path"`
		} `json:"service"`
	} `json:"clientConfig"`
	Rules             []rule                `json:"rules"`
	FailurePolicy     string                `json:"failurePolicy"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	ObjectSelector    *metav1.LabelSelector `json:"objectSelector"`
	MatchConditions   []struct{}            `json:"matchConditions"`
	TimeoutSeconds    int                   `json:"timeoutSeconds"`

	backend    *backend
	isMutating bool
	failsOpen  bool
}

type rule struct {
	Operations  []string `json:"operations"`
	APIGroups   []string `json:"apiGroups"`
	APIVersions []string `json:"apiVersions"`
	Resources   []string `json:"resources"`
	Scope       string   `json:"scope"`
}

// webhooks returns those that have a rule, since the others are never called.
func (c *configuration) webhooks(source string) (webhooks []*webhook) {
	for i, w := range c.Webhooks {
		if len(w.Rules) == 0 {
			continue
		}
		w.isMutating = c.Kind == mutatingKind
		w.failsOpen = w.FailurePolicy == "Ignore" || w.FailurePolicy == "" && c.APIVersion == admissionGroup+"/v1beta1"
		w.backend = &backend{
			ClientConfig: partial.ClientConfig{URL: w.ClientConfig.URL, CABundle: w.ClientConfig.CABundle},
			role:         fmt.Sprintf("the validating admission webhook %q", w.Name),
			resource: strings.ToLower(
				c.Kind,
			),
			name:    c.Metadata.Name,
			source:  source,
			pointer: fmt.Sprintf("/webhooks/%d/clientConfig", i),
		}
		if w.isMutating {
			w.backend.role = fmt.Sprintf("the mutating admission webhook %q", w.Name)
		}
		if service := w.ClientConfig.Service; service != nil {
			w.backend.Service = &service.Service
		}
		webhooks = append(webhooks, &w)
	}
	return webhooks
}

// address returns the host that the API server dials, as it stands in a URL, and the path that it calls there.
func (w *webhook) address() (host, path string) {
	if service := w.ClientConfig.Service; service != nil {
		return fmt.Sprintf("%s.%s.svc:%d", service.Name, service.Namespace, w.backend.port()), service.Path
	}
	host, path, hasPath := strings.Cut(strings.TrimPrefix(w.ClientConfig.URL, "https://"), "/")
	if hasPath {
		path = "/" + path
	}
	return host, path
}

var namespacesResource = schema.GroupResource{Resource: "namespaces"}

// hasRuleFor reports whether the rules take in an operation, as the API server matches them.
func (w *webhook) hasRuleFor(operation string, r discovery.Resource, subresource string) bool {
	has := func(items []string, item string) bool {
		return slices.Contains(items, "*") || slices.Contains(items, item)
	}
	return slices.ContainsFunc(w.Rules, func(rule rule) bool {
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
func (w *webhook) selects(r discovery.Resource, object *metadata, namespaces map[string]labels.Set) bool {
	inNamespaces := selectorOf(w.NamespaceSelector)
	switch own, isKnown := namespaces[object.Namespace]; {
	case !selectorOf(w.ObjectSelector).Matches(labels.Set(object.Labels)):
		return false
	case r.GroupVersionResource().GroupResource() == namespacesResource:
		return inNamespaces.Matches(labels.Set(object.Labels))
	default:
		return !r.Namespaced || inNamespaces.Empty() || isKnown && inNamespaces.Matches(own)
	}
}

func selectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s, &metav1.LabelSelector{}))
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// labelsFor makes up labels that the selectors are likely to match.
func labelsFor(selectors ...*metav1.LabelSelector) map[string]string {
	made := map[string]string{}
	for _, s := range selectors {
		requirements, _ := selectorOf(s).Requirements()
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

// reach says which requests the webhook is called for.
func (w *webhook) reach() string {
	var rules []string
	for _, rule := range w.Rules {
		var resources []string
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resources = append(resources, resourceInWords(group, name))
			}
		}
		operations := joined(rule.Operations)
		if slices.Contains(rule.Operations, "*") {
			operations = "every write"
		}
		rules = append(rules, operations+" of "+text.List(resources, namedObjects))
	}
	reach := text.List(rules, 5)
	if s := selectorOf(w.NamespaceSelector); !s.Empty() {
		reach += ", in namespaces with the labels " + s.String()
	}
	if s := selectorOf(w.ObjectSelector); !s.Empty() {
		reach += ", for objects with the labels " + s.String()
	}
	if len(w.MatchConditions) > 0 {
		reach += ", where its matchConditions hold"
	}
	return reach
}

func resourceInWords(group, pattern string) string {
	name, subresource, hasSubresource := strings.Cut(pattern, "/")
	switch {
	case name == "*" && group == "*":
		return "all resources"
	case name == "*":
		return "all resources in the " + cmp.Or(group, "core") + " group"
	case group != "" && group != "*":
		name += "." + group
	}
	if hasSubresource {
		return name + "/" + subresource
	}
	return name
}

// withEffect adds to each finding what the webhook's failure does.
func (w *webhook) withEffect(findings diag.Warnings) diag.Warnings {
	for i := range findings {
		f := &findings[i]
		switch {
		case w.failsOpen && isFault(*f):
			f.Action, f.Message = diag.AtRisk, f.Message+"; it fails open (failurePolicy: Ignore), so it is skipped for "+w.reach()
		case w.failsOpen:
			f.Message += "; it fails open (failurePolicy: Ignore), so if it fails it is skipped for " + w.reach()
		case isFault(*f):
			f.Message += "; it fails closed (failurePolicy: Fail), so it blocks " + w.reach()
		default:
			f.Message += "; it fails closed (failurePolicy: Fail), so if it fails it blocks " + w.reach()
		}
	}
	return findings
}
