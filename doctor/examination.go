package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/admission"
	"github.com/kubefluent/kubefluent/doctor/internal/backends"
	"github.com/kubefluent/kubefluent/doctor/internal/crds"
	"github.com/kubefluent/kubefluent/doctor/internal/deletions"
	"github.com/kubefluent/kubefluent/doctor/internal/documents"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/doctor/internal/upgrades"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/parallel"
)

// examination runs the doctor's parts, and gathers their findings.
type examination struct {
	*exam.Exam
	target upgrades.Release // 0 if there is no target

	mutex    sync.Mutex
	findings diag.Warnings
	counts   map[Category]int
}

func newExamination(c *fluent.Client, options Options) (_ *examination, err error) {
	if options.ReadOnly && options.DryRunCreate {
		return nil, errors.New("a read-only examination cannot create in a dry run: choose one of the two")
	}
	e := &examination{counts: map[Category]int{}, Exam: &exam.Exam{
		Client:       c,
		Timeout:      cmp.Or(options.Timeout, 5*time.Second),
		DryRunCreate: options.DryRunCreate,
		ReadOnly:     options.ReadOnly,
		Namespace:    cmp.Or(options.Namespace, "default"),
	}}
	if options.Target == "" {
		return e, nil
	}
	e.target, err = upgrades.ParseTarget(options.Target, e.Release())
	if err != nil {
		return nil, err
	}
	e.add(e.target.Doubts())
	return e, nil
}

func (e *examination) add(findings diag.Warnings) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.findings = append(e.findings, findings...)
}

// count records how many things were listed. If nothing was listed and a list failed, the category does not count as examined.
func (e *examination) count(what Category, n int, unlisted diag.Warnings) {
	e.add(unlisted)
	if n == 0 && len(unlisted) > 0 {
		return
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.counts[what] += n
}

func (e *examination) examineCluster(ctx context.Context) {
	var (
		deadAPIs    map[string]string
		plugins     *admission.Admission
		definitions []*exam.CRD
		namespaces  []*exam.Namespace
	)
	concurrently(
		func() { deadAPIs = e.examineAggregatedAPIs(ctx) },
		func() {
			concurrently(func() { definitions = e.listCRDs(ctx) }, func() { namespaces = e.listNamespaces(ctx) })
			concurrently(
				func() { e.examineCRDs(ctx, definitions) },
				func() { plugins = e.examineAdmission(ctx, definitions, namespaces) },
			)
		},
	)
	known := e.knownFaults(deadAPIs, definitions, plugins)
	e.add(deletions.OfCRDs(ctx, e.Exam, definitions, known))
	e.add(deletions.OfNamespaces(ctx, e.Exam, namespaces, known))
	if e.target > 0 {
		e.add(upgrades.Examine(ctx, e.Exam, e.target, definitions))
	}
}

// knownFaults returns the faults that have been found, so that a stuck deletion is reported together with its cause.
func (e *examination) knownFaults(
	deadAPIs map[string]string,
	definitions []*exam.CRD,
	plugins *admission.Admission,
) *deletions.Known {
	known := &deletions.Known{
		APIs:        deadAPIs,
		Webhooks:    map[string]string{},
		Conversions: map[string]string{},
		TryUpdate:   plugins.TryUpdate,
	}
	hasFinding := map[string]bool{}
	for _, w := range e.findings {
		hasFinding[w.Culprit] = true
	}
	for _, w := range plugins.Webhooks {
		if culprit := w.Backend.Culprit(); hasFinding[culprit] {
			known.Webhooks[w.Name] = culprit
		}
	}
	for _, d := range definitions {
		if culprit := backend.OfConversion(&d.Definition, "", "").Culprit(); culprit != "" && hasFinding[culprit] {
			known.Conversions[d.Spec.Group] = culprit
		}
	}
	return known
}

// examineAggregatedAPIs returns the culprit of each APIService that is dead.
func (e *examination) examineAggregatedAPIs(ctx context.Context) map[string]string {
	services, unlisted := backends.ListAggregatedAPIs(ctx, e.Exam)
	e.count(CategoryAggregatedAPIs, len(services), unlisted)
	addOns := make([]schema.GroupVersion, len(services))
	for i, s := range services {
		addOns[i] = s.GroupVersion()
	}
	var ofServers, ofDocuments diag.Warnings
	concurrently(
		func() { ofServers = backends.ExamineAggregatedAPIs(ctx, e.Exam, services) },
		func() { ofDocuments = documents.Examine(ctx, e.Exam, addOns, len(unlisted) == 0) },
	)
	dead := map[string]string{}
	for _, w := range ofServers {
		if backend.IsFault(w) {
			dead[w.APIService] = w.Culprit
		}
	}
	// The faults in what a dead API publishes are only symptoms.
	ofDocuments = slices.DeleteFunc(ofDocuments, func(w diag.Warning) bool { return dead[w.APIService] != "" })
	e.add(slices.Concat(ofServers, ofDocuments))
	for _, w := range ofDocuments.Only(diag.GroupUnavailable) {
		dead[w.APIService] = ""
	}
	return dead
}

func (e *examination) listCRDs(ctx context.Context) []*exam.CRD {
	definitions, unlisted := e.ListCRDs(ctx)
	e.count(CategoryCRDs, len(definitions), unlisted)
	return definitions
}

func (e *examination) listNamespaces(ctx context.Context) []*exam.Namespace {
	namespaces, unlisted := e.ListNamespaces(ctx)
	e.count(CategoryNamespaces, len(namespaces), unlisted)
	return namespaces
}

func (e *examination) examineCRDs(ctx context.Context, definitions []*exam.CRD) {
	if e.hasCounted(CategoryCRDs) {
		hasNoWebhook := func(d *exam.CRD) bool { return d.Webhook() == nil }
		e.count(CategoryConversionWebhooks, len(slices.DeleteFunc(slices.Clone(definitions), hasNoWebhook)), nil)
	}
	e.add(crds.Examine(ctx, e.Exam, definitions))
}

func (e *examination) examineAdmission(
	ctx context.Context,
	definitions []*exam.CRD,
	namespaces []*exam.Namespace,
) *admission.Admission {
	webhooks, unlisted := admission.ListWebhooks(ctx, e.Exam)
	e.count(CategoryAdmissionWebhooks, len(webhooks), unlisted)
	policies, isServed, unlisted := admission.ListPolicies(ctx, e.Exam)
	if isServed {
		e.count(CategoryAdmissionPolicies, len(policies), unlisted)
	}
	plugins := admission.New(e.Exam, webhooks, policies, definitions, namespaces)
	e.add(plugins.Examine(ctx))
	return plugins
}

func concurrently(parts ...func()) {
	parallel.Each(len(parts), func(i int) { parts[i]() })
}
