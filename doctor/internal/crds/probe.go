package doctor

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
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
	Metadata metadata `json:"metadata"`
}

// probeWebhook makes the API server call the webhook. It finds an object at
// the storage version and then gets it at each other: a list could come from
// the server's cache, which was converted while the webhook still worked.
func (e *examination) probeWebhook(ctx context.Context, d *definition) outcome {
	served := d.Served()
	others := slices.DeleteFunc(slices.Clone(served), func(v string) bool { return v == d.Storage() })
	if len(served) == 0 || len(others) == 0 && len(d.Status.StoredVersions) <= 1 {
		return outcome{}
	}
	base := d.readable()
	object, err := e.anyObject(ctx, d, base)
	switch {
	case err != nil:
		failed := outcomeOf(err, base != d.Storage() || len(d.Status.StoredVersions) > 1)
		failed.atStorage = true
		return failed
	case object == nil && e.DryRunCreate && len(others) > 0:
		return e.createInDryRun(ctx, d, others[0])
	case object == nil:
		return outcome{seen: "there is no object for it to convert", empty: true}
	case len(others) == 0:
		return outcome{}
	}
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	for _, version := range served {
		if _, err := e.at(d, version).
			Namespace(object.Metadata.Namespace).
			Get(ctx, object.Metadata.Name, quiet()); err != nil {
			return outcomeOf(err, true)
		}
	}
	return outcome{works: true}
}

func (e *examination) at(d *definition, version string) fluent.Resource[named] {
	return fluent.As[named](e.client.Kind(d.Defines().WithVersion(version)))
}

func (e *examination) anyObject(ctx context.Context, d *definition, version string) (object *named, err error) {
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	for object, err = range e.at(d, version).AllNamespaces().List(ctx, fluent.Query("limit", "1"), quiet()) {
		break
	}
	return object, err
}

// outcomeOf blames the webhook for a timeout only if the request must have gone through it.
func outcomeOf(err error, converts bool) outcome {
	var failure *fluent.ConversionError
	switch {
	case errors.As(err, &failure):
		return outcome{cause: failure.Cause, seen: evidence(err)}
	case converts && (errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err)):
		return outcome{cause: diag.BackendTimeout, seen: evidence(err)}
	}
	return outcome{seen: "the probe did not get as far as the webhook: " + evidence(err)}
}

func (e *examination) createInDryRun(ctx context.Context, d *definition, version string) outcome {
	kind := d.Defines().WithVersion(version)
	object := e.sample(ctx, kind)
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	if _, err := e.client.Kind(kind).Namespace(e.Namespace).Create(ctx, object, fluent.DryRun(), quiet()); err != nil {
		return outcomeOf(err, true)
	}
	if !skew.DryRunConverts.IsIn(skew.Minor(e.client.Catalog().ServerVersion())) {
		return outcome{seen: "there is no object for it to convert, and on this release a dry run does not call it"}
	}
	return outcome{works: true}
}
