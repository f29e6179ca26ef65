package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/openapi"
)

const (
	// For one binding, the doctor tries at most triedResources resources.
	// For each resource, it tries one sample and at most triedObjects live objects.
	triedResources = 4
	triedObjects   = 3
)

// trial is one binding of a policy, and what its dry runs showed.
type trial struct {
	policy  *Policy
	binding *binding

	// isInspected is set if the binding's parameters could be read.
	isInspected bool

	findings diag.Warnings
	// passed is set if a dry run got past the policy, and refused if the policy refused one.
	passed, refused bool
	// doubt says why the dry runs and the inspection could not show that the policy works.
	doubt string
}

func (a *Admission) examinePolicies(ctx context.Context) (findings diag.Warnings) {
	var trials []*trial
	var mutex sync.Mutex
	findings = exam.EachProbe(len(a.Policies), func(i int) diag.Warnings {
		p := a.Policies[i]
		resource, found := a.paramResource(ctx, p)
		if len(found) > 0 {
			return found
		}
		for _, b := range p.bindings {
			missing, isRead := a.inspectParams(ctx, p, b, resource)
			found = append(found, missing...)
			// A binding that only warns or audits stops nothing, unless its parameters are missing.
			isEnforced := p.isMutating() || slices.Contains(b.Spec.ValidationActions, "Deny")
			isSettled := len(missing) > 0 && (backend.IsFault(missing[0]) || p.failsOpen())
			if isSettled || !isEnforced && isRead {
				continue
			}
			t := &trial{policy: p, binding: b, isInspected: isRead}
			mutex.Lock()
			trials = append(trials, t)
			mutex.Unlock()
		}
		return found
	})
	return append(findings, a.runTrials(ctx, trials)...)
}

func (a *Admission) runTrials(ctx context.Context, trials []*trial) (findings diag.Warnings) {
	var before, after checkCounts
	needsCounts := !a.ReadOnly &&
		slices.ContainsFunc(trials, func(t *trial) bool { return t.policy.failsOpen() || t.policy.isMutating() })
	if needsCounts {
		before = a.countChecks(ctx)
	}
	parallel.Each(len(trials), func(i int) { a.tryPolicy(ctx, trials[i]) })
	if needsCounts {
		after = a.countChecks(ctx)
	}
	for _, t := range trials {
		findings = append(findings, t.conclude(before, after)...)
	}
	return findings
}

// tryPolicy sends dry runs of a few resources that a binding covers. An expression may suit one resource and not another.
func (a *Admission) tryPolicy(ctx context.Context, t *trial) {
	if a.ReadOnly {
		t.doubt = "only a dry run can show that it works, and this examination is read-only"
		return
	}
	s, tried, hindrance := t.policy.scopeWith(t.binding), 0, nothingToTry
	covered := a.covered(s, liveSubresources, create, update)
	for _, r := range covered[:min(len(covered), maxSearches)] {
		if tried == triedResources || len(t.findings) > 0 {
			break
		}
		seen := a.tryResource(ctx, t, s, r)
		if seen.sent > 0 {
			tried++
		}
		hindrance = cmp.Or(seen.hindrance, hindrance)
		if len(seen.failures) > 0 {
			t.judgeFailures(r, seen.failures)
		}
	}
	if !t.passed && !t.refused {
		t.doubt = cmp.Or(t.doubt, hindrance)
	}
}

// failure is a dry run on which a policy failed, as opposed to one that it refused.
type failure struct {
	cause.PolicyDenial
	run dryRun
	err error
	// isInevitable is set if the policy read a value that no request with this operation has.
	isInevitable bool
}

// resourceTrial is what the dry runs of one resource showed.
type resourceTrial struct {
	sent int
	// failures are those that no dry run has excused.
	failures  []failure
	hindrance string
}

// excuse forgets the failures that a dry run on which the policy worked has shown to depend on the object.
// An update that works does not excuse a create that can never work.
func (seen *resourceTrial) excuse(working dryRun) {
	seen.failures = slices.DeleteFunc(seen.failures, func(f failure) bool {
		return f.run.operation() == working.operation() || !f.isInevitable
	})
}

// tryResource sends dry runs until the policy has worked on a create and on an update, as far as it covers those.
func (a *Admission) tryResource(ctx context.Context, t *trial, s scope, r discovery.Resource) (seen resourceTrial) {
	_, coversUpdates := patchable(s, r, "")
	for run, err := range a.runsOf(ctx, s, r) {
		if err == nil {
			err = a.send(ctx, run)
			seen.sent++
		}
		denial, isOwn := t.denialIn(err)
		works := false
		switch {
		case isOwn && denial.Fault == cause.Refused:
			t.refused, works = true, true
		case isOwn:
			isInevitable := t.policy.readsWhatNoObjectHas(denial, run, a.schemaOf(ctx, r))
			seen.failures = append(seen.failures, failure{denial, run, err, isInevitable})
		case isPast(t.policy, err):
			t.passed, works = true, true
		default:
			seen.hindrance = "no dry run got as far as this policy: " + exam.Evidence(err)
		}
		if works {
			seen.excuse(run)
		}
		if works && (run.operation() == update || !coversUpdates) || isSlow(err) {
			break
		}
	}
	return seen
}

// runsOf yields a sample of a resource, and then a few of its live objects.
func (a *Admission) runsOf(ctx context.Context, s scope, r discovery.Resource) iter.Seq2[dryRun, error] {
	return func(yield func(dryRun, error) bool) {
		if run, ok := a.madeUp(ctx, s, r); ok && !yield(run, nil) {
			return
		}
		runs, err := a.ofLiveObjects(ctx, s, r, triedObjects)
		for _, run := range runs {
			if !yield(run, nil) {
				return
			}
		}
		if err != nil {
			yield(dryRun{}, err)
		}
	}
}

// denialIn returns what an error says of the trial's binding. The server lists the failures of all the mutating policies.
func (t *trial) denialIn(err error) (cause.PolicyDenial, bool) {
	for _, detail := range cause.Details(err) {
		denial, ok := cause.Policy(detail.Message)
		if ok && CulpritOf(denial) == t.policy.culprit() &&
			(denial.Binding == "" || denial.Binding == t.binding.Metadata.Name) {
			return denial, true
		}
	}
	return cause.PolicyDenial{}, false
}

// isPast reports whether a write got past a policy. The server runs the mutating policies, the mutating
// webhooks, its own validation, the validating policies and the validating webhooks, in that order.
func isPast(p *Policy, err error) bool {
	if err == nil || apierrors.IsAlreadyExists(err) {
		return true
	}
	message := exam.Evidence(err)
	return p.isMutating() && (isPastMutation(err) || cause.Admission(message) != "" || cause.Denial(message) != "")
}

// judgeFailures decides whether a policy that failed on the dry runs of a resource fails on any object.
// If an expression fails only because of a value that the sample has or lacks, the policy is not broken.
func (t *trial) judgeFailures(r discovery.Resource, failures []failure) {
	last := failures[len(failures)-1]
	if i := slices.IndexFunc(failures, func(f failure) bool { return f.isInevitable }); i >= 0 {
		last = failures[i]
	}
	report := func(code diag.Code, action diag.Action, symptom string) {
		t.findings = append(t.findings, t.policy.finding(t.binding, code, action, symptom, exam.Evidence(last.err)))
	}
	// A copy of a live object has no annotations.
	isLive := last.run.body == nil || last.run.isCopy && !strings.Contains(last.Expression, "annotations")
	isPerNamespace := t.binding.Spec.ParamRef != nil && t.binding.Spec.ParamRef.Namespace == "" && t.isInspected
	switch {
	case last.Fault == cause.ParamKindMissing:
		report(diag.PolicyParamKindMissing, diag.Broken, "takes parameters of a kind that the API server does not know")
	case last.Fault == cause.ParamMissing && isPerNamespace:
		t.refused = true // the inspection has named the namespaces
	case last.Fault == cause.ParamMissing:
		report(diag.PolicyParamMissing, diag.Broken, "has no parameter")
	case last.Fault == cause.Misconfigured:
		report(diag.PolicyFailing, diag.Broken, "cannot be run")
	case last.IsMistake, last.isInevitable, isLive && !last.LacksValue:
		symptom := fmt.Sprintf("fails with an error on every %s of %s that was tried", last.run.operation(), r.Name)
		report(diag.PolicyFailing, diag.Broken, symptom)
	case isLive:
		report(
			diag.PolicyFailing,
			diag.AtRisk,
			"reads a value that is absent from the live "+r.Name+" that were tried, and then fails with an error",
		)
	default:
		t.doubt = "it fails on a value that the doctor's sample has or lacks, and there is no live object to try: " +
			exam.Evidence(last.err)
	}
}

func (a *Admission) schemaOf(ctx context.Context, r discovery.Resource) *openapi.Schema {
	doc, err := a.Client.Cluster().Document(ctx, r.GroupVersionKind().GroupVersion())
	if err != nil {
		return nil
	}
	return doc.SchemaFor(openapi.GroupVersionKind(r.GroupVersionKind()))
}

// conclude returns the trial's findings, from the responses to the dry runs and from the server's counts of errors.
func (t *trial) conclude(before, after checkCounts) diag.Warnings {
	if len(t.findings) > 0 {
		return t.findings
	}
	key := checkKey{t.policy.culprit(), t.binding.Metadata.Name}
	failed, evaluated := after.failed[key]-before.failed[key], after.all[key]-before.all[key]
	doubt := t.doubt
	switch countErr := errors.Join(before.err, after.err); {
	case doubt != "":
	case t.policy.failsOpen() && !t.isInspected:
		doubt = "its parameters could not be read"
	case t.policy.failsOpen() && countErr != nil:
		doubt = "the API server's count of its errors is unavailable: " + exam.Evidence(countErr)
	case t.policy.failsOpen() && before.started != after.started:
		doubt = "the count of its errors came from two different API servers"
	case t.policy.failsOpen() && failed > 0:
		seen := fmt.Sprintf("the API server counted %.0f errors during the dry runs, and does not say why", failed)
		return diag.Warnings{
			t.policy.finding(
				t.binding,
				diag.PolicyFailing,
				diag.AtRisk,
				"fails with an error on the doctor's dry runs",
				seen,
			),
		}
	case !t.refused && evaluated == 0 && len(t.policy.Spec.MatchConditions) > 0:
		doubt = "a dry run was admitted, but its matchConditions may have left that request out"
	default:
		return nil
	}
	return diag.Warnings{
		t.policy.finding(t.binding, diag.CheckIncomplete, diag.NotChecked, "could not be checked", doubt),
	}
}
