package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/parallel"
)

func (e *examination) examineCRDs(ctx context.Context) {
	var definitions []*crd.Definition
	listAll(ctx, e, "customresourcedefinitions.apiextensions.k8s.io", func(d *crd.Definition) {
		d.Spec.BetaSchema = nil // schemas are most of the memory, and are not needed
		for i := range d.Spec.Versions {
			d.Spec.Versions[i].Schema = nil
		}
		definitions = append(definitions, d)
	})
	parallel.Each(len(definitions), func(i int) { e.examineCRD(ctx, definitions[i]) })
}

func (e *examination) examineCRD(ctx context.Context, d *crd.Definition) {
	b := webhookOf(d, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+d.Metadata.Name)
	about := func(code diag.Code, action diag.Action, versions []string, message, seen string) diag.Warning {
		return diag.Warning{
			Code: code, Action: action, Subject: b.name, Source: b.source, Pointer: "/status", Versions: qualified(d, versions), Message: message, Evidence: seen,
			Remedy: withCommand(code.Remedy(), fmt.Sprintf("kubectl get crd %s -o jsonpath='{.status}'", word(b.name))),
		}
	}
	unserved := slices.DeleteFunc(slices.Clone(d.Status.StoredVersions), func(v string) bool { return v == d.Storage() || slices.Contains(d.Served(), v) })
	if len(unserved) > 0 {
		e.add(about(diag.StoredVersionNotServed, diag.AtRisk, unserved, "objects may be stored at a version that is no longer served, so an upgrade that drops it will be refused",
			"status.storedVersions is "+strings.Join(d.Status.StoredVersions, ", ")))
	}

	var inspected diag.Warnings
	if d.Webhook() != nil {
		inspected = append(b.inspectBundle(time.Now()), e.inspectService(ctx, b)...)
	}
	refusal, refused := d.Refusal()
	switch {
	case refused && refusal.Reason == "InvalidCABundle":
		b.versions = qualified(d, d.Served())
		e.add(b.conclude(inspected, diag.CABundleInvalid, "the CRD is not in discovery: "+refusal.String())...)
	case refused:
		e.add(append(inspected, about(diag.CRDNotEstablished, diag.Broken, d.Served(), "the CRD never became Established, so it is not served", refusal.String()))...)
	case d.Webhook() != nil:
		e.add(e.judgeWebhook(ctx, d, b, inspected)...)
	}
}

func (e *examination) judgeWebhook(ctx context.Context, d *crd.Definition, b *backend, inspected diag.Warnings) diag.Warnings {
	switch outcome := e.probeWebhook(ctx, d); {
	case outcome.works:
		return inspected.Only(diag.CABundleExpiring)
	case outcome.cause != "":
		if outcome.atStorage {
			b.versions = qualified(d, d.Served())
		}
		if b.URL != "" && outcome.cause != diag.CABundleWrongCA { // it got past the missing bundle, or never to it
			inspected = inspected.Without(diag.CABundleMissing)
		}
		return b.conclude(inspected, outcome.cause, outcome.seen)
	case outcome.seen == "" || slices.ContainsFunc(inspected, func(w diag.Warning) bool { return w.Action != diag.AtRisk }):
		return inspected
	default:
		unproven := b.finding(diag.CheckIncomplete, outcome.seen)
		if outcome.empty {
			unproven.Remedy = withCommand("An empty list proves nothing; a dry-run create can.", "kubefluent doctor --dry-run-create")
		}
		return append(inspected.Without(diag.CABundleMissing), unproven)
	}
}

// webhookOf returns a CRD's conversion webhook, which is blank if it has none.
func webhookOf(d *crd.Definition, source string) *backend {
	converted := slices.DeleteFunc(d.Served(), func(v string) bool { return v == d.Storage() })
	b := &backend{
		role: "the conversion webhook", resource: "crd", name: d.Metadata.Name, source: source,
		pointer: "/spec/conversion/webhook/clientConfig", versions: qualified(d, converted),
	}
	if d.Spec.Conversion.BetaClientConfig != nil {
		b.pointer = "/spec/conversion/webhookClientConfig"
	}
	if config := d.Webhook(); config != nil {
		b.ClientConfig = *config
	}
	return b
}

func qualified(d *crd.Definition, versions []string) (apiVersions []string) {
	for _, version := range versions {
		apiVersions = append(apiVersions, d.Spec.Group+"/"+version)
	}
	return apiVersions
}
