package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/text"
)

// examineAdmission judges each admission webhook by inspection, by dry runs that make
// the API server call it, and by what the server counts of those calls.
func (e *examination) examineAdmission(ctx context.Context, definitions []*definition, namespaces []*namespace) {
	var webhooks []*webhook
	for _, kind := range []string{backend.MutatingKind, backend.ValidatingKind} {
		plural := strings.ToLower(kind) + "s"
		if listAll(ctx, e, plural+"."+backend.AdmissionGroup, func(c *backend.Configuration) {
			webhooks = append(webhooks, c.Active("/apis/"+backend.AdmissionGroup+"/v1/"+plural+"/"+c.Metadata.Name)...)
		}) {
			e.count(CategoryAdmissionWebhooks, 0)
		}
	}
	if len(webhooks) == 0 {
		return
	}
	e.count(CategoryAdmissionWebhooks, len(webhooks))
	outcomes := e.probeAdmission(ctx, webhooks, definitions, namespaces)
	parallel.Each(len(webhooks), func(i int) {
		w := webhooks[i]
		e.add(w.WithEffect(e.judgeAdmission(ctx, w, shared(w, webhooks, outcomes)))...)
	})
}

func (e *examination) judgeAdmission(ctx context.Context, w *webhook, probed outcome) diag.Warnings {
	b := w.Backend
	inspected := b.InspectBundle(time.Now())
	if probed.works {
		return inspected.Only(diag.CABundleExpiring)
	}
	switch inspected = append(inspected, e.inspectService(ctx, b)...); {
	case probed.cause != "":
		return b.Conclude(inspected.Without(diag.CheckIncomplete), probed.cause, probed.seen)
	case slices.ContainsFunc(inspected, backend.IsFault):
		return inspected
	}
	unproven := b.Finding(diag.CheckIncomplete, probed.seen)
	unproven.Remedy = text.WithCommand(
		"To settle it, send a request that it covers with --dry-run=server, or run the doctor as a user who may do that and get /metrics.",
		b.Command(diag.CheckIncomplete),
	)
	return append(inspected.Only(diag.CABundleExpiring), unproven)
}

// shared returns a webhook's outcome or, if that leaves something open, what the probe of another at the same address showed.
func shared(w *webhook, webhooks []*webhook, outcomes map[*webhook]outcome) outcome {
	own := outcomes[w]
	if own.works || own.cause != "" && own.cause != diag.BackendFailing {
		return own
	}
	host, path := w.Address()
	for _, other := range webhooks {
		theirs := outcomes[other]
		otherHost, otherPath := other.Address()
		if otherHost != host || other.ClientConfig.CABundle != w.ClientConfig.CABundle {
			continue
		}
		dependsOnPath := theirs.cause == diag.BackendBadReply || theirs.cause == diag.BackendTimeout
		switch {
		case theirs.works && own.cause == "" && otherPath == path:
			return theirs
		case theirs.cause != "" && theirs.cause != diag.BackendFailing && (otherPath == path || !dependsOnPath):
			return outcome{cause: theirs.cause, seen: "at the same address: " + theirs.seen}
		}
	}
	return own
}
