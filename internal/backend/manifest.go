package backend

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/text"
)

const whoInjects = "The bundle is normally injected after the manifest is written: by cert-manager, if the annotation cert-manager.io/inject-ca-from is set, " +
	"or by a package manager such as Crossplane, which also names the Service. " +
	"If Crossplane says that it \"cannot deploy a CRD with webhook conversion strategy without having a TLS bundle\", " +
	"an old Crossplane release is the usual cause: upgrade it, and install the CRD through its package. " +
	"Run: kubectl get deployments -A -o wide -l 'app.kubernetes.io/name in (crossplane, cainjector)'"

// InspectManifest returns the faults of the backends that a CRD, an APIService or a webhook configuration names.
// The input is all that is installed with the object, and may hold nils.
func InspectManifest(
	object *unstructured.Unstructured,
	source string,
	input []*unstructured.Unstructured,
) diag.Warnings {
	switch object.GroupVersionKind().GroupKind() {
	case crd.GroupKind:
		if d := crd.From(object); d.Webhook() != nil {
			findings := OfConversion(d, d.Metadata.Name, source).inspectManifest(d.Metadata.Annotations)
			if len(findings) > 0 && mayInject(input, "customresourcedefinitions") {
				return findings.Without(diag.CABundleMissing)
			}
			return findings
		}
	case APIServiceKind:
		if s := partial.Decode[APIService](object); s.Spec.Service != nil {
			b := s.Backend()
			b.Source = source
			return b.inspectManifest(s.Metadata.Annotations)
		}
	case schema.GroupKind{Group: AdmissionGroup, Kind: MutatingKind},
		schema.GroupKind{Group: AdmissionGroup, Kind: ValidatingKind}:
		return partial.Decode[Configuration](object).inspectManifest(source, input)
	}
	return nil
}

func (c *Configuration) inspectManifest(source string, input []*unstructured.Unstructured) (findings diag.Warnings) {
	for _, w := range c.Active(source) {
		found := w.Backend.inspectManifest(c.Metadata.Annotations)
		if len(found) > 0 && mayInject(input, w.Backend.resource+"s") {
			found = found.Without(diag.CABundleMissing, diag.CABundlePlaceholder)
		}
		for i := range found {
			if found[i].Code == diag.CABundleMissing { // many add-ons fill it in when they start
				found[i].Action, found[i].Remedy = diag.AtRisk, text.WithCommand(
					diag.CABundleMissing.Remedy(),
					w.Backend.Command(diag.CABundleMissing),
				)
			}
		}
		findings = append(findings, w.WithEffect(found)...)
	}
	return findings
}

func (b *Backend) inspectManifest(annotations map[string]string) diag.Warnings {
	findings := b.InspectBundle(time.Now())
	if partial.IsInjected(annotations) {
		findings = findings.Without(diag.CABundleMissing)
		for i := range findings { // it is overwritten once installed, but each later apply puts it back or is refused
			findings[i].Action = diag.AtRisk
			findings[i].Remedy = text.WithCommand(
				"Remove caBundle from the manifest, and leave it to the injector.",
				b.Command(diag.CABundleMissing),
			)
		}
	}
	if b.URL == "" && (b.Service == nil || b.Service.Name == "" || b.Service.Namespace == "") {
		findings = append(findings,
			b.Finding(diag.ServiceNotNamed, "the API server refuses a service without a name and a namespace"))
	}
	for i, found := range findings {
		switch found.Code { //nolint:exhaustive // the rest keep their remedy
		case diag.CABundleMissing:
			if b.Culprit() == "" { // as in a Crossplane package
				findings[i].Remedy = whoInjects
			}
		case diag.ServiceNotNamed:
			findings[i].Remedy = text.WithCommand(found.Code.Remedy(), "kubectl get services -A")
		}
	}
	return findings
}
