package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/manifest"
)

const whoInjects = "The bundle is normally injected after the manifest is written: by cert-manager, if the annotation cert-manager.io/inject-ca-from is set, " +
	"or by a package manager such as Crossplane, which also names the Service. " +
	"If Crossplane says that it \"cannot deploy a CRD with webhook conversion strategy without having a TLS bundle\", " +
	"an old Crossplane release is the usual cause: upgrade it, and install the CRD through its package. " +
	"Run: kubectl get deployments -A -o wide -l 'app.kubernetes.io/name in (crossplane, cainjector)'"

// ExamineManifests looks at documents before they are installed: at the backends
// that they name and, with [Options.Target], at their versions.
//
// The client may be nil, and then no request is made. With a client, each CRD is
// also held against the installed one and its objects, and with a target the
// cluster is searched for users of old versions. Its health is left to [Examine].
//
// It fails only if the options are wrong, or the context ends.
func ExamineManifests(
	ctx context.Context,
	c *fluent.Client,
	documents []manifest.Document,
	options Options,
) (*Report, error) {
	e, err := newExamination(c, options)
	if err != nil {
		return nil, err
	}
	e.count(CategoryManifests, len(documents))
	e.add(Manifests(documents)...)

	var proposed []*definition
	var origins []manifest.Document
	for _, document := range documents {
		if d := definitionIn(document); d != nil {
			proposed, origins = append(proposed, d), append(origins, document)
		}
	}
	var installed []*definition
	if c != nil {
		e.count(CategoryLiveObjects, 0)
		eachList(ctx, len(proposed), func(i int) { e.examineReplacement(ctx, proposed[i], origins[i]) })
	}
	if c != nil && e.target > 0 {
		installed = e.listCRDs(ctx)
		e.examineUpgrade(ctx, installed)
	}
	if e.target > 0 {
		e.add(e.target.judgeVersions(documents, slices.Concat(installed, proposed))...)
	}
	return e.report(ctx)
}

// Manifests examines the CRDs, APIServices and webhook configurations among some
// documents, as [ExamineManifests] does with no client and no target. A document
// that could not be read is a finding too, since it may have been one of them.
func Manifests(documents []manifest.Document) diag.Warnings {
	var findings diag.Warnings
	for _, d := range documents {
		source := sourceOf(d)
		if d.Object == nil {
			findings = append(findings, diag.Warning{
				Code:    diag.CheckIncomplete,
				Action:  diag.NotChecked,
				Subject: source,
				Source:  source,
				Message: "the document could not be read",
				Evidence: strings.Trim(
					fmt.Sprint(d.Problems),
					"[]",
				),
				Remedy: withCommand("Correct it.", "kubefluent validate -f "+word(d.File)),
			})
			continue
		}
		switch d.Object.GroupVersionKind().GroupKind() {
		case crd.GroupKind:
			if definition := definitionIn(d); definition.Webhook() != nil {
				findings = append(findings, webhookOf(definition, source).inspectManifest(definition.Metadata)...)
			}
		case apiServiceKind:
			if s := partial.Decode[apiService](d.Object); s.Spec.Service != nil {
				b := s.backend()
				b.source = source
				findings = append(findings, b.inspectManifest(s.Metadata)...)
			}
		case schema.GroupKind{Group: admissionGroup, Kind: mutatingKind},
			schema.GroupKind{Group: admissionGroup, Kind: validatingKind}:
			findings = append(findings, partial.Decode[configuration](d.Object).inspectManifest(source, documents)...)
		}
	}
	return findings
}

func sourceOf(d manifest.Document) string {
	return fmt.Sprintf("%s:%d", d.File, d.Line)
}

// judgeVersions finds the documents whose version the release does not serve, or their CRD has deprecated. Of two CRDs for a kind, the later counts.
func (r release) judgeVersions(documents []manifest.Document, definitions []*definition) (findings diag.Warnings) {
	byKind := map[schema.GroupKind]*definition{}
	for _, d := range definitions {
		byKind[d.Defines()] = d
	}
	for _, document := range documents {
		if document.Object == nil {
			continue
		}
		kind := document.Object.GroupVersionKind()
		report := func(finding diag.Warning) {
			finding.Subject, finding.Source, finding.Pointer = kind.Kind+" "+nameOf(
				document.Object,
			).String(),
				sourceOf(
					document,
				), "/apiVersion"
			findings = append(findings, finding)
		}
		if removal, ok := r.removalOf(kind); ok {
			finding := removal.finding(
				"the manifest",
				"kubefluent doctor --target "+r.String()+" -f "+word(document.File),
			)
			finding.Evidence = "apiVersion is " + kind.GroupVersion().String()
			report(finding)
		}
		if d := byKind[kind.GroupKind()]; d != nil {
			for _, v := range deprecated(d) {
				if v.Name == kind.Version {
					report(deprecation(d, v))
				}
			}
		}
	}
	return findings
}

func (c *configuration) inspectManifest(source string, documents []manifest.Document) (findings diag.Warnings) {
	for _, w := range c.webhooks(source) {
		found := w.backend.inspectManifest(c.Metadata)
		if len(found) > 0 && mayInject(documents, w.backend.resource+"s") {
			found = found.Without(diag.CABundleMissing, diag.CABundlePlaceholder)
		}
		for i := range found {
			if found[i].Code == diag.CABundleMissing { // many add-ons fill it in when they start
				found[i].Action, found[i].Remedy = diag.AtRisk, withCommand(
					diag.CABundleMissing.Remedy(),
					w.backend.command(diag.CABundleMissing),
				)
			}
		}
		findings = append(findings, w.withEffect(found)...)
	}
	return findings
}

func (b *backend) inspectManifest(owner metadata) diag.Warnings {
	findings := b.inspectBundle(time.Now())
	if partial.IsInjected(owner.Annotations) {
		findings = findings.Without(diag.CABundleMissing)
		for i := range findings { // it is overwritten once installed, but each later apply puts it back or is refused
			findings[i].Action = diag.AtRisk
			findings[i].Remedy = withCommand(
				"Remove caBundle from the manifest, and leave it to the injector.",
				b.command(diag.CABundleMissing),
			)
		}
	}
	if b.URL == "" && (b.Service == nil || b.Service.Name == "" || b.Service.Namespace == "") {
		findings = append(
			findings,
			b.finding(diag.ServiceNotNamed, "the API server refuses a service without a name and a namespace"),
		)
	}
	for i, found := range findings {
		switch found.Code { //nolint:exhaustive // the rest keep their remedy
		case diag.CABundleMissing:
			findings[i].Remedy = whoInjects
		case diag.ServiceNotNamed:
			findings[i].Remedy = withCommand(found.Code.Remedy(), "kubectl get services -A")
		}
	}
	return findings
}
