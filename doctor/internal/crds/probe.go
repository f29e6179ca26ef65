package crds

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// outcome is what a probe showed: that the webhook works, or why it fails, or neither.
type outcome struct {
	works bool
	cause diag.Code
	// seen is the evidence, or why there is none. It is "" if the webhook is never called.
	seen      string
	atStorage bool // even the storage version failed
	empty     bool // there was no object to convert
}

type named struct {
	Metadata exam.Metadata `json:"metadata"`
}

// probeWebhook makes the API server call the webhook. It finds an object at the
// storage version, and then gets that object at every version. A list would prove nothing: it
// could come from the server's cache, which was converted while the webhook still worked.
func probeWebhook(ctx context.Context, e *exam.Exam, d *exam.CRD) outcome {
	served := d.Served()
	others := slices.DeleteFunc(slices.Clone(served), func(v string) bool { return v == d.Storage() })
	if len(served) == 0 || len(others) == 0 && len(d.Status.StoredVersions) <= 1 {
		return outcome{}
	}
	base := d.Readable()
	object, err := anyObject(ctx, e, d, base)
	switch {
	case err != nil:
		failed := outcomeOf(err, base != d.Storage() || len(d.Status.StoredVersions) > 1)
		failed.atStorage = true
		return failed
	case object == nil && e.DryRunCreate && len(others) > 0:
		return createInDryRun(ctx, e, d, others[0])
	case object == nil:
		return outcome{seen: "there is no object for it to convert", empty: true}
	case len(others) == 0:
		return outcome{}
	}
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	for _, version := range served {
		if _, err := at(e, d, version).
			Namespace(object.Metadata.Namespace).
			Get(ctx, object.Metadata.Name, exam.Quiet()); err != nil {
			return outcomeOf(err, true)
		}
	}
	return outcome{works: true}
}

func at(e *exam.Exam, d *exam.CRD, version string) fluent.Resource[named] {
	return fluent.As[named](e.Client.Kind(d.Defines().WithVersion(version)))
}

func anyObject(ctx context.Context, e *exam.Exam, d *exam.CRD, version string) (object *named, err error) {
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	for object, err = range at(e, d, version).AllNamespaces().List(ctx, fluent.Query("limit", "1"), exam.Quiet()) {
		break
	}
	return object, err
}

// outcomeOf blames the webhook for a timeout only if the request must have gone through it.
func outcomeOf(err error, converts bool) outcome {
	var failure *fluent.ConversionError
	switch {
	case errors.As(err, &failure):
		return outcome{cause: failure.Cause, seen: exam.Evidence(err)}
	case converts && (errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err)):
		return outcome{cause: diag.BackendTimeout, seen: exam.Evidence(err)}
	}
	return outcome{seen: "the probe did not get as far as the webhook: " + exam.Evidence(err)}
}

func createInDryRun(ctx context.Context, e *exam.Exam, d *exam.CRD, version string) outcome {
	kind := d.Defines().WithVersion(version)
	object := e.Sample(ctx, kind)
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	if _, err := e.Client.Kind(kind).
		Namespace(e.Namespace).
		Create(ctx, object, fluent.DryRun(), exam.Quiet()); err != nil {
		return outcomeOf(err, true)
	}
	if !skew.DryRunConverts.IsIn(e.Release()) {
		return outcome{seen: "there is no object for it to convert, and on this release a dry run does not call it"}
	}
	return outcome{works: true}
}
