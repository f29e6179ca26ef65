package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

const crdResource = "customresourcedefinitions.apiextensions.k8s.io"

// definition is a CRD, with the metadata that the doctor needs.
type definition struct {
	crd.Definition
	Metadata metadata `json:"metadata"`
}

// definitionIn returns the CRD that a manifest is, or nil.
func definitionIn(d manifest.Document) *definition {
	if d.Object == nil || d.Object.GroupVersionKind().GroupKind() != crd.GroupKind {
		return nil
	}
	return partial.Decode[definition](d.Object)
}

func (d *definition) path() string {
	return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + d.Metadata.Name
}

// declared returns the names of all its versions, served or not.
func (d *definition) declared() (names []string) {
	for _, v := range d.Versions() {
		names = append(names, v.Name)
	}
	return names
}

// readable returns the version at which its objects are likeliest to need no conversion, or "" if none is served.
func (d *definition) readable() string {
	served := d.Served()
	switch {
	case len(served) == 0:
		return ""
	case slices.Contains(served, d.Storage()):
		return d.Storage()
	}
	return served[0]
}

func (d *definition) at(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Spec.Names.Plural}
}

// listCRDs returns the installed CRDs, without their schemas.
func (e *examination) listCRDs(ctx context.Context) (definitions []*definition) {
	listed := listAll(ctx, e, crdResource, func(d *definition) {
		d.Spec.BetaSchema, d.Metadata.Annotations = nil, nil // most of the memory, and not needed
		for i := range d.Spec.Versions {
			d.Spec.Versions[i].Schema = nil
		}
		definitions = append(definitions, d)
	})
	if listed {
		e.count(CategoryCRDs, len(definitions))
	}
	return definitions
}

func (e *examination) examineCRDs(ctx context.Context, definitions []*definition) {
	if e.hasCounted(CategoryCRDs) {
		e.count(CategoryConversionWebhooks, 0)
	}
	isBroken := make([]bool, len(definitions))
	parallel.Each(len(definitions), func(i int) {
		findings := e.examineCRD(ctx, definitions[i])
		isBroken[i] = slices.ContainsFunc(findings, backend.IsFault)
		e.add(findings...)
	})
	var unlisted gaps
	eachList(ctx, len(definitions), func(i int) { e.examineObjects(ctx, definitions[i], isBroken[i], &unlisted) })
	e.add(unlisted.findings("custom resources", "their managedFields were not checked")...)
}

// examineObjects reads the metadata of a CRD's objects once, for all that it tells.
func (e *examination) examineObjects(ctx context.Context, d *definition, isBroken bool, unlisted *gaps) {
	stale, held := staleEntries{kept: d.APIVersions(d.declared())}, holds{}
	var err error
	if version := d.readable(); version != "" && d.Status.Conditions.Get("Established").Status == "True" {
		list := listing{resource: d.at(version), isDoubtful: isBroken}
		err = scan(ctx, e, list, func(object *metav1.PartialObjectMetadata) {
			stale.note(object)
			if d.Metadata.DeletionTimestamp != nil {
				held.note(list.resource.GroupResource(), object)
			}
		})
		if !isBroken { // or else its cause is reported
			unlisted.note(list.resource.GroupResource(), err)
		}
	}
	e.add(stale.findings(d, diag.Broken, d.path(), "the CRD no longer has")...)
	if d.Metadata.DeletionTimestamp != nil {
		e.add(judgeCRDDeletion(d, &held, err, time.Now())...)
	}
}

func (e *examination) examineCRD(ctx context.Context, d *definition) (findings diag.Warnings) {
	b := backend.OfConversion(&d.Definition, d.Metadata.Name, d.path())
	about := func(code diag.Code, action diag.Action, versions []string, message, seen string) diag.Warning {
		return diag.Warning{
			Code:     code,
			Action:   action,
			Subject:  b.Name,
			Source:   b.Source,
			Pointer:  "/status",
			Versions: d.APIVersions(versions),
			Message:  message,
			Evidence: seen,
			Remedy: text.WithCommand(
				code.Remedy(),
				fmt.Sprintf("kubectl get crd %s -o jsonpath='{.status}'", text.ShellWord(b.Name)),
			),
		}
	}
	unserved := slices.DeleteFunc(
		slices.Clone(d.Status.StoredVersions),
		func(v string) bool { return v == d.Storage() || slices.Contains(d.Served(), v) },
	)
	if len(unserved) > 0 {
		findings = append(
			findings,
			about(
				diag.StoredVersionNotServed,
				diag.AtRisk,
				unserved,
				"objects may be stored at a version that is no longer served, so an upgrade that drops it will be refused",
				"status.storedVersions is "+strings.Join(d.Status.StoredVersions, ", "),
			),
		)
	}

	var inspected diag.Warnings
	if d.Webhook() != nil {
		e.count(CategoryConversionWebhooks, 1)
		inspected = append(b.InspectBundle(time.Now()), e.inspectService(ctx, b)...)
	}
	refusal, refused := d.Refusal()
	switch {
	case refused && refusal.Reason == "InvalidCABundle":
		b.Versions = d.APIVersions(d.Served())
		return append(
			findings,
			b.Conclude(inspected, diag.CABundleInvalid, "the CRD is not in discovery: "+refusal.String())...)
	case refused:
		return append(
			append(findings, inspected...),
			about(
				diag.CRDNotEstablished,
				diag.Broken,
				d.Served(),
				"the CRD never became Established, so it is not served",
				refusal.String(),
			),
		)
	case d.Webhook() != nil:
		return append(findings, e.judgeWebhook(ctx, d, b, inspected)...)
	}
	return findings
}

func (e *examination) judgeWebhook(
	ctx context.Context,
	d *definition,
	b *backend.Backend,
	inspected diag.Warnings,
) diag.Warnings {
	switch outcome := e.probeWebhook(ctx, d); {
	case outcome.works:
		return inspected.Only(diag.CABundleExpiring)
	case outcome.cause != "":
		if outcome.atStorage {
			b.Versions = d.APIVersions(d.Served())
		}
		return b.Conclude(inspected, outcome.cause, outcome.seen)
	case outcome.seen == "" || slices.ContainsFunc(inspected, func(w diag.Warning) bool { return w.Action != diag.AtRisk }):
		return inspected
	default:
		unproven := b.Finding(diag.CheckIncomplete, outcome.seen)
		if outcome.empty {
			unproven.Remedy = text.WithCommand(
				"An empty list proves nothing; a dry-run create can.",
				"kubefluent doctor --dry-run-create",
			)
		}
		return append(inspected.Without(diag.CABundleMissing), unproven)
	}
}

// webhookOf returns a CRD's conversion webhook, which is blank if it has none.
