package admission

import (
	"context"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/text"
)

const (
	validatingPolicyKind = "ValidatingAdmissionPolicy"
	mutatingPolicyKind   = "MutatingAdmissionPolicy"
)

// Policy is a ValidatingAdmissionPolicy or a MutatingAdmissionPolicy.
type Policy struct {
	Metadata exam.Metadata `json:"metadata"`
	Spec     struct {
		ParamKind        *metav1.TypeMeta `json:"paramKind"`
		MatchConstraints matchResources   `json:"matchConstraints"`
		MatchConditions  []struct{}       `json:"matchConditions"`
		FailurePolicy    string           `json:"failurePolicy"`
		Variables        []struct {
			Expression string `json:"expression"`
		} `json:"variables"`
	} `json:"spec"`
	Status struct {
		// TypeChecking is written by kube-controller-manager, and only for a validating policy.
		TypeChecking struct {
			ExpressionWarnings []struct {
				Warning string `json:"warning"`
			} `json:"expressionWarnings"`
		} `json:"typeChecking"`
	} `json:"status"`

	resource discovery.Resource
	bindings []*binding
}

// binding puts a policy into effect. The API server ignores a policy that has no binding.
type binding struct {
	Metadata exam.Metadata `json:"metadata"`
	Spec     struct {
		PolicyName        string         `json:"policyName"`
		ParamRef          *paramRef      `json:"paramRef"`
		MatchResources    matchResources `json:"matchResources"`
		ValidationActions []string       `json:"validationActions"`
	} `json:"spec"`
}

type paramRef struct {
	Name                    string                `json:"name"`
	Namespace               string                `json:"namespace"`
	Selector                *metav1.LabelSelector `json:"selector"`
	ParameterNotFoundAction string                `json:"parameterNotFoundAction"`
}

// matchResources is a [backend.Match] under the names that policies use.
type matchResources struct {
	Rules             []backend.Rule        `json:"resourceRules"`
	Excluded          []backend.Rule        `json:"excludeResourceRules"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	ObjectSelector    *metav1.LabelSelector `json:"objectSelector"`
}

// ListPolicies returns the admission policies that have a binding, and a finding for each list that failed.
// If the cluster serves no kind of policy, isServed is false.
func ListPolicies(ctx context.Context, e *exam.Exam) (policies []*Policy, isServed bool, unlisted diag.Warnings) {
	for _, r := range exam.Preferred(e.Client.Catalog().Resources()) {
		if r.Group != backend.AdmissionGroup || r.Kind != validatingPolicyKind && r.Kind != mutatingPolicyKind {
			continue
		}
		isServed = true
		byName := map[string]*Policy{}
		unlisted = append(unlisted, exam.ListAll(ctx, e, r.Name+"."+r.Group, func(p *Policy) {
			p.resource, p.Metadata.Annotations, byName[p.Metadata.Name] = r, nil, p
		})...)
		if len(byName) == 0 {
			continue
		}
		unlisted = append(unlisted, exam.ListAll(ctx, e, strings.ToLower(r.Kind)+"bindings."+r.Group, func(b *binding) {
			if p := byName[b.Spec.PolicyName]; p != nil {
				p.bindings = append(p.bindings, b)
			}
		})...)
		for _, name := range exam.SortedKeys(byName) {
			if len(byName[name].bindings) > 0 {
				policies = append(policies, byName[name])
			}
		}
	}
	return policies, isServed, unlisted
}

// CulpritOf returns the culprit of the findings about the policy that stopped a request.
func CulpritOf(denial cause.PolicyDenial) string {
	if denial.IsMutating {
		return mutatingPolicyKind + " " + denial.Policy
	}
	return validatingPolicyKind + " " + denial.Policy
}

func (p *Policy) culprit() string {
	return p.resource.Kind + " " + p.Metadata.Name
}

func (p *Policy) isMutating() bool {
	return p.resource.Kind == mutatingPolicyKind
}

func (p *Policy) failsOpen() bool {
	return p.Spec.FailurePolicy == "Ignore"
}

// scopeWith returns the requests that match both the policy and a binding. If the binding is nil, only the policy counts.
func (p *Policy) scopeWith(b *binding) scope {
	if b == nil {
		return scope{backend.Match(p.Spec.MatchConstraints)}
	}
	return scope{backend.Match(p.Spec.MatchConstraints), backend.Match(b.Spec.MatchResources)}
}

// finding reports on the policy, or on one of its bindings, and says which requests that concerns.
func (p *Policy) finding(b *binding, code diag.Code, action diag.Action, symptom, seen string) diag.Warning {
	who := fmt.Sprintf("the %s %q", p.resource.Kind, p.Metadata.Name)
	reach := backend.Match(p.Spec.MatchConstraints).Reach()
	show := "kubectl get " + strings.ToLower(p.resource.Kind) + "/" + text.ShellWord(p.Metadata.Name)
	if b != nil {
		who += fmt.Sprintf(", with its binding %q,", b.Metadata.Name)
		show += " " + strings.ToLower(p.resource.Kind) + "binding/" + text.ShellWord(b.Metadata.Name)
		if narrower := backend.Match(b.Spec.MatchResources).Reach(); narrower != "" {
			reach += "; the binding limits that to " + narrower
		}
	}
	finding := diag.Warning{
		Code:     code,
		Action:   action,
		Subject:  p.Metadata.Name,
		Source:   path.Join("/apis", p.resource.Group, p.resource.Version, p.resource.Name, p.Metadata.Name),
		Pointer:  "/spec",
		Culprit:  p.culprit(),
		Message:  who + " " + symptom,
		Evidence: seen,
		Remedy:   text.WithCommand(code.Remedy(), show+" -o yaml"),
	}
	if code == diag.CheckIncomplete {
		finding.Remedy = text.WithCommand(
			"To check the policy, send a request that it covers with --dry-run=server.",
			show+" -o yaml",
		)
	}
	return backend.WithEffect(finding, p.failsOpen(), reach)
}
