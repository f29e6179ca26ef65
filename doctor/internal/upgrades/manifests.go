package upgrades

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

// JudgeManifests finds the documents whose version the release does not serve, or whose version
// their CRD has deprecated. If two CRDs define one kind, the later CRD counts.
func (r Release) JudgeManifests(documents []manifest.Document, definitions []*exam.CRD) (findings diag.Warnings) {
	byKind := map[schema.GroupKind]*exam.CRD{}
	for _, d := range definitions {
		byKind[d.Defines()] = d
	}
	for _, document := range documents {
		if document.Object == nil {
			continue
		}
		kind := document.Object.GroupVersionKind()
		report := func(finding diag.Warning) {
			finding.Subject = kind.Kind + " " + exam.NameOf(document.Object).String()
			finding.Source, finding.Pointer = exam.SourceOf(document), "/apiVersion"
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
