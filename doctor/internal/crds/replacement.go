package crds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
)

// maxRefusals is how many objects of one CRD get a finding of their own.
const maxRefusals = 1000

// replacement is a CRD in a manifest, and the installed one that it would replace.
type replacement struct {
	*exam.Exam
	proposed, installed *exam.CRD
	document            manifest.Document
	rules               manifest.Rules

	findings diag.Warnings
	// refused holds the objects that some version refuses. unnamed holds the refused objects that have no finding of their own.
	refused   map[exam.ObjectName]bool
	unnamed   exam.ObjectSet
	unchecked exam.ObjectSet
	doubt     string
}

// ExamineReplacement compares a CRD in a manifest with the installed one, and validates the live objects against it.
func ExamineReplacement(
	ctx context.Context,
	e *exam.Exam,
	document manifest.Document,
	rules manifest.Rules,
) diag.Warnings {
	proposed := exam.CRDIn(document)
	if proposed == nil || proposed.Metadata.Name == "" {
		return nil
	}
	r := &replacement{
		Exam:     e,
		proposed: proposed,
		document: document,
		rules:    rules,
		refused:  map[exam.ObjectName]bool{},
	}
	r.examine(ctx)
	return r.findings
}

func (r *replacement) add(findings ...diag.Warning) {
	r.findings = append(r.findings, findings...)
}

func (r *replacement) examine(ctx context.Context) {
	name := r.proposed.Metadata.Name
	var err error
	switch r.installed, err = fluent.As[exam.CRD](r.Client.Resource(exam.CRDResource)).Get(ctx, name, exam.Quiet()); {
	case apierrors.IsNotFound(err) && isAbout(err, name):
		return
	case err != nil:
		r.notChecked("the installed CRD could not be read", exam.Evidence(err))
		return
	}
	r.compareVersions()
	if _, isRefused := r.installed.Refusal(); isRefused {
		return
	}
	r.findStaleEntries(ctx)
	for _, version := range r.changedVersions() {
		r.validateAt(ctx, version)
	}
	if r.unnamed.Count > 0 {
		r.add(
			r.finding(
				diag.ObjectRefused,
				diag.Broken,
				"the new CRD also refuses "+text.Count(r.unnamed.Count, "other object"),
				r.unnamed.String(),
			),
		)
	}
	if r.unchecked.Count > 0 {
		r.notChecked(fmt.Sprintf("%s could not be checked in full", r.unchecked), r.doubt)
	}
}

// isAbout reports whether a 404 refers to the object, not to its API.
func isAbout(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

func (r *replacement) finding(code diag.Code, action diag.Action, message, seen string) diag.Warning {
	name := r.proposed.Metadata.Name
	return diag.Warning{
		Code: code, Action: action, Subject: name, Source: exam.SourceOf(r.document), Message: message, Evidence: seen,
		Remedy: text.WithCommand(code.Remedy(), "kubectl get "+text.ShellWord(name)+" -A"),
	}
}

func (r *replacement) notChecked(message, seen string) {
	r.add(r.finding(diag.CheckIncomplete, diag.NotChecked, message, seen))
}

func (r *replacement) compareVersions() {
	stored := r.installed.Status.StoredVersions
	for _, version := range stored {
		var finding diag.Warning
		switch seen := "status.storedVersions is " + strings.Join(stored, ", "); {
		case !slices.Contains(r.proposed.Declared(), version):
			finding = r.finding(
				diag.StoredVersionDropped,
				diag.Broken,
				"the new CRD drops "+version+", at which objects may be stored, so the API server will refuse it",
				seen,
			)
		case !slices.Contains(r.proposed.Served(), version) && version != r.proposed.Storage():
			finding = r.finding(
				diag.StoredVersionNotServed,
				diag.AtRisk,
				"the new CRD does not serve "+version+", at which objects may be stored",
				seen,
			)
		default:
			continue
		}
		finding.Pointer, finding.Versions = "/spec/versions", r.proposed.APIVersions([]string{version})
		finding.Remedy = text.WithCommand(
			finding.Code.Remedy(),
			fmt.Sprintf("kubectl get crd %s -o jsonpath='{.status.storedVersions}'", text.ShellWord(finding.Subject)),
		)
		r.add(finding)
	}
}

func (r *replacement) findStaleEntries(ctx context.Context) {
	kept := r.proposed.Declared()
	if r.installed.Readable() == "" ||
		!slices.ContainsFunc(r.installed.Declared(), func(v string) bool { return !slices.Contains(kept, v) }) {
		return
	}
	stale := staleEntries{kept: r.proposed.APIVersions(kept)}
	listing := exam.Listing{Resource: r.installed.At(r.installed.Readable())}
	if err := exam.Scan(ctx, r.Exam, listing, stale.note); err != nil {
		r.notChecked("its objects could not be listed, so their managedFields were not checked", exam.Evidence(err))
	}
	r.add(stale.findings(r.proposed, diag.AtRisk, exam.SourceOf(r.document), "the new CRD drops")...)
}

// changedVersions returns the main version of the new CRD, and each other version that it serves with a changed schema.
func (r *replacement) changedVersions() (names []string) {
	if main := r.proposed.Readable(); main != "" {
		names = []string{main}
	}
	for _, v := range r.proposed.Versions() {
		isSame := func(old crd.Version) bool { return old.Name == v.Name && reflect.DeepEqual(schemaOf(old), schemaOf(v)) }
		if v.Served && !slices.Contains(names, v.Name) && !slices.ContainsFunc(r.installed.Versions(), isSame) {
			names = append(names, v.Name)
		}
	}
	return names
}

func schemaOf(v crd.Version) (schema any) {
	if v.Schema == nil || json.Unmarshal(v.Schema.OpenAPIV3Schema, &schema) != nil {
		return nil
	}
	return schema
}

// validateAt checks every live object against one version of the new CRD.
func (r *replacement) validateAt(ctx context.Context, version string) {
	readAt, needsWebhook := version, false
	if !slices.Contains(r.installed.Served(), version) { // without a webhook, the server changes only the apiVersion
		readAt, needsWebhook = r.installed.Readable(), r.proposed.Webhook() != nil
	}
	if readAt == "" {
		r.notChecked("its objects could not be read", "the installed CRD serves no version")
		return
	}
	page, unconverted := []manifest.Document{withoutSubresources(r.document)}, exam.ObjectSet{}
	err := exam.Scan(ctx, r.Exam, exam.Listing{Resource: r.installed.At(readAt)},
		func(object *unstructured.Unstructured) {
			if needsWebhook {
				unconverted = unconverted.With(object)
				return
			}
			exam.KeepOnlyIdentity(object)
			object.SetGroupVersionKind(r.proposed.Defines().WithVersion(version))
			if page = append(page, manifest.Document{Object: object}); len(page) > exam.PageSize {
				r.validatePage(ctx, page)
				page = page[:1]
			}
		})
	if len(page) > 1 {
		r.validatePage(ctx, page)
	}
	switch {
	case err != nil:
		r.notChecked("its objects could not be listed, so they were not checked at "+version, exam.Evidence(err))
	case unconverted.Count > 0:
		finding := r.finding(
			diag.CheckIncomplete,
			diag.NotChecked,
			"only the new conversion webhook can say what its objects are at "+version,
			unconverted.String(),
		)
		finding.Remedy = text.WithCommand(
			"Run this again once the cluster serves that version.",
			"kubefluent doctor --live -f "+text.ShellWord(r.document.File),
		)
		r.add(finding)
	}
}

// withoutSubresources returns a CRD under which an object's status is checked too.
func withoutSubresources(document manifest.Document) manifest.Document {
	object := document.Object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "spec", "subresources")
	versions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
	if versions, ok := versions.([]any); ok {
		for _, version := range versions {
			if fields, ok := version.(map[string]any); ok {
				delete(fields, "subresources")
			}
		}
	}
	return manifest.Document{Object: object}
}

// validatePage checks the objects that follow the CRD in a page.
func (r *replacement) validatePage(ctx context.Context, page []manifest.Document) {
	results, err := manifest.Validator{Rules: r.rules}.Validate(ctx, r.Client.Cluster(), page)
	if err != nil { // only the context can fail, and that ends the examination
		return
	}
	for i, result := range results[1:] {
		object := page[i+1].Object
		switch name := exam.NameOf(object); {
		case result.Status == manifest.Valid || r.refused[name]:
		case result.Status == manifest.Unchecked:
			r.unchecked, r.doubt = r.unchecked.With(object), problemsOf(result)
		case len(r.refused) >= maxRefusals:
			r.refused[name], r.unnamed = true, r.unnamed.With(object)
		default:
			r.refused[name] = true
			r.add(r.refusal(name, result))
		}
	}
}

func (r *replacement) refusal(name exam.ObjectName, result manifest.Result) diag.Warning {
	resource := r.proposed.Metadata.Name
	finding := r.finding(
		diag.ObjectRefused,
		diag.Broken,
		"the new CRD refuses the live object, or would drop a field of it: "+result.Problems[0].String(),
		problemsOf(result),
	)
	finding.Subject, finding.Versions = resource+" "+name.String(), []string{result.APIVersion}
	return finding
}

func problemsOf(result manifest.Result) string {
	var problems []string
	for _, problem := range result.Problems {
		problems = append(problems, text.Clip(problem.String(), 300))
	}
	return text.List(problems, exam.NamedObjects)
}
