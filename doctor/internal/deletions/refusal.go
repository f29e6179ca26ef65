package deletions

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/doctor/internal/admission"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Known is what the other parts of the doctor have found. Its maps give the culprits of their findings.
type Known struct {
	// APIs has each dead APIService, Webhooks each failing admission webhook, and Conversions each group with a failing conversion webhook.
	APIs, Webhooks, Conversions map[string]string
	// TryUpdate returns the error of an empty dry-run patch of an object, or nil.
	TryUpdate func(context.Context, schema.GroupResource, exam.ObjectName) error
}

// tryUpdates finds the finalizers that nobody can remove, because admission stops any update of their objects.
// The patch is empty. A patch that removed the finalizer would delete the object if a proxy dropped the dryRun parameter.
func (h *holds) tryUpdates(ctx context.Context, known *Known) {
	h.refusals = map[hold]string{}
	tried := map[string]bool{} // an object may have several finalizers
	keys := exam.SortedKeys(h.objects)
	for _, key := range keys[:min(len(keys), exam.NamedObjects)] {
		object := h.objects[key].First[0]
		name := key.resource.String() + " " + object.String()
		if key.finalizer == "" || tried[name] {
			continue
		}
		tried[name] = true
		if err := known.TryUpdate(ctx, key.resource, object); err != nil && isOfAdmission(exam.Evidence(err)) {
			h.refusals[key] = exam.Evidence(err)
		}
	}
}

func isOfAdmission(message string) bool {
	_, isOfPolicy := cause.Policy(message)
	return isOfPolicy || cause.Admission(message) != "" || cause.Denial(message) != ""
}

// refusal returns the webhook or the policy that a server's message names as having stopped a request.
func (d *deletion) refusal(message, request string) (obstacle, bool) {
	const (
		repairIt     = "Repair that webhook, and the deletion goes on by itself."
		showWebhooks = "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
	)
	if webhook := cause.Admission(message); webhook != "" {
		return obstacle{
			description: fmt.Sprintf("the admission webhook %q, which cannot be called (%s)", webhook,
				cause.Of(message)),
			remedy:  text.WithCommand(repairIt, showWebhooks),
			culprit: d.known.Webhooks[webhook],
			lasting: true,
		}, true
	}
	if group, _, ok := cause.Conversion(message); ok {
		return obstacle{
			description: fmt.Sprintf("the conversion webhook of %s, which cannot be called (%s)", group,
				cause.Of(message)),
			remedy:  text.WithCommand(repairIt, d.show("{.status.conditions}")),
			culprit: d.known.Conversions[group],
			lasting: true,
		}, true
	}
	if webhook := cause.Denial(message); webhook != "" {
		return obstacle{
			description: fmt.Sprintf("the admission webhook %q, which refuses %s", webhook, request),
			remedy:      text.WithCommand("Do what that webhook asks, or exempt these objects from it.", showWebhooks),
		}, true
	}
	denial, ok := cause.Policy(message)
	if !ok {
		return obstacle{}, false
	}
	culprit := admission.CulpritOf(denial)
	kind, _, _ := strings.Cut(culprit, " ")
	o := obstacle{culprit: culprit, lasting: denial.Fault != cause.Refused}
	remedy := "Do what that policy asks, or exempt these objects in its binding."
	o.description = fmt.Sprintf("the %s %q, which refuses %s", kind, denial.Policy, request)
	switch denial.Fault {
	case cause.Refused:
	case cause.ParamMissing: // nobody can create the parameter again in a Namespace that is being deleted
		o.description += ", because its parameter is gone"
		remedy = "Set parameterNotFoundAction to Allow in that policy's binding, or exempt these objects there, or delete the binding."
	case cause.ParamKindMissing, cause.Misconfigured, cause.Erred:
		o.description += ", because it fails with an error"
		remedy = "Repair that policy, or delete its binding."
	}
	o.remedy = text.WithCommand(remedy, "kubectl get "+strings.ToLower(kind)+"bindings")
	return o, true
}
