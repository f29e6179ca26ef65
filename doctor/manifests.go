package doctor

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/admission"
	"github.com/kubefluent/kubefluent/doctor/internal/crds"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/doctor/internal/upgrades"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

// ExamineManifests looks at documents before they are installed: at the backends
// that they name and, with [Options.Target], at their versions.
//
// The client may be nil, and then no request is made. With a client, each CRD is
// also compared with the installed CRD and its objects. With a client and a target, the
// cluster is searched for users of old versions. Only [Examine] checks the cluster's health.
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
	e.count(CategoryManifests, len(documents), nil)
	e.add(Manifests(documents))
	if c != nil {
		e.count(CategoryLiveObjects, 0, nil)
		e.add(exam.EachList(ctx, len(documents), func(i int) diag.Warnings {
			return crds.ExamineReplacement(ctx, e.Exam, documents[i], options.Rules)
		}))
	}
	if e.target == 0 {
		return e.report(ctx)
	}
	var definitions []*exam.CRD
	if c != nil {
		definitions = e.listCRDs(ctx)
		e.add(upgrades.Examine(ctx, e.Exam, e.target, definitions))
	}
	for _, document := range documents {
		if d := exam.CRDIn(document); d != nil {
			definitions = append(definitions, d)
		}
	}
	e.add(e.target.JudgeManifests(documents, definitions))
	return e.report(ctx)
}

// Manifests examines the CRDs, APIServices and webhook configurations among some
// documents, as [ExamineManifests] does with no client and no target. A document
// that could not be read is a finding too, since it may have been of one of those kinds.
func Manifests(documents []manifest.Document) diag.Warnings {
	objects := make([]*unstructured.Unstructured, len(documents))
	for i, d := range documents {
		objects[i] = d.Object
	}
	var findings diag.Warnings
	for _, d := range documents {
		source := exam.SourceOf(d)
		if d.Object == nil {
			findings = append(findings, diag.Warning{
				Code:     diag.CheckIncomplete,
				Action:   diag.NotChecked,
				Subject:  source,
				Source:   source,
				Message:  "the document could not be read",
				Evidence: strings.Trim(fmt.Sprint(d.Problems), "[]"),
				Remedy:   text.WithCommand("Correct it.", "kubefluent validate -f "+text.ShellWord(d.File)),
			})
			continue
		}
		findings = append(findings, backend.InspectManifest(d.Object, source, objects)...)
		findings = append(findings, admission.FindDeadlocks(d.Object, source, objects)...)
	}
	return findings
}
