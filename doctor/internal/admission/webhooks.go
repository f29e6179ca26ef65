package admission

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/backends"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/text"
)

type webhook = backend.Webhook

// ListWebhooks returns the admission webhooks, and a finding for each kind of configuration that could not be listed.
func ListWebhooks(ctx context.Context, e *exam.Exam) (webhooks []*backend.Webhook, unlisted diag.Warnings) {
	for _, kind := range []string{backend.MutatingKind, backend.ValidatingKind} {
		plural := strings.ToLower(kind) + "s"
		keep := func(c *backend.Configuration) {
			webhooks = append(webhooks, c.Active("/apis/"+backend.AdmissionGroup+"/v1/"+plural+"/"+c.Metadata.Name)...)
		}
		unlisted = append(unlisted, exam.ListAll(ctx, e, plural+"."+backend.AdmissionGroup, keep)...)
	}
	return webhooks, unlisted
}

// examineWebhooks judges each admission webhook by inspection, by dry runs that make
// the API server call it, and by what the server counts of those calls.
func (a *Admission) examineWebhooks(ctx context.Context) diag.Warnings {
	if len(a.Webhooks) == 0 {
		return nil
	}
	outcomes := a.probeWebhooks(ctx)
	return exam.EachProbe(len(a.Webhooks), func(i int) diag.Warnings {
		w := a.Webhooks[i]
		findings := judgeWebhook(ctx, a.Exam, w, shared(w, a.Webhooks, outcomes))
		return a.findDeadlock(ctx, w, w.WithEffect(findings))
	})
}

func judgeWebhook(ctx context.Context, e *exam.Exam, w *webhook, probed exam.Outcome) diag.Warnings {
	b := w.Backend
	inspected := b.InspectBundle(time.Now())
	if probed.Works {
		return inspected.Only(diag.CABundleExpiring)
	}
	switch inspected = append(inspected, backends.InspectService(ctx, e, b)...); {
	case probed.Cause != "":
		return b.Conclude(inspected.Without(diag.CheckIncomplete), probed.Cause, probed.Seen)
	case slices.ContainsFunc(inspected, backend.IsFault):
		return inspected
	}
	unproven := b.Finding(diag.CheckIncomplete, probed.Seen)
	unproven.Remedy = text.WithCommand(
		"To check the webhook, send a request that it covers with --dry-run=server, or run the doctor as a user who may do that and get /metrics.",
		b.Command(diag.CheckIncomplete),
	)
	return append(inspected.Only(diag.CABundleExpiring), unproven)
}

// shared returns a webhook's outcome. If that is not conclusive, it returns the outcome of another webhook at the same address.
func shared(w *webhook, webhooks []*webhook, outcomes map[*webhook]exam.Outcome) exam.Outcome {
	own := outcomes[w]
	if own.Works || own.Cause != "" && own.Cause != diag.BackendFailing {
		return own
	}
	host, path := w.Address()
	for _, other := range webhooks {
		theirs := outcomes[other]
		otherHost, otherPath := other.Address()
		if otherHost != host || other.ClientConfig.CABundle != w.ClientConfig.CABundle {
			continue
		}
		dependsOnPath := theirs.Cause == diag.BackendBadReply || theirs.Cause == diag.BackendTimeout
		switch {
		case theirs.Works && own.Cause == "" && otherPath == path:
			return theirs
		case theirs.Cause != "" && theirs.Cause != diag.BackendFailing && (otherPath == path || !dependsOnPath):
			return exam.Outcome{Cause: theirs.Cause, Seen: "at the same address: " + theirs.Seen}
		}
	}
	return own
}
