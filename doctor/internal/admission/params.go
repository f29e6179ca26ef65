package admission

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// paramResource returns the resource of a policy's parameters, or the finding that it is not served.
// The resource is nil if the policy takes no parameters.
func (a *Admission) paramResource(ctx context.Context, p *Policy) (*discovery.Resource, diag.Warnings) {
	if p.Spec.ParamKind == nil {
		return nil, nil
	}
	resource, err := a.Client.Cluster().ResolveKind(ctx, p.Spec.ParamKind.GroupVersionKind())
	switch kind := p.Spec.ParamKind.APIVersion + " " + p.Spec.ParamKind.Kind; {
	case errors.As(err, new(*discovery.NotServedError)):
		symptom := "takes parameters of the kind " + kind + ", which is not served"
		action := diag.Broken
		if !p.failsOpen() && a.stillAdmits(ctx, p) {
			action, symptom = diag.AtRisk, symptom+", and the API server will notice that when it next starts"
		}
		return nil, diag.Warnings{p.finding(nil, diag.PolicyParamKindMissing, action, symptom, exam.Evidence(err))}
	case err != nil:
		symptom := "could not be checked, because its parameters' kind " + kind + " is unavailable"
		return nil, diag.Warnings{p.finding(nil, diag.CheckIncomplete, diag.NotChecked, symptom, exam.Evidence(err))}
	}
	return &resource, nil
}

// stillAdmits reports whether dry runs get past each binding of a policy. A server remembers a paramKind whose CRD has been deleted.
func (a *Admission) stillAdmits(ctx context.Context, p *Policy) bool {
	return !slices.ContainsFunc(p.bindings, func(b *binding) bool {
		t := &trial{policy: p, binding: b}
		a.tryPolicy(ctx, t)
		return len(t.findings) > 0 || !t.passed && !t.refused
	})
}

// inspectParams finds a binding that denies requests because it has no parameter.
// If the parameters could not be read, isRead is false, and only a dry run can show whether they exist.
func (a *Admission) inspectParams(
	ctx context.Context,
	p *Policy,
	b *binding,
	resource *discovery.Resource,
) (_ diag.Warnings, isRead bool) {
	ref := b.Spec.ParamRef
	if resource == nil || ref == nil || ref.ParameterNotFoundAction != "Deny" {
		return nil, true
	}
	holders, err := a.namespacesWithParams(ctx, *resource, ref)
	if err != nil {
		return nil, false
	}
	wanted := resource.Kind + " " + exam.ObjectName{Namespace: ref.Namespace, Name: ref.Name}.String()
	if ref.Name == "" {
		wanted = strings.TrimSuffix(wanted, "/") + " with the labels " + backend.SelectorOf(ref.Selector).String()
	}
	missing := func(action diag.Action, seen string) diag.Warnings {
		return diag.Warnings{p.finding(b, diag.PolicyParamMissing, action, "has no parameter", seen)}
	}
	if !resource.Namespaced || ref.Namespace != "" {
		if len(holders) == 0 {
			return missing(diag.Broken, "there is no "+wanted+", and parameterNotFoundAction is Deny"), true
		}
		return nil, true
	}
	// Each request takes the parameter from its own namespace.
	var lacking []string
	selected := 0
	for _, name := range exam.SortedKeys(a.namespaces) {
		if p.scopeWith(b).namespaceSelector().Matches(a.namespaces[name]) {
			selected++
			if !holders[name] {
				lacking = append(lacking, name)
			}
		}
	}
	names := text.List(lacking, exam.NamedObjects)
	seen := "there is no " + wanted + " in the namespaces " + names + ", and parameterNotFoundAction is Deny"
	switch len(lacking) {
	case 0:
		return nil, len(a.namespaces) > 0
	case selected:
		return missing(diag.Broken, seen), true
	}
	return missing(diag.AtRisk, seen), true // the author may intend to deny requests in those namespaces
}

// namespacesWithParams returns the namespaces in which a reference finds a parameter.
// The namespace of a cluster-scoped parameter is "".
func (a *Admission) namespacesWithParams(
	ctx context.Context,
	resource discovery.Resource,
	ref *paramRef,
) (map[string]bool, error) {
	if resource.GroupVersionResource().GroupResource() == exam.Secrets {
		return nil, errors.New("the doctor reads no Secret")
	}
	ctx, cancel := transport.WithDeadline(ctx, a.patience)
	defer cancel()
	objects := fluent.As[metav1.PartialObjectMetadata](a.Handle(resource.GroupVersionResource())).AllNamespaces()
	if ref.Namespace != "" {
		objects = objects.Namespace(ref.Namespace)
	}
	filter := fluent.Labels(backend.SelectorOf(ref.Selector).String())
	if ref.Name != "" {
		filter = fluent.Query("fieldSelector", fields.OneTermEqualSelector("metadata.name", ref.Name).String())
	}
	holders := map[string]bool{}
	for object, err := range objects.List(ctx, filter, exam.Paged(), exam.Quiet()) {
		if err != nil {
			return nil, err
		}
		holders[object.Namespace] = true
	}
	return holders, nil
}
