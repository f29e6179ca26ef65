package backend

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/text"
)

// namedResources is how many resources of one rule a message names.
const namedResources = 10

// The group and the kinds of the objects that hold admission webhooks.
const (
	AdmissionGroup = "admissionregistration.k8s.io"
	MutatingKind   = "MutatingWebhookConfiguration"
	ValidatingKind = "ValidatingWebhookConfiguration"
)

// Configuration is a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
type Configuration struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Metadata   crd.Metadata `json:"metadata"`
	Webhooks   []Webhook    `json:"webhooks"`
}

// Webhook is one admission webhook.
type Webhook struct {
	Name         string `json:"name"`
	ClientConfig struct {
		URL      string `json:"url"`
		CABundle string `json:"caBundle"`
		Service  *struct {
			partial.Service
			Path string `json:"path"`
		} `json:"service"`
	} `json:"clientConfig"`
	Match
	FailurePolicy   string     `json:"failurePolicy"`
	MatchConditions []struct{} `json:"matchConditions"`
	TimeoutSeconds  int        `json:"timeoutSeconds"`

	Backend    *Backend `json:"-"`
	IsMutating bool     `json:"-"`
	FailsOpen  bool     `json:"-"`
}

// Match says which requests reach a webhook, a policy or a policy's binding.
type Match struct {
	Rules []Rule `json:"rules"`
	// Excluded is only for a policy or a binding.
	Excluded          []Rule                `json:"-"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	ObjectSelector    *metav1.LabelSelector `json:"objectSelector"`
}

// Rule is some operations on some resources.
type Rule struct {
	Operations  []string `json:"operations"`
	APIGroups   []string `json:"apiGroups"`
	APIVersions []string `json:"apiVersions"`
	Resources   []string `json:"resources"`
	Scope       string   `json:"scope"`
	// ResourceNames is only for a policy or a binding.
	ResourceNames []string `json:"resourceNames"`
}

// Active returns the webhooks that have a rule, since the others are never called.
func (c *Configuration) Active(source string) (webhooks []*Webhook) {
	for i, w := range c.Webhooks {
		if len(w.Rules) == 0 {
			continue
		}
		w.IsMutating = c.Kind == MutatingKind
		w.FailsOpen = w.FailurePolicy == "Ignore" || w.FailurePolicy == "" && c.APIVersion == AdmissionGroup+"/v1beta1"
		w.Backend = &Backend{
			ClientConfig: partial.ClientConfig{URL: w.ClientConfig.URL, CABundle: w.ClientConfig.CABundle},
			role:         fmt.Sprintf("the validating admission webhook %q", w.Name),
			resource:     strings.ToLower(c.Kind),
			Name:         c.Metadata.Name,
			Source:       source,
			pointer:      fmt.Sprintf("/webhooks/%d/clientConfig", i),
		}
		if w.IsMutating {
			w.Backend.role = fmt.Sprintf("the mutating admission webhook %q", w.Name)
		}
		if service := w.ClientConfig.Service; service != nil {
			w.Backend.Service = &service.Service
		}
		webhooks = append(webhooks, &w)
	}
	return webhooks
}

// Address returns the host that the API server dials, as it stands in a URL, and the path that it calls there.
func (w *Webhook) Address() (host, path string) {
	if service := w.ClientConfig.Service; service != nil {
		return fmt.Sprintf("%s.%s.svc:%d", service.Name, service.Namespace, w.Backend.Port()), service.Path
	}
	host, path, hasPath := strings.Cut(strings.TrimPrefix(w.ClientConfig.URL, "https://"), "/")
	if hasPath {
		path = "/" + path
	}
	return host, path
}

// SelectorOf returns a webhook's selector. One that is missing matches all, and one that is invalid matches nothing.
func SelectorOf(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s, &metav1.LabelSelector{}))
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// Reach says in words which requests match. It is "" if all do.
func (m Match) Reach() string {
	parts := []string{rulesInWords(m.Rules)}
	if len(m.Excluded) > 0 {
		parts = append(parts, "except "+rulesInWords(m.Excluded))
	}
	if s := SelectorOf(m.NamespaceSelector); !s.Empty() {
		parts = append(parts, "in namespaces with the labels "+s.String())
	}
	if s := SelectorOf(m.ObjectSelector); !s.Empty() {
		parts = append(parts, "for objects with the labels "+s.String())
	}
	if len(m.Rules) == 0 {
		return strings.TrimSuffix("requests "+strings.Join(parts[1:], ", "), "requests ")
	}
	return strings.Join(parts, ", ")
}

func rulesInWords(rules []Rule) string {
	var phrases []string
	for _, rule := range rules {
		var resources []string
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resources = append(resources, resourceInWords(group, name))
			}
		}
		operations := text.And(rule.Operations)
		if slices.Contains(rule.Operations, "*") {
			operations = "every write"
		}
		phrase := operations + " of " + text.List(resources, namedResources)
		if len(rule.ResourceNames) > 0 {
			phrase += " named " + text.List(rule.ResourceNames, namedResources)
		}
		phrases = append(phrases, phrase)
	}
	return text.List(phrases, 5)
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

// WithEffect adds to each finding what the webhook's failure does.
func (w *Webhook) WithEffect(findings diag.Warnings) diag.Warnings {
	reach := w.Reach()
	if len(w.MatchConditions) > 0 {
		reach += ", where its matchConditions hold"
	}
	for i := range findings {
		findings[i] = WithEffect(findings[i], w.FailsOpen, reach)
	}
	return findings
}

// WithEffect adds to a finding what the failure of a webhook or a policy does to the requests that it reaches.
func WithEffect(f diag.Warning, failsOpen bool, reach string) diag.Warning {
	switch {
	case failsOpen && IsFault(f):
		f.Action, f.Message = diag.AtRisk, f.Message+"; it fails open (failurePolicy: Ignore), so it is skipped for "+reach
	case failsOpen:
		f.Message += "; it fails open (failurePolicy: Ignore), so if it fails it is skipped for " + reach
	case IsFault(f):
		f.Message += "; it fails closed (failurePolicy: Fail), so it blocks " + reach
	default:
		f.Message += "; it fails closed (failurePolicy: Fail), so if it fails it blocks " + reach
	}
	return f
}
