package backends

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/backend"
	"github.com/kubefluent/kubefluent/internal/transport"
)

type service struct {
	Spec struct {
		Type  string `json:"type"`
		Ports []struct {
			Port int `json:"port"`
		} `json:"ports"`
	} `json:"spec"`
}

type endpoints struct {
	Subsets []struct {
		Addresses []struct{} `json:"addresses"`
	} `json:"subsets"`
}

type endpointSlice struct {
	Endpoints []struct {
		Conditions struct {
			Ready *bool `json:"ready"`
		} `json:"conditions"`
	} `json:"endpoints"`
}

// InspectService checks that a backend's Service exists, has the port, and has a ready endpoint.
func InspectService(ctx context.Context, e *exam.Exam, b *backend.Backend) diag.Warnings {
	if b.Service == nil {
		return nil
	}
	ctx, cancel := transport.WithDeadline(ctx, e.Timeout)
	defer cancel()
	services := fluent.As[service](e.Client.Resource("services.v1.").Namespace(b.Service.Namespace))
	found, err := services.Get(ctx, b.Service.Name, exam.Quiet())
	switch {
	case apierrors.IsNotFound(err):
		return diag.Warnings{b.Finding(diag.ServiceMissing, exam.Evidence(err))}
	case err != nil:
		return diag.Warnings{b.Finding(diag.CheckIncomplete, "its Service could not be read: "+exam.Evidence(err))}
	case found.Spec.Type == "ExternalName":
		return nil
	}
	ports := make([]int, len(found.Spec.Ports))
	for i, port := range found.Spec.Ports {
		ports[i] = port.Port
	}
	if !slices.Contains(ports, b.Port()) {
		return diag.Warnings{b.Finding(diag.ServiceWrongPort, fmt.Sprintf("the Service's ports are %v", ports))}
	}
	switch ready, err := hasReadyEndpoint(ctx, e, b); {
	case err != nil:
		return diag.Warnings{b.Finding(diag.CheckIncomplete, "its endpoints could not be read: "+exam.Evidence(err))}
	case !ready:
		return diag.Warnings{b.Finding(diag.ServiceNoEndpoints, "no ready address is listed for the Service")}
	}
	return nil
}

// hasReadyEndpoint reads both Endpoints and EndpointSlices, because the cluster's release decides which are maintained.
func hasReadyEndpoint(ctx context.Context, e *exam.Exam, b *backend.Backend) (bool, error) {
	oldAPI := fluent.As[endpoints](e.Client.Resource("endpoints.v1.").Namespace(b.Service.Namespace))
	old, oldErr := oldAPI.Get(ctx, b.Service.Name, exam.Quiet())
	if oldErr == nil {
		for _, subset := range old.Subsets {
			if len(subset.Addresses) > 0 {
				return true, nil
			}
		}
	} else if apierrors.IsNotFound(oldErr) {
		oldErr = nil
	}
	slicesOf := fluent.As[endpointSlice](
		e.Client.Resource("endpointslices.discovery.k8s.io").Namespace(b.Service.Namespace),
	)
	for slice, err := range slicesOf.List(ctx, fluent.Labels("kubernetes.io/service-name="+b.Service.Name), exam.Quiet()) {
		if errors.As(err, new(*discovery.NotServedError)) {
			return false, oldErr
		}
		if err != nil {
			return false, err
		}
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || *ready {
				return true, nil
			}
		}
	}
	return false, nil
}
