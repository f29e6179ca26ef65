// Package admission examines admission webhooks and admission policies.
//
// It inspects each one, and then sends dry runs that make the API server use it.
package admission

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Admission is a cluster's admission webhooks and policies.
type Admission struct {
	Webhooks []*backend.Webhook
	Policies []*Policy

	*prober
}

// New prepares to examine webhooks and policies. The CRDs and the Namespaces say where dry runs can be made.
func New(
	e *exam.Exam,
	webhooks []*backend.Webhook,
	policies []*Policy,
	definitions []*exam.CRD,
	namespaces []*exam.Namespace,
) *Admission {
	return &Admission{Webhooks: webhooks, Policies: policies, prober: newProber(e, webhooks, definitions, namespaces)}
}

// Examine returns the findings about all the webhooks and policies.
func (a *Admission) Examine(ctx context.Context) diag.Warnings {
	// One part runs after the other, because the server's metrics would mix the dry runs of concurrent parts.
	return slices.Concat(a.examineWebhooks(ctx), a.examinePolicies(ctx), a.findFiles(ctx))
}

// TryUpdate returns the error of an empty dry-run patch of an object.
// It sends nothing and returns nil if the cluster has no webhook or policy, or if the examination is read-only.
func (a *Admission) TryUpdate(ctx context.Context, resource schema.GroupResource, object exam.ObjectName) error {
	isWanted := func(r discovery.Resource) bool { return r.GroupVersionResource().GroupResource() == resource }
	i := slices.IndexFunc(a.resources, isWanted)
	if a.ReadOnly || len(a.Webhooks)+len(a.Policies) == 0 || i < 0 {
		return nil
	}
	return a.send(ctx,
		dryRun{resource: a.resources[i], object: exam.Metadata{Name: object.Name, Namespace: object.Namespace}})
}

// filesMetric has a series for each admission plugin that loads webhooks or policies from the API server's own files.
const filesMetric = "apiserver_manifest_admission_config_controller_last_config_info"

// findFiles reports the webhooks and policies that the API server loads from files. Only its metrics show them.
func (a *Admission) findFiles(ctx context.Context) diag.Warnings {
	if !skew.AdmissionFiles.IsIn(a.Release()) {
		return nil
	}
	finding := diag.Warning{
		Code:    diag.CheckIncomplete,
		Action:  diag.NotChecked,
		Subject: "the API server's admission files",
		Source:  "/metrics",
	}
	metrics, err := a.ReadMetrics(ctx, filesMetric)
	if errors.Is(err, exam.ErrNoSuchMetric) {
		return nil
	}
	if err != nil {
		finding.Message = "/metrics could not be read, so it is unknown whether the API server loads admission webhooks or policies from its own files"
		finding.Evidence = exam.Evidence(err)
		finding.Remedy = text.WithCommand(diag.CheckIncomplete.Remedy(), "kubectl auth can-i get /metrics")
		return diag.Warnings{finding}
	}
	var plugins []string
	for _, series := range metrics[filesMetric] {
		plugins = append(plugins, series.Labels["plugin"])
	}
	slices.Sort(plugins)
	finding.Message = "the API server loads admission webhooks or policies from its own files, which the doctor cannot see"
	finding.Evidence = "the files configure " + text.And(slices.Compact(plugins))
	finding.Remedy = text.WithCommand("Examine those files on the control plane.", "kubefluent doctor -f PATH")
	return diag.Warnings{finding}
}
