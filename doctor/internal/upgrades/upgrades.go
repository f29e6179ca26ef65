// Package upgrades finds what a later release of Kubernetes would break, in a cluster or in manifests.
package upgrades

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Examine finds who, in the live cluster, uses what the target release does not serve, or what a CRD has deprecated.
func Examine(ctx context.Context, e *exam.Exam, target Release, definitions []*exam.CRD) diag.Warnings {
	requests := countRequests(ctx, e)
	kinds := affectedKinds(e, target)
	var unlisted exam.Gaps
	ofWriters := exam.EachList(ctx, len(kinds), func(i int) diag.Warnings {
		return examineWriters(ctx, e, kinds[i], &unlisted)
	})
	ofCRDs := exam.EachList(ctx, len(definitions), func(i int) diag.Warnings {
		return examineDeprecations(ctx, e, definitions[i], requests, &unlisted)
	})
	ofGaps := unlisted.Findings("Kubernetes "+target.String(), "it is not known who writes them at an old version")
	findings := slices.Concat(ofWriters, ofCRDs, ofGaps, judgeRequests(e, target, requests))

	if current := e.Release(); !skew.ManagedFields.MayBeIn(current) {
		findings = append(findings, diag.Warning{
			Code:    diag.CheckIncomplete,
			Action:  diag.NotChecked,
			Subject: "Kubernetes " + target.String(),
			Message: "only objects that were applied record who wrote them, so other clients of old versions are not found",
			Evidence: fmt.Sprintf("the cluster runs %s, which keeps managedFields only after a server-side apply",
				Release(current)),
			Remedy: text.WithCommand(
				"Examine the manifests of your operators too.",
				"kubefluent doctor --target "+target.String()+" -f PATH",
			),
		})
	}
	return findings
}

// affectedKind is a built-in kind that the cluster serves at versions that the target does not.
type affectedKind struct {
	// resource is where to list the kind. It is at a version that stays, if there is one,
	// so that the list does not add to the server's count of deprecated requests.
	resource discovery.Resource
	removals map[string]removal // by apiVersion
}

func affectedKinds(e *exam.Exam, target Release) (kinds []affectedKind) {
	byKind := map[string][]discovery.Resource{} // across groups, since an Ingress is one object in two
	for _, r := range e.Client.Catalog().Resources() {
		if skew.IsBuiltIn(r.Group) && exam.Can(r, "list") {
			byKind[r.Kind] = append(byKind[r.Kind], r)
		}
	}
	for _, name := range exam.SortedKeys(byKind) {
		kind := affectedKind{resource: byKind[name][0], removals: map[string]removal{}}
		for _, r := range slices.Backward(byKind[name]) {
			if removal, ok := target.removalOf(r.GroupVersionKind()); ok {
				kind.removals[r.GroupVersionKind().GroupVersion().String()] = removal
			} else {
				kind.resource = r
			}
		}
		if len(kind.removals) > 0 {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func examineWriters(
	ctx context.Context,
	e *exam.Exam,
	kind affectedKind,
	unlisted *exam.Gaps,
) (findings diag.Warnings) {
	resource := kind.resource.GroupVersionResource()
	ws, all := newWriters(exam.SortedKeys(kind.removals)), exam.ObjectSet{}
	unlisted.Note(
		resource.GroupResource(),
		exam.Scan(ctx, e, exam.Listing{Resource: resource}, func(object *metav1.PartialObjectMetadata) {
			ws.note(object)
			all = all.With(object)
		}),
	)
	subject := resource.GroupResource().String()
	source := "/apis/" + resource.GroupVersion().String() + "/" + resource.Resource
	if resource.Group == "" {
		source = "/api/" + resource.Version + "/" + resource.Resource
	}
	report := func(r removal, user, use, seen string) {
		finding := r.finding(user, showWriters(subject))
		finding.Subject, finding.Source, finding.Message, finding.Evidence = subject, source, finding.Message+", and "+use, seen
		findings = append(findings, finding)
	}
	written := 0
	for _, w := range exam.SortedKeys(ws.found) {
		user := fmt.Sprintf("%q, or the manifests that it applies,", w.manager)
		report(kind.removals[w.apiVersion], user, ws.summary(w), ws.evidence(w))
		written += ws.found[w].objects.Count
	}
	// If the kind itself is removed, its objects are lost, whoever wrote them.
	if r, ok := kind.removals[resource.GroupVersion().String()]; ok && r.in > 0 && written < all.Count {
		if _, stays := r.successor(); !stays {
			report(r, "", "the cluster has "+text.Count(all.Count, "object")+" of the kind", all.String())
		}
	}
	return findings
}

// deprecated returns the versions that a CRD serves and advises against.
func deprecated(d *exam.CRD) []crd.Version {
	return slices.DeleteFunc(d.Versions(), func(v crd.Version) bool { return !v.Served || !v.Deprecated })
}

// deprecation returns the parts of a finding that do not depend on who uses the version.
func deprecation(d *exam.CRD, v crd.Version) diag.Warning {
	apiVersion := d.Spec.Group + "/" + v.Name
	return diag.Warning{
		Code: diag.VersionDeprecated, Action: diag.AtRisk, Versions: []string{apiVersion},
		Message:  fmt.Sprintf("its CRD has deprecated %s %s", apiVersion, d.Spec.Names.Kind),
		Evidence: text.Clip(cmp.Or(v.DeprecationWarning, "the version has deprecated: true"), 600),
		Remedy:   text.WithCommand(diag.VersionDeprecated.Remedy(), showWriters(d.Metadata.Name)),
	}
}

func examineDeprecations(
	ctx context.Context,
	e *exam.Exam,
	d *exam.CRD,
	requests requestCounts,
	unlisted *exam.Gaps,
) (findings diag.Warnings) {
	versions := deprecated(d)
	if len(versions) == 0 {
		return nil
	}
	ws := newWriters(nil)
	for _, v := range versions {
		ws.apiVersions = append(ws.apiVersions, d.Spec.Group+"/"+v.Name)
	}
	unlisted.Note(d.At("").GroupResource(), exam.Scan(ctx, e, exam.Listing{Resource: d.At(d.Readable())}, ws.note))
	for i, v := range versions {
		finding := deprecation(d, v)
		finding.Subject, finding.Source = d.Metadata.Name, d.Path()
		uses, seen := []string{finding.Message}, []string{finding.Evidence}
		for _, w := range exam.SortedKeys(ws.found) {
			if w.apiVersion == ws.apiVersions[i] && len(uses) <= exam.NamedObjects {
				uses, seen = append(uses, ws.summary(w)), append(seen, ws.evidence(w))
			}
		}
		if byVerb := requests.byVerb[d.At(v.Name)]; len(byVerb) > 0 {
			seen = append(seen, byVerb.String())
		}
		finding.Message, finding.Evidence = strings.Join(uses, "; "), strings.Join(seen, "; ")
		findings = append(findings, finding)
	}
	return findings
}
