package admission

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/skew"
)

const (
	callsMetric      = "apiserver_admission_webhook_admission_duration_seconds_count"
	secondsMetric    = "apiserver_admission_webhook_admission_duration_seconds_sum"
	rejectionsMetric = "apiserver_admission_webhook_rejection_count"
	failedOpenMetric = "apiserver_admission_webhook_fail_open_count"
	startMetric      = "process_start_time_seconds"
)

// counted holds the labels that identify a webhook in the API server's metrics.
type counted struct {
	name       string
	isMutating bool
}

func countedAs(w *webhook) counted {
	return counted{w.Name, w.IsMutating}
}

// callCounts is what one API server has counted of its calls to admission webhooks. The counts are the only
// evidence of a failing webhook that fails open, and of a failing webhook that another failing webhook hides.
type callCounts struct {
	calls, failures, seconds map[counted]float64
	// started is the server's start time. It shows whether two counts come from the same process.
	started          float64
	countsFailedOpen bool
	err              error
}

func countCalls(ctx context.Context, e *exam.Exam) callCounts {
	metrics, err := e.ReadMetrics(ctx, callsMetric, secondsMetric, rejectionsMetric, failedOpenMetric, startMetric)
	sum := func(names ...string) map[counted]float64 {
		sums := map[counted]float64{}
		for _, name := range names {
			for _, s := range metrics[name] {
				if name != rejectionsMetric || s.Labels["error_type"] == "calling_webhook_error" {
					sums[counted{s.Labels["name"], s.Labels["type"] == "admit"}] += s.Value
				}
			}
		}
		return sums
	}
	return callCounts{
		calls:            sum(callsMetric),
		failures:         sum(rejectionsMetric, failedOpenMetric),
		seconds:          sum(secondsMetric),
		started:          sum(startMetric)[counted{}],
		countsFailedOpen: skew.CountsFailedOpen.IsIn(e.Release()),
		err:              err,
	}
}

// settle decides whether a webhook works, from the responses to the dry runs and from the server's counts of calls.
func (a attempt) settle(w *webhook, before, after callCounts) exam.Outcome {
	if a.Works || a.Cause != "" {
		return a.Outcome
	}
	key := countedAs(w)
	calls, failures := after.calls[key]-before.calls[key], after.failures[key]-before.failures[key]
	seen := fmt.Sprintf("the API server counted %.0f failed of %.0f calls during the dry runs", failures, calls)
	var doubt string
	switch err := errors.Join(before.err, after.err); {
	case err != nil:
		doubt = "the API server's count of calls is unavailable: " + exam.Evidence(err)
	case before.started != after.started:
		doubt = "the count of calls came from two different API servers"
	case w.FailsOpen && !after.countsFailedOpen:
		doubt = "this release does not count the calls that fail open"
	case calls == 0:
		doubt = "the API server did not call the webhook for that request"
	case failures == 0:
		return exam.Outcome{Works: true}
	case 2*failures <= calls: // the failures may belong to another webhook with the same name
		return exam.Outcome{Seen: seen}
	case a.namesake != nil && !w.FailsOpen:
		return exam.Outcome{Cause: a.namesake.Cause, Seen: exam.Evidence(a.namesake)}
	case (after.seconds[key]-before.seconds[key])/calls > 0.9*float64(w.TimeoutSeconds):
		return exam.Outcome{Cause: diag.BackendTimeout, Seen: seen + ", and they took all of timeoutSeconds"}
	default:
		return exam.Outcome{Cause: diag.BackendFailing, Seen: seen}
	}
	if a.passed {
		a.Seen = "a dry run was admitted, but " + doubt
	}
	return exam.Outcome{Seen: a.Seen + after.history(w)}
}

// history adds a hint to the evidence about a webhook that could not be probed. Earlier failures do not prove that it fails now.
func (c callCounts) history(w *webhook) string {
	if c.failures[countedAs(w)] == 0 {
		return ""
	}
	return fmt.Sprintf("; since it started, the API server has counted %.0f failed of %.0f calls",
		c.failures[countedAs(w)], c.calls[countedAs(w)])
}
