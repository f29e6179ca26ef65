package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	create = "CREATE"
	update = "UPDATE"
	// The probe of one webhook sends at most maxDryRuns writes and maxSearches lists.
	maxDryRuns  = 6
	maxSearches = 20
	// nameLabel is what the API server sets on each Namespace.
	nameLabel = "kubernetes.io/metadata.name"
)

// dryRun is a write that is meant to reach an admission webhook or policy.
type dryRun struct {
	resource    discovery.Resource
	subresource string
	object      exam.Metadata
	// body is what to create. Without one, the write is an empty patch of the object.
	body *unstructured.Unstructured
	// isCopy is set if the body is that of a live object.
	isCopy bool
}

func (r dryRun) operation() string {
	if r.body != nil {
		return create
	}
	return update
}

// prober makes the API server use admission webhooks and policies.
type prober struct {
	*exam.Exam
	// resources are those that the API server itself stores. An aggregated API might ignore dryRun.
	resources  []discovery.Resource
	namespaces map[string]labels.Set
	// usable are the namespaces in which a dry run can create an object. The user's choice comes first.
	usable   []string
	patience time.Duration
}

func newProber(e *exam.Exam, webhooks []*webhook, definitions []*exam.CRD, namespaces []*exam.Namespace) *prober {
	p := &prober{Exam: e, namespaces: map[string]labels.Set{}, patience: e.Timeout}
	for _, w := range webhooks { // any webhook may be called, and each has its own timeoutSeconds to respond
		p.patience = max(p.patience, e.Timeout+time.Duration(w.TimeoutSeconds)*time.Second)
	}
	for _, n := range namespaces {
		p.namespaces[n.Metadata.Name] = n.Metadata.Labels
		if n.Metadata.DeletionTimestamp == nil {
			p.usable = append(p.usable, n.Metadata.Name)
		}
	}
	if len(namespaces) == 0 || slices.Contains(p.usable, e.Namespace) {
		p.usable = append([]string{e.Namespace}, p.usable...)
	}
	custom := map[string]bool{}
	for _, d := range definitions {
		custom[d.Spec.Group] = true
	}
	p.resources = slices.DeleteFunc(e.Client.Catalog().Resources(), func(r discovery.Resource) bool {
		// The server calls no webhook for objects of the admission group. A kind without the verb get,
		// such as a TokenReview, takes effect even in a dry run.
		return !skew.IsBuiltIn(r.Group) && !custom[r.Group] || r.Group == backend.AdmissionGroup || r.Stale ||
			!exam.Can(r, "get")
	})
	rank := func(r discovery.Resource) int {
		switch {
		case r.GroupVersionResource().GroupResource() == exam.Secrets:
			return 2
		case exam.HasSample(r.GroupVersionKind()):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(p.resources, func(a, b discovery.Resource) int { return rank(a) - rank(b) })
	return p
}

// nothingToTry is the evidence about a webhook or a policy for which there is no dry run.
const nothingToTry = "it covers nothing that a dry run could create or update, and the doctor sends no DELETE or CONNECT"

// isPastMutation reports whether a write failed only after all the mutating policies and webhooks.
// The status Invalid alone does not prove that, because a mutating policy that fails also returns Invalid.
func isPastMutation(err error) bool {
	denial, isOfPolicy := cause.Policy(exam.Evidence(err))
	return cause.IsOwnValidation(err) || isOfPolicy && !denial.IsMutating
}

// isSlow reports whether a dry run timed out. The next dry run would probably time out too.
func isSlow(err error) bool {
	failure, isAdmission := errors.AsType[*fluent.AdmissionError](err)
	return errors.Is(err, context.DeadlineExceeded) || isAdmission && failure.Cause == diag.BackendTimeout
}

func (p *prober) send(ctx context.Context, run dryRun) (err error) {
	ctx, cancel := transport.WithDeadline(ctx, p.patience)
	defer cancel()
	objects := p.Handle(run.resource.GroupVersionResource()).Namespace(run.object.Namespace)
	if run.subresource != "" {
		objects = objects.Subresource(run.subresource)
	}
	if run.body != nil {
		_, err = objects.Create(ctx, run.body, fluent.DryRun(), exam.Quiet())
	} else {
		_, err = objects.Patch(ctx, run.object.Name, types.MergePatchType, []byte("{}"), fluent.DryRun(), exam.Quiet())
	}
	return err
}

// liveSubresources are where an empty patch of a live object can be sent.
var liveSubresources = []string{"", "status", "scale"}

// covered returns the resources for which a scope has a rule.
func (p *prober) covered(s scope, subresources []string, operations ...string) []discovery.Resource {
	return exam.Preferred(slices.DeleteFunc(slices.Clone(p.resources), func(r discovery.Resource) bool {
		for _, operation := range operations {
			if slices.ContainsFunc(subresources, func(sub string) bool { return s.hasRuleFor(operation, r, sub, "") }) {
				return false
			}
		}
		return true
	}))
}

// madeUp returns a dry run that creates a sample object. It returns false if the scope matches no such create.
func (p *prober) madeUp(ctx context.Context, s scope, r discovery.Resource) (dryRun, bool) {
	run := dryRun{resource: r, object: exam.Metadata{Labels: labelsFor(s.objectSelector())}}
	names := append([]string{exam.SampleName}, s.names()...)
	if r.GroupVersionResource().GroupResource() == namespacesResource {
		run.object.Labels = labelsFor(s.objectSelector(), s.namespaceSelector())
		names[0] = cmp.Or(run.object.Labels[nameLabel], exam.SampleName)
	}
	i := slices.IndexFunc(names, func(name string) bool { return s.hasRuleFor(create, r, "", name) })
	if i < 0 || !exam.Can(r, "create") {
		return run, false
	}
	for _, namespace := range p.usable {
		if r.Namespaced {
			run.object.Namespace = namespace
		}
		if !s.selects(r, &run.object, p.namespaces) {
			continue
		}
		run.body = p.Sample(ctx, r.GroupVersionKind())
		if names[i] != exam.SampleName {
			run.body.SetName(names[i])
		}
		run.body.SetLabels(run.object.Labels)
		return run, true
	}
	return run, false
}

// ofLiveObjects returns a dry run for each of up to limit live objects. That is an empty patch if the scope covers
// updates. Otherwise it is the create of a copy, which may be valid where a sample is not.
func (p *prober) ofLiveObjects(ctx context.Context, s scope, r discovery.Resource, limit int) (runs []dryRun, _ error) {
	if r.GroupVersionResource().GroupResource() == exam.Secrets || !exam.Can(r, "list", "patch") {
		return nil, nil
	}
	ctx, cancel := transport.WithDeadline(ctx, p.patience)
	defer cancel()
	objects := p.Handle(r.GroupVersionResource())
	everywhere := fluent.As[metav1.PartialObjectMetadata](objects).AllNamespaces()
	for found, err := range everywhere.List(ctx, fluent.Labels(s.objectSelector().String()), exam.Paged(), exam.Quiet()) {
		if err != nil {
			return runs, err
		}
		run := dryRun{
			resource: r,
			object:   exam.Metadata{Name: found.Name, Namespace: found.Namespace, Labels: found.Labels},
		}
		if found.DeletionTimestamp != nil || !s.selects(r, &run.object, p.namespaces) {
			continue
		}
		subresource, canPatch := patchable(s, r, found.Name)
		switch {
		case canPatch:
			run.subresource = subresource
		case s.hasRuleFor(create, r, "", exam.SampleName):
			run.body, err = objects.Namespace(found.Namespace).Get(ctx, found.Name, exam.Quiet())
			if err != nil {
				return runs, err
			}
			exam.KeepOnlyIdentity(run.body)
			run.body.SetName(exam.SampleName)
			run.isCopy = true
		case len(s.names()) > 0:
			continue
		default:
			return runs, nil
		}
		if runs = append(runs, run); len(runs) == limit {
			break
		}
	}
	return runs, nil
}

// patchable returns a subresource whose update a scope covers. The subresource "" is the object itself.
func patchable(s scope, r discovery.Resource, name string) (subresource string, ok bool) {
	for _, sub := range append([]discovery.Subresource{{}}, r.Subresources...) {
		if slices.Contains(liveSubresources, sub.Name) && s.hasRuleFor(update, r, sub.Name, name) {
			return sub.Name, true
		}
	}
	return "", false
}
