package admission

import (
	"context"
	"errors"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/parallel"
)

func (a *Admission) probeWebhooks(ctx context.Context) map[*webhook]exam.Outcome {
	outcomes := map[*webhook]exam.Outcome{}
	calls := countCalls(ctx, a.Exam)
	if a.ReadOnly {
		for _, w := range a.Webhooks {
			outcomes[w] = exam.Outcome{
				Seen: "only a dry run can show that it works, and this examination is read-only" + calls.history(w),
			}
		}
		return outcomes
	}
	for _, round := range rounds(a.Webhooks) {
		attempts := make([]attempt, len(round))
		parallel.Each(len(round), func(i int) { attempts[i] = a.probe(ctx, round[i]) })
		before := calls
		calls = countCalls(ctx, a.Exam)
		for i, w := range round {
			outcomes[w] = attempts[i].settle(w, before, calls)
		}
	}
	return outcomes
}

// rounds divides the webhooks so that no two in a round are counted under one name.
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

// attempt is what the dry runs for one webhook showed.
type attempt struct {
	exam.Outcome
	// passed is set if a dry run was admitted. That proves nothing about a webhook that fails open or may not have been called.
	passed bool
	// namesake is a failure under the webhook's name that may have come from another webhook of that name.
	namesake *fluent.AdmissionError
}

func (a *Admission) probe(ctx context.Context, w *webhook) (tried attempt) {
	tried.Seen = nothingToTry
	sent := 0
	for run, err := range a.dryRuns(ctx, w) {
		if err == nil {
			err = a.send(ctx, run)
		}
		isNamesake := func(other *webhook) bool { return other != w && other.Name == w.Name && a.reaches(run, other) }
		isAlone := !slices.ContainsFunc(a.Webhooks, isNamesake)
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
			tried.passed = true
		default:
			tried.Seen = "no dry run got as far as this webhook: " + exam.Evidence(err)
			if failure != nil && failure.Webhook == w.Name {
				tried.namesake = failure
			}
		}
		if sent++; sent == maxDryRuns || isSlow(err) {
			break
		}
	}
	return tried
}

// isAdmitted reports whether a write got past a webhook. The server runs the mutating webhooks, then its own
// validation, then the validating webhooks, and only then finds that the object already exists.
func isAdmitted(w *webhook, err error) bool {
	if err != nil && cause.Denial(exam.Evidence(err)) != "" {
		return false
	}
	return err == nil || apierrors.IsAlreadyExists(err) || w.IsMutating && isPastMutation(err)
}

func (a *Admission) reaches(run dryRun, w *webhook) bool {
	s := scope{w.Match}
	return s.hasRuleFor(run.operation(), run.resource, run.subresource, "") &&
		s.selects(run.resource, &run.object, a.namespaces)
}

// dryRuns yields writes that a webhook's rules and selectors match: first of sample objects, and then of live objects.
func (a *Admission) dryRuns(ctx context.Context, w *webhook) iter.Seq2[dryRun, error] {
	s := scope{w.Match}
	return func(yield func(dryRun, error) bool) {
		made := 0
		for _, r := range a.covered(s, []string{""}, create) {
			if run, ok := a.madeUp(ctx, s, r); ok {
				if made++; !yield(run, nil) {
					return
				}
			}
			if made == maxDryRuns/2 {
				break
			}
		}
		live := a.covered(s, liveSubresources, create, update)
		for _, r := range live[:min(len(live), maxSearches)] {
			runs, err := a.ofLiveObjects(ctx, s, r, 1)
			if err != nil && !yield(dryRun{}, err) || len(runs) > 0 && !yield(runs[0], nil) {
				return
			}
		}
	}
}
