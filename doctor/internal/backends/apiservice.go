// Package backends examines aggregated API servers, and the Service behind any backend.
package backends

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// ListAggregatedAPIs returns the APIServices that lead to a Service, or the finding that they could not be listed.
func ListAggregatedAPIs(ctx context.Context, e *exam.Exam) (services []*backend.APIService, unlisted diag.Warnings) {
	unlisted = exam.ListAll(ctx, e, "apiservices.apiregistration.k8s.io", func(s *backend.APIService) {
		if s.Spec.Service != nil {
			services = append(services, s)
		}
	})
	return services, unlisted
}

// ExamineAggregatedAPIs inspects each aggregated API server, and calls it through the API server.
func ExamineAggregatedAPIs(ctx context.Context, e *exam.Exam, services []*backend.APIService) diag.Warnings {
	return exam.EachProbe(len(services), func(i int) diag.Warnings {
		findings := examineAPIService(ctx, e, services[i])
		for j := range findings {
			if backend.IsFault(findings[j]) {
				findings[j].Message += ". This stops: " + exam.DiscoveryClients
			}
		}
		return findings
	})
}

func examineAPIService(ctx context.Context, e *exam.Exam, s *backend.APIService) diag.Warnings {
	b, available := s.Backend(), s.Status.Conditions.Get("Available")
	inspected := b.InspectBundle(time.Now())
	if available.Status == "False" {
		return b.Conclude(
			append(inspected, InspectService(ctx, e, b)...),
			cause.Of(available.Message),
			available.String(),
		)
	}
	// Available=True proves little: the server's own check does not verify certificates,
	// and the server stops checking if the CA bundle is malformed.
	err := probeAPI(ctx, e, s.GroupVersion())
	switch {
	case err == nil:
		return inspected.Only(diag.CABundleExpiring)
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return append(inspected, b.Finding(diag.CheckIncomplete, exam.Evidence(err)))
	case len(inspected.Only(diag.CABundleInvalid, diag.CABundlePlaceholder)) > 0:
		return b.Conclude(inspected, diag.CABundleInvalid, available.String())
	case errors.Is(err, context.DeadlineExceeded):
		return b.Conclude(append(inspected, InspectService(ctx, e, b)...), diag.BackendTimeout, exam.Evidence(err))
	case available.Status != "True" || errors.As(err, new(*fluent.PathError)) && !errors.As(err, new(*apierrors.StatusError)):
		return append(append(inspected, InspectService(ctx, e, b)...),
			b.Finding(diag.CheckIncomplete, available.String()+"; "+exam.Evidence(err)))
	}
	return b.Conclude(append(inspected, InspectService(ctx, e, b)...), cause.Of(exam.Evidence(err)), exam.Evidence(err))
}

// probeAPI asks an aggregated API what it serves.
func probeAPI(ctx context.Context, e *exam.Exam, gv schema.GroupVersion) error {
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	return e.Client.Apis(gv.Group, gv.Version).Get(ctx, &struct{}{}, exam.Quiet())
}
