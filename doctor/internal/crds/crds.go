// Package crds examines CRDs: their conversion webhooks and their objects, and what a new CRD would do to those objects.
package crds

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/backends"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Examine returns the findings about the installed CRDs and their objects.
func Examine(ctx context.Context, e *exam.Exam, definitions []*exam.CRD) diag.Warnings {
	isBroken := make([]bool, len(definitions))
	findings := exam.EachProbe(len(definitions), func(i int) diag.Warnings {
		found := examineCRD(ctx, e, definitions[i])
		isBroken[i] = slices.ContainsFunc(found, backend.IsFault)
		return found
	})
	var unlisted exam.Gaps
	ofObjects := exam.EachList(ctx, len(definitions), func(i int) diag.Warnings {
		return examineObjects(ctx, e, definitions[i], isBroken[i], &unlisted)
	})
	return slices.Concat(
		findings,
		ofObjects,
		unlisted.Findings("custom resources", "their managedFields were not checked"),
	)
}

// examineObjects finds the objects of a CRD whose managedFields are stale.
func examineObjects(ctx context.Context, e *exam.Exam, d *exam.CRD, isBroken bool, unlisted *exam.Gaps) diag.Warnings {
	if !d.HasObjects() {
		return nil
	}
	stale := staleEntries{kept: d.APIVersions(d.Declared())}
	list := exam.Listing{Resource: d.At(d.Readable()), IsDoubtful: isBroken}
	err := exam.Scan(ctx, e, list, stale.note)
	if !isBroken { // a broken CRD already has a finding that explains the failed list
		unlisted.Note(list.Resource.GroupResource(), err)
	}
	return stale.findings(d, diag.Broken, d.Path(), "the CRD no longer has")
}

func examineCRD(ctx context.Context, e *exam.Exam, d *exam.CRD) (findings diag.Warnings) {
	b := backend.OfConversion(&d.Definition, d.Metadata.Name, d.Path())
	about := func(code diag.Code, action diag.Action, versions []string, message, seen string) diag.Warning {
		return diag.Warning{
			Code:     code,
			Action:   action,
			Subject:  b.Name,
			Source:   b.Source,
			Pointer:  "/status",
			Versions: d.APIVersions(versions),
			Message:  message,
			Evidence: seen,
			Remedy: text.WithCommand(
				code.Remedy(),
				fmt.Sprintf("kubectl get crd %s -o jsonpath='{.status}'", text.ShellWord(b.Name)),
			),
		}
	}
	unserved := slices.DeleteFunc(slices.Clone(d.Status.StoredVersions), func(v string) bool {
		return v == d.Storage() || slices.Contains(d.Served(), v)
	})
	if len(unserved) > 0 {
		findings = append(findings, about(
			diag.StoredVersionNotServed,
			diag.AtRisk,
			unserved,
			"objects may be stored at a version that is no longer served, so an upgrade that drops it will be refused",
			"status.storedVersions is "+strings.Join(d.Status.StoredVersions, ", "),
		))
	}

	var inspected diag.Warnings
	if d.Webhook() != nil {
		inspected = append(b.InspectBundle(time.Now()), backends.InspectService(ctx, e, b)...)
	}
	refusal, refused := d.Refusal()
	switch {
	case refused && refusal.Reason == "InvalidCABundle":
		b.Versions = d.APIVersions(d.Served())
		return append(findings,
			b.Conclude(inspected, diag.CABundleInvalid, "the CRD is not in discovery: "+refusal.String())...)
	case refused:
		return append(append(findings, inspected...), about(
			diag.CRDNotEstablished,
			diag.Broken,
			d.Served(),
			"the CRD never became Established, so it is not served",
			refusal.String(),
		))
	case d.Webhook() != nil:
		return append(findings, judgeWebhook(ctx, e, d, b, inspected)...)
	}
	return findings
}

func judgeWebhook(ctx context.Context, e *exam.Exam, d *exam.CRD,
	b *backend.Backend,
	inspected diag.Warnings,
) diag.Warnings {
	switch probed := probeWebhook(ctx, e, d); {
	case probed.works:
		return inspected.Only(diag.CABundleExpiring)
	case probed.cause != "":
		if probed.atStorage {
			b.Versions = d.APIVersions(d.Served())
		}
		return b.Conclude(inspected, probed.cause, probed.seen)
	case probed.seen == "" || slices.ContainsFunc(inspected, func(w diag.Warning) bool { return w.Action != diag.AtRisk }):
		return inspected
	default:
		unproven := b.Finding(diag.CheckIncomplete, probed.seen)
		if probed.empty {
			unproven.Remedy = text.WithCommand(
				"An empty list does not call the webhook, but a dry-run create does.",
				"kubefluent doctor --dry-run-create",
			)
		}
		return append(inspected.Without(diag.CABundleMissing), unproven)
	}
}
