package doctor

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// examineAggregatedAPIs returns the names of the APIServices that are dead.
func (e *examination) examineAggregatedAPIs(ctx context.Context) (dead []string) {
	var services []*backend.APIService
	var addOns []schema.GroupVersion
	listed := listAll(ctx, e, "apiservices.apiregistration.k8s.io", func(s *backend.APIService) {
		if s.Spec.Service != nil {
			services, addOns = append(services, s), append(addOns, s.GroupVersion())
		}
	})
	if listed {
		e.count(CategoryAggregatedAPIs, len(services))
	} else { // any group that is not built in may be one
		addOns = slices.DeleteFunc(
			e.client.Catalog().GroupVersions(),
			func(gv schema.GroupVersion) bool { return skew.IsBuiltIn(gv.Group) },
		)
	}

	found := make([]diag.Warnings, len(services))
	var described diag.Warnings
	parallel.Each(len(services)+1, func(i int) {
		if i == 0 {
			described = e.descriptionFaults(ctx, addOns)
		} else {
			found[i-1] = e.examineAPIService(ctx, services[i-1])
		}
	})
	// The faults in what a dead API publishes are only symptoms.
	for i, findings := range found {
		e.add(findings...)
		if slices.ContainsFunc(findings, backend.IsFault) {
			dead = append(dead, services[i].Metadata.Name)
			described = slices.DeleteFunc(
				described,
				func(w diag.Warning) bool { return w.APIService == services[i].Metadata.Name },
			)
		}
	}
	findings := summarize(described)
	if listed {
		findings = e.allowForLag(ctx, findings, addOns)
	}
	e.add(findings...)
	for _, w := range described.Only(diag.GroupUnavailable) {
		dead = append(dead, w.APIService)
	}
	return slices.Compact(slices.Sorted(slices.Values(dead)))
}

func (e *examination) examineAPIService(ctx context.Context, s *backend.APIService) diag.Warnings {
	b, available := s.Backend(), s.Status.Conditions.Get("Available")
	inspected := b.InspectBundle(time.Now())
	if available.Status == "False" {
		return b.Conclude(
			append(inspected, e.inspectService(ctx, b)...),
			cause.Of(available.Message),
			available.String(),
		)
	}
	// The server's own check skips certificates, and a malformed bundle stops it; so True proves little.
	err := e.probeAPI(ctx, s.GroupVersion())
	switch {
	case err == nil:
		return inspected.Only(diag.CABundleExpiring)
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return append(inspected, b.Finding(diag.CheckIncomplete, evidence(err)))
	case len(inspected.Only(diag.CABundleInvalid, diag.CABundlePlaceholder)) > 0:
		return b.Conclude(inspected, diag.CABundleInvalid, available.String())
	case errors.Is(err, context.DeadlineExceeded):
		return b.Conclude(append(inspected, e.inspectService(ctx, b)...), diag.BackendTimeout, evidence(err))
	case available.Status != "True" || errors.As(err, new(*fluent.PathError)) && !errors.As(err, new(*apierrors.StatusError)):
		return append(
			append(inspected, e.inspectService(ctx, b)...),
			b.Finding(diag.CheckIncomplete, available.String()+"; "+evidence(err)),
		)
	}
	return b.Conclude(append(inspected, e.inspectService(ctx, b)...), cause.Of(evidence(err)), evidence(err))
}

// probeAPI asks an aggregated API what it serves.
func (e *examination) probeAPI(ctx context.Context, gv schema.GroupVersion) error {
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	return e.client.Apis(gv.Group, gv.Version).Get(ctx, &struct{}{}, quiet())
}
