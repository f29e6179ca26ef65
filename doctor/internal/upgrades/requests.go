package upgrades

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

const (
	requestsMetric   = "apiserver_request_total"
	deprecatedMetric = "apiserver_requested_deprecated_apis"
)

// verbCounts is how many requests had each verb.
type verbCounts map[string]int

func (c verbCounts) String() string {
	var counts []string
	for _, verb := range exam.SortedKeys(c) {
		counts = append(counts, fmt.Sprintf("%d %s", c[verb], verb))
	}
	return "requests since this API server started: " + text.And(counts)
}

// requestCounts is what one API server has counted of the requests at deprecated versions.
type requestCounts struct {
	byVerb map[schema.GroupVersionResource]verbCounts
	// removedIn is the release in which the server says that each version is removed, or 0.
	removedIn map[schema.GroupVersionResource]Release
	err       error
}

func countRequests(ctx context.Context, e *exam.Exam) requestCounts {
	metrics, err := e.ReadMetrics(ctx, requestsMetric, deprecatedMetric)
	counts := requestCounts{
		byVerb:    map[schema.GroupVersionResource]verbCounts{},
		removedIn: map[schema.GroupVersionResource]Release{},
		err:       err,
	}
	resourceOf := func(s exam.Series) schema.GroupVersionResource {
		return schema.GroupVersionResource{
			Group:    s.Labels["group"],
			Version:  s.Labels["version"],
			Resource: s.Labels["resource"],
		}
	}
	for _, s := range metrics[deprecatedMetric] {
		counts.byVerb[resourceOf(s)] = verbCounts{}
		counts.removedIn[resourceOf(s)] = Release(skew.Minor(s.Labels["removed_release"]))
	}
	for _, s := range metrics[requestsMetric] {
		if byVerb := counts.byVerb[resourceOf(s)]; byVerb != nil &&
			s.Labels["dry_run"] == "" { // the doctor's own probes are dry runs
			byVerb[s.Labels["verb"]] += int(s.Value)
		}
	}
	return counts
}

// judgeRequests finds the clients that leave no trace in an object: those that only read, and those that delete.
func judgeRequests(e *exam.Exam, target Release, requests requestCounts) (findings diag.Warnings) {
	if requests.err != nil {
		return diag.Warnings{
			{
				Code:     diag.CheckIncomplete,
				Action:   diag.NotChecked,
				Subject:  "/metrics",
				Source:   "/metrics",
				Message:  "the API server's count of deprecated requests could not be read, so clients that only read are not found",
				Evidence: exam.Evidence(requests.err),
				Remedy:   text.WithCommand(diag.CheckIncomplete.Remedy(), "kubectl auth can-i get /metrics"),
			},
		}
	}
	preferredResources := exam.Preferred(e.Client.Catalog().Resources())
	for resource, removedIn := range requests.removedIn {
		byVerb := requests.byVerb[resource]
		isResource := func(r discovery.Resource) bool { return r.GroupVersionResource() == resource }
		if slices.ContainsFunc(preferredResources, isResource) {
			maps.DeleteFunc(byVerb, func(verb string, _ int) bool { return isControlPlanes(verb, resource) })
		}
		if removedIn == 0 || removedIn > target || len(byVerb) == 0 {
			continue
		}
		findings = append(findings, diag.Warning{
			Code:     diag.VersionRequested,
			Action:   diag.AtRisk,
			Subject:  resource.GroupResource().String(),
			Source:   "/metrics",
			Versions: []string{resource.GroupVersion().String()},
			Message: fmt.Sprintf("clients have requested %s %s, which is not served from Kubernetes %s",
				resource.GroupVersion(), resource.Resource, removedIn),
			Evidence: byVerb.String(),
			Remedy: text.WithCommand(
				diag.VersionRequested.Remedy(),
				"kubectl get --raw /metrics | grep "+deprecatedMetric,
			),
		})
	}
	return findings
}

// isControlPlanes reports whether the control plane sends such requests itself, at a resource's preferred version.
// Its controllers list, watch and delete every resource, and the API server maintains its own flow control objects.
func isControlPlanes(verb string, resource schema.GroupVersionResource) bool {
	return slices.Contains([]string{"LIST", "WATCH", "DELETE", "DELETECOLLECTION"}, verb) ||
		resource.Group == "flowcontrol.apiserver.k8s.io"
}
