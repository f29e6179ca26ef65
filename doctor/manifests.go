package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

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
	objects := make([]*unstructured.Unstructured, len(documents))
	for i, d := range documents {
		objects[i] = d.Object
	}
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
				Remedy: text.WithCommand("Correct it.", "kubefluent validate -f "+text.ShellWord(d.File)),
			})
			continue
		}
		findings = append(findings, backend.InspectManifest(d.Object, source, objects)...)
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
				"kubefluent doctor --target "+r.String()+" -f "+text.ShellWord(document.File),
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
