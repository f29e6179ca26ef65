package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/transport"
)

var (
	podsResource  = discovery.Resource{Version: "v1", Name: "pods", Kind: "Pod", Namespaced: true}
	workloadKinds = []string{"Deployment", "DaemonSet", "StatefulSet"}
)

// service is the part of a Service that selects its pods.
type service struct {
	Spec struct {
		Selector labels.Set `json:"selector"`
	} `json:"spec"`
}

// workload is the part of a Deployment, a DaemonSet or a StatefulSet that gives the labels of its pods.
type workload struct {
	Spec struct {
		Template struct {
			Metadata exam.Metadata `json:"metadata"`
		} `json:"template"`
	} `json:"spec"`
}

// knownLabels are the labels of an object. If they are not complete, the object may have others too.
type knownLabels struct {
	labels.Set
	areComplete bool
}

// mustMatch reports whether a selector matches the object, whatever its unknown labels are.
func (l knownLabels) mustMatch(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	isUnknown := func(r labels.Requirement) bool { return !l.areComplete && !l.Has(r.Key()) }
	return selector.Matches(l.Set) && !slices.ContainsFunc(requirements, isUnknown)
}

// podLabels returns the labels of the pods behind a Service. Without their workload, only the Service's selector is known.
func podLabels(s *service, workloads []*workload) knownLabels {
	for _, w := range workloads {
		if own := labels.Set(w.Spec.Template.Metadata.Labels); s.Spec.Selector.AsSelector().Matches(own) {
			return knownLabels{own, true}
		}
	}
	return knownLabels{Set: s.Spec.Selector}
}

// mayBlockPods reports whether a webhook that runs in the cluster stops the creation of some pods while it is down.
func mayBlockPods(w *webhook) bool {
	return !w.FailsOpen && w.Backend.Service != nil && scope{w.Match}.hasRuleFor(create, podsResource, "", "")
}

func selectsPods(w *webhook, namespace, pods knownLabels) bool {
	s := scope{w.Match}
	return len(pods.Set) > 0 && namespace.mustMatch(s.namespaceSelector()) && pods.mustMatch(s.objectSelector())
}

func deadlockFinding(w *webhook, pods knownLabels, isDown bool) diag.Warning {
	b := w.Backend
	seen := fmt.Sprintf("it fails closed for CREATE of pods, and its selectors match the pods with the labels %s in %q",
		pods.Set, b.Service.Namespace)
	finding := b.Finding(diag.WebhookDeadlock, seen)
	if isDown {
		finding.Message += ", and none of those pods is ready, so it cannot start again"
	} else {
		finding.Action = diag.AtRisk
		finding.Message += ", so once all of those pods are gone it cannot start again"
	}
	return finding
}

// findDeadlock adds a finding if a webhook covers the creation of the pods that serve it.
func (a *Admission) findDeadlock(ctx context.Context, w *webhook, findings diag.Warnings) diag.Warnings {
	if !mayBlockPods(w) {
		return findings
	}
	namespace := w.Backend.Service.Namespace
	pods := a.podsBehind(ctx, w)
	own, isListed := a.namespaces[namespace]
	if !selectsPods(w, knownLabels{own, isListed}, pods) {
		return findings
	}
	isDown := len(findings.Only(diag.ServiceNoEndpoints)) > 0
	if len(w.MatchConditions) > 0 && (!isDown || !a.stopsPod(ctx, w, namespace, pods.Set)) {
		return findings // the matchConditions may exclude the webhook's own pods
	}
	deadlock := deadlockFinding(w, pods, isDown)
	for i := range findings {
		if findings[i].Code == diag.ServiceNoEndpoints { // its usual remedy would not help
			findings[i].Remedy = deadlock.Remedy
		}
	}
	return append(findings, deadlock)
}

// podsBehind returns the labels of the pods that serve a webhook. If the Service cannot be read, it returns
// no labels, and the inspection of the backend reports the failure.
func (a *Admission) podsBehind(ctx context.Context, w *webhook) knownLabels {
	ctx, cancel := transport.WithDeadline(ctx, a.patience)
	defer cancel()
	ref := w.Backend.Service
	services := fluent.As[service](a.Client.Resource("services.v1.").Namespace(ref.Namespace))
	s, err := services.Get(ctx, ref.Name, exam.Quiet())
	if err != nil || len(s.Spec.Selector) == 0 {
		return knownLabels{}
	}
	var workloads []*workload
	for _, kind := range workloadKinds {
		ofKind := a.Client.Kind(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: kind}).
			Namespace(ref.Namespace)
		for found, err := range fluent.As[workload](ofKind).List(ctx, exam.Paged(), exam.Quiet()) {
			if err == nil {
				workloads = append(workloads, found)
			}
		}
	}
	return podLabels(s, workloads)
}

// stopsPod reports whether the dry run of a pod fails because the webhook cannot be called.
func (a *Admission) stopsPod(ctx context.Context, w *webhook, namespace string, podLabels labels.Set) bool {
	if a.ReadOnly {
		return false
	}
	run := dryRun{resource: podsResource, object: exam.Metadata{Namespace: namespace}}
	run.body = a.Sample(ctx, podsResource.GroupVersionKind())
	run.body.SetLabels(podLabels)
	failure, ok := errors.AsType[*fluent.AdmissionError](a.send(ctx, run))
	return ok && failure.Webhook == w.Name
}

// FindDeadlocks finds the webhooks of a configuration that cover the pods that serve them.
// The input is all that is installed with the object, and may hold nils.
func FindDeadlocks(
	object *unstructured.Unstructured,
	source string,
	input []*unstructured.Unstructured,
) (findings diag.Warnings) {
	if object.GroupVersionKind().Group != backend.AdmissionGroup {
		return nil
	}
	for _, w := range partial.Decode[backend.Configuration](object).Active(source) {
		if !mayBlockPods(w) || len(w.MatchConditions) > 0 {
			continue
		}
		if namespace, pods := labelsInInput(w.Backend.Service, input); selectsPods(w, namespace, pods) {
			findings = append(findings, deadlockFinding(w, pods, false))
		}
	}
	return findings
}

// labelsInInput returns what manifests say of the labels of a Service's namespace, and of the pods behind it.
func labelsInInput(ref *partial.Service, input []*unstructured.Unstructured) (namespace, pods knownLabels) {
	namespace = knownLabels{Set: labels.Set{nameLabel: ref.Namespace}}
	var found *service
	var workloads []*workload
	for _, object := range input {
		switch {
		case object == nil:
		case object.GetKind() == "Namespace" && object.GetName() == ref.Namespace:
			namespace = knownLabels{labels.Merge(object.GetLabels(), namespace.Set), true}
		case object.GetNamespace() != "" && object.GetNamespace() != ref.Namespace:
		case object.GetKind() == "Service" && object.GetAPIVersion() == "v1" && object.GetName() == ref.Name:
			found = partial.Decode[service](object)
		case slices.Contains(workloadKinds, object.GetKind()):
			workloads = append(workloads, partial.Decode[workload](object))
		}
	}
	if found == nil || len(found.Spec.Selector) == 0 {
		return namespace, knownLabels{}
	}
	return namespace, podLabels(found, workloads)
}
