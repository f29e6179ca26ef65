package upgrades

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/text"
)

const lastAppliedKey = "kubectl.kubernetes.io/last-applied-configuration"

// writer is a client that wrote at a version.
type writer struct {
	apiVersion, manager string
	// isAnnotated is set if only the last-applied annotation shows this writer.
	isAnnotated bool
}

// writes is what one writer has written.
type writes struct {
	objects exam.ObjectSet
	last    time.Time
}

// writers gathers who last wrote objects at some versions.
type writers struct {
	apiVersions []string
	found       map[writer]writes
}

func newWriters(apiVersions []string) *writers {
	return &writers{apiVersions: apiVersions, found: map[writer]writes{}}
}

func (ws *writers) note(object *metav1.PartialObjectMetadata) {
	times := map[writer]time.Time{} // a manager may have several entries
	for _, entry := range object.ManagedFields {
		if slices.Contains(ws.apiVersions, entry.APIVersion) && !isControlPlane(entry.Manager) &&
			!ws.hasMovedOn(entry, object.ManagedFields) {
			key := writer{apiVersion: entry.APIVersion, manager: entry.Manager}
			times[key] = later(times[key], timeOf(entry))
		}
	}
	if apiVersion := lastAppliedVersion(object); slices.Contains(ws.apiVersions, apiVersion) {
		_, isKnown := times[writer{apiVersion: apiVersion, manager: "kubectl-client-side-apply"}]
		if !isKnown {
			times[writer{apiVersion: apiVersion, manager: "kubectl apply", isAnnotated: true}] = time.Time{}
		}
	}
	for key, at := range times {
		ws.found[key] = writes{ws.found[key].objects.With(object), later(ws.found[key].last, at)}
	}
}

// hasMovedOn reports whether a manager has since written at another version. Its old entry stays while it owns a field.
func (ws *writers) hasMovedOn(old metav1.ManagedFieldsEntry, entries []metav1.ManagedFieldsEntry) bool {
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == old.Manager && entry.Subresource == old.Subresource &&
			!slices.Contains(ws.apiVersions, entry.APIVersion) && !timeOf(entry).Before(timeOf(old))
	})
}

// isControlPlane reports whether a manager is upgraded with the cluster, or is the server's name for an unknown manager.
func isControlPlane(manager string) bool {
	return strings.HasPrefix(manager, "api-priority-and-fairness-") || slices.Contains([]string{
		"kube-apiserver",
		"kube-controller-manager",
		"kube-scheduler",
		"kube-proxy",
		"kubelet",
		"before-first-apply",
		"ancient-changes",
	}, manager)
}

// lastAppliedVersion takes only the apiVersion from the annotation. The rest must never be shown.
func lastAppliedVersion(object *metav1.PartialObjectMetadata) string {
	var applied metav1.TypeMeta
	if annotation := object.Annotations[lastAppliedKey]; annotation == "" ||
		json.Unmarshal([]byte(annotation), &applied) != nil {
		return ""
	}
	return applied.APIVersion
}

func timeOf(entry metav1.ManagedFieldsEntry) time.Time {
	if entry.Time == nil {
		return time.Time{}
	}
	return entry.Time.Time
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// summary returns, for example, `"backup" last wrote 2 objects at it`.
func (ws *writers) summary(w writer) string {
	return fmt.Sprintf("%q last wrote %s at it", w.manager, text.Count(ws.found[w].objects.Count, "object"))
}

func (ws *writers) evidence(w writer) string {
	found := ws.found[w]
	switch {
	case w.isAnnotated:
		return "the last-applied annotation of " + found.objects.String()
	case found.last.IsZero():
		return "the managedFields of " + found.objects.String()
	}
	return fmt.Sprintf("the managedFields of %s, last at %s", found.objects, found.last.UTC().Format(time.RFC3339))
}

// showWriters returns the command that lists the managers of each object, with their versions.
func showWriters(resource string) string {
	const columns = "NAMESPACE:.metadata.namespace,NAME:.metadata.name," +
		"MANAGERS:.metadata.managedFields[*].manager,VERSIONS:.metadata.managedFields[*].apiVersion"
	return "kubectl get " + text.ShellWord(resource) + " -A -o 'custom-columns=" + columns + "'"
}
