package admission

import (
	"context"
)

const (
	validatingChecksMetric = "apiserver_validating_admission_policy_check_total"
	mutatingChecksMetric   = "apiserver_mutating_admission_policy_check_total"
)

type checkKey struct {
	policy, binding string
}

// checkCounts is what one API server has counted of its policies' checks.
// The counts are the only evidence of an error in a policy that fails open.
// For a validating policy, the server does not count the checks that pass.
type checkCounts struct {
	all, failed map[checkKey]float64
	started     float64
	err         error
}

func (a *Admission) countChecks(ctx context.Context) checkCounts {
	metrics, err := a.ReadMetrics(ctx, validatingChecksMetric, mutatingChecksMetric, startMetric)
	counts := checkCounts{all: map[checkKey]float64{}, failed: map[checkKey]float64{}, err: err}
	for metric, kind := range map[string]string{validatingChecksMetric: validatingPolicyKind, mutatingChecksMetric: mutatingPolicyKind} {
		for _, s := range metrics[metric] {
			key := checkKey{kind + " " + s.Labels["policy"], s.Labels["policy_binding"]}
			counts.all[key] += s.Value
			// A validating policy's refusal has an error type too, but only an error can end in "allow".
			if s.Labels["error_type"] != "no_error" &&
				(kind == mutatingPolicyKind || s.Labels["enforcement_action"] == "allow") {
				counts.failed[key] += s.Value
			}
		}
	}
	for _, s := range metrics[startMetric] {
		counts.started = s.Value
	}
	return counts
}
