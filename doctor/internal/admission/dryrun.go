package admission

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	create = "CREATE"
	update = "UPDATE"
	// maxDryRuns and maxSearches bound the writes, and the lists, that one webhook costs.
	maxDryRuns  = 6
	maxSearches = 20
	// nameLabel is what the API server sets on each Namespace.
	nameLabel = "kubernetes.io/metadata.name"
)

// dryRun is a write that is meant to reach an admission webhook.
type dryRun struct {
	resource    discovery.Resource
	subresource string
	object      exam.Metadata
	// body is what to create. Without one, the write is an empty patch of the object.
	body *unstructured.Unstructured
}

// prober makes the API server call admission webhooks.
type prober struct {
	*exam.Exam
	webhooks []*webhook
	// resources are those that the API server itself stores. An aggregated API might ignore dryRun.
	resources  []discovery.Resource
	namespaces map[string]labels.Set
	// usable are the namespaces to create in, the user's choice first.
	usable   []string
	patience time.Duration
}

func probeAdmission(ctx context.Context, e *exam.Exam, webhooks []*webhook,
	definitions []*exam.CRD,
	namespaces []*exam.Namespace,
) map[*webhook]exam.Outcome {
	outcomes := map[*webhook]exam.Outcome{}
	calls := countCalls(ctx, e)
	if e.ReadOnly {
		for _, w := range webhooks {
			outcomes[w] = exam.Outcome{
				Seen: "only a dry run can show that it works, and this examination is read-only" + calls.history(w),
			}
		}
		return outcomes
	}
	p := newProber(e, webhooks, definitions, namespaces)
	for _, round := range rounds(webhooks) {
		attempts := make([]attempt, len(round))
		parallel.Each(len(round), func(i int) { attempts[i] = p.probe(ctx, round[i]) })
		before := calls
		calls = countCalls(ctx, e)
		for i, w := range round {
			outcomes[w] = attempts[i].settle(w, before, calls)
		}
	}
	return outcomes
}

// rounds parts the webhooks so that no two in a round are counted under one name.
func rounds(webhooks []*webhook) (parts [][]*webhook) {
	seen := map[counted]int{}
	for _, w := range webhooks {
		round := seen[countedAs(w)]
		if seen[countedAs(w)]++; round == len(parts) {
			parts = append(parts, nil)
		}
		parts[round] = append(parts[round], w)
	}
	return parts
}

func newProber(e *exam.Exam, webhooks []*webhook, definitions []*exam.CRD, namespaces []*exam.Namespace) *prober {
	p := &prober{Exam: e, webhooks: webhooks, namespaces: map[string]labels.Set{}}
	for _, w := range webhooks { // any of them may be called, and a slow one is not dead before its own time is up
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
		// No webhook is called for its own group, and a kind without get, such as a TokenReview, acts at once.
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

// attempt is what the dry runs for one webhook showed.
type attempt struct {
	exam.Outcome
	// passed is set if one was admitted, which proves nothing of a webhook that fails open or may not have been called.
	passed bool
	// namesake is a failure under the webhook's name that may have been another's.
	namesake *fluent.AdmissionError
}

func (p *prober) probe(ctx context.Context, w *webhook) (a attempt) {
	a.Seen = "there is nothing that it covers to create or update in a dry run, and the doctor sends no DELETE or CONNECT"
	sent := 0
	for run, err := range p.dryRuns(ctx, w) {
		if err == nil {
			err = p.send(ctx, run)
		}
		isAlone := !slices.ContainsFunc(
			p.webhooks,
			func(other *webhook) bool { return other != w && other.Name == w.Name && p.reaches(run, other) },
		)
		isCertain := len(w.MatchConditions) == 0
		failure, _ := errors.AsType[*fluent.AdmissionError](err)
		switch host, path := w.Address(); {
		case failure != nil && failure.Webhook == w.Name && !w.FailsOpen && (isAlone || cause.Dialed(failure.Err.Error(), host, path)):
			return attempt{Outcome: exam.Outcome{Cause: failure.Cause, Seen: exam.Evidence(err)}}
		case err != nil && cause.Denial(exam.Evidence(err)) == w.Name && isAlone:
			return attempt{Outcome: exam.Outcome{Works: true}}
		case isAdmitted(w, err) && isCertain:
			return attempt{Outcome: exam.Outcome{Works: !w.FailsOpen}, passed: true}
		case isAdmitted(w, err):
			a.passed = true
		default:
			a.Seen = "no dry run got as far as this webhook: " + exam.Evidence(err)
			if failure != nil && failure.Webhook == w.Name {
				a.namesake = failure
			}
		}
		if sent++; sent == maxDryRuns || isSlow(err) {
			break
		}
	}
	return a
}

// isAdmitted reports whether a write got past a webhook. The server validates between the mutating ones and the validating ones, and stores after all.
func isAdmitted(w *webhook, err error) bool {
	if err != nil && cause.Denial(exam.Evidence(err)) != "" {
		return false
	}
	return err == nil || apierrors.IsAlreadyExists(err) || w.IsMutating && apierrors.IsInvalid(err)
}

// isSlow reports whether a dry run took all its time, as the next is likely to.
func isSlow(err error) bool {
	failure, isAdmission := errors.AsType[*fluent.AdmissionError](err)
	return errors.Is(err, context.DeadlineExceeded) || isAdmission && failure.Cause == diag.BackendTimeout
}

func (p *prober) reaches(run dryRun, w *webhook) bool {
	operation := update
	if run.body != nil {
		operation = create
	}
	return hasRuleFor(w, operation, run.resource, run.subresource) &&
		selects(w, run.resource, &run.object, p.namespaces)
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

// dryRuns yields writes that a webhook's rules and selectors take in: first of made-up objects, and then of live ones.
func (p *prober) dryRuns(ctx context.Context, w *webhook) iter.Seq2[dryRun, error] {
	covered := func(subresources []string, operations ...string) []discovery.Resource {
		return exam.Preferred(slices.DeleteFunc(slices.Clone(p.resources), func(r discovery.Resource) bool {
			return !slices.ContainsFunc(operations, func(operation string) bool {
				return slices.ContainsFunc(
					subresources,
					func(sub string) bool { return hasRuleFor(w, operation, r, sub) },
				)
			})
		}))
	}
	return func(yield func(dryRun, error) bool) {
		made := 0
		for _, r := range covered([]string{""}, create) {
			if run, ok := p.madeUp(ctx, w, r); ok {
				if made++; !yield(run, nil) {
					return
				}
			}
			if made == maxDryRuns/2 {
				break
			}
		}
		live := covered([]string{"", "status", "scale"}, create, update)
		for _, r := range live[:min(len(live), maxSearches)] {
			if run, ok, err := p.ofLiveObject(ctx, w, r); (ok || err != nil) && !yield(run, err) {
				return
			}
		}
	}
}

// madeUp returns the creation of a sample. It is false if the selectors take in none.
func (p *prober) madeUp(ctx context.Context, w *webhook, r discovery.Resource) (dryRun, bool) {
	run := dryRun{resource: r, object: exam.Metadata{Labels: labelsFor(w.ObjectSelector)}}
	if r.GroupVersionResource().GroupResource() == namespacesResource {
		run.object.Labels = labelsFor(w.ObjectSelector, w.NamespaceSelector)
		run.object.Name = cmp.Or(run.object.Labels[nameLabel], exam.SampleName)
	}
	for _, namespace := range p.usable {
		if r.Namespaced {
			run.object.Namespace = namespace
		}
		if exam.Can(r, "create") && selects(w, r, &run.object, p.namespaces) {
			run.body = p.Sample(ctx, r.GroupVersionKind())
			run.body.SetName(cmp.Or(run.object.Name, run.body.GetName()))
			run.body.SetLabels(run.object.Labels)
			return run, true
		}
	}
	return run, false
}

// ofLiveObject returns an empty patch of an object, or else the creation of a copy, which is valid where a sample is not.
func (p *prober) ofLiveObject(ctx context.Context, w *webhook, r discovery.Resource) (_ dryRun, ok bool, _ error) {
	if r.GroupVersionResource().GroupResource() == exam.Secrets || !exam.Can(r, "list", "patch") {
		return dryRun{}, false, nil
	}
	ctx, cancel := transport.WithDeadline(ctx, p.patience)
	defer cancel()
	objects := p.Handle(r.GroupVersionResource())
	for found, err := range fluent.As[metav1.PartialObjectMetadata](objects).AllNamespaces().List(ctx, fluent.Labels(backend.SelectorOf(w.ObjectSelector).String()), exam.Paged(), exam.Quiet()) {
		if err != nil {
			return dryRun{}, false, err
		}
		run := dryRun{
			resource: r,
			object:   exam.Metadata{Name: found.Name, Namespace: found.Namespace, Labels: found.Labels},
		}
		if found.DeletionTimestamp != nil || !selects(w, r, &run.object, p.namespaces) {
			continue
		}
		for _, sub := range append([]discovery.Subresource{{}}, r.Subresources...) {
			if slices.Contains([]string{"", "status", "scale"}, sub.Name) && hasRuleFor(w, update, r, sub.Name) {
				run.subresource = sub.Name
				return run, true, nil
			}
		}
		if !hasRuleFor(w, create, r, "") {
			break
		}
		if run.body, err = objects.Namespace(found.Namespace).Get(ctx, found.Name, exam.Quiet()); err != nil {
			return dryRun{}, false, err
		}
		exam.KeepOnlyIdentity(run.body)
		run.body.SetName(exam.SampleName)
		return run, true, nil
	}
	return dryRun{}, false, nil
}
