package deletions

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/partial"
)

const (
	// contentsFinalizer stays on a Namespace until its controller has found it empty.
	contentsFinalizer   = "kubernetes"
	finalizersRemaining = "NamespaceFinalizersRemaining"
	// fewNamespaces is how many Namespaces are searched one by one. For more, one list across the cluster takes fewer requests.
	fewNamespaces = 3
)

// OfNamespaces finds what holds up the deletion of each Namespace that is being deleted.
func OfNamespaces(
	ctx context.Context,
	e *exam.Exam,
	namespaces []*exam.Namespace,
	known *Known,
) (findings diag.Warnings) {
	deadAPIs := exam.SortedKeys(known.APIs)
	var deletions []*deletion
	contents := map[string]*holds{}
	for _, n := range namespaces {
		if n.Metadata.DeletionTimestamp == nil {
			continue
		}
		d := &deletion{
			code:       diag.NamespaceStuck,
			kind:       "Namespace",
			name:       n.Metadata.Name,
			source:     "/api/v1/namespaces/" + n.Metadata.Name,
			since:      n.Metadata.DeletionTimestamp.Time,
			contents:   &holds{},
			known:      known,
			finalizers: slices.Concat(n.Metadata.Finalizers, without(n.Spec.Finalizers, contentsFinalizer)),
			conditions: slices.DeleteFunc(slices.Clone(n.Status.Conditions), func(c partial.Condition) bool {
				return c.Status != "True"
			}),
			unexplained: "the doctor found no object that holds it up, but it does not read Secrets",
		}
		if len(n.Status.Conditions) == 0 {
			d.unexplained = "the namespace controller has not worked on it, so kube-controller-manager may be down"
		}
		if slices.Contains(n.Spec.Finalizers, contentsFinalizer) {
			d.deadAPIs, contents[d.name] = deadAPIs, d.contents
		}
		deletions = append(deletions, d)
	}
	unlisted := findContents(ctx, e, contents, deadAPIs)
	findings = exam.EachProbe(len(deletions), func(i int) diag.Warnings {
		deletions[i].contents.tryUpdates(ctx, known)
		return deletions[i].findings(time.Now())
	})
	if len(findings) == 0 {
		return nil
	}
	return append(findings,
		unlisted.Findings("namespaces", "more objects may hold up the Namespaces that are being deleted")...)
}

// findContents lists the objects that hold up the deletion of each Namespace in contents.
func findContents(ctx context.Context, e *exam.Exam, contents map[string]*holds, deadAPIs []string) *exam.Gaps {
	scopes := exam.SortedKeys(contents)
	if len(scopes) > fewNamespaces {
		scopes = []string{""}
	}
	var lists []exam.Listing
	for _, r := range exam.Preferred(e.Client.Catalog().Resources()) {
		resource := r.GroupVersionResource()
		if !r.Namespaced || !exam.Can(r, "list", "delete") || resource.GroupResource() == exam.Secrets || r.Stale ||
			slices.Contains(deadAPIs, r.Version+"."+r.Group) {
			continue
		}
		for _, scope := range scopes {
			lists = append(lists, exam.Listing{Resource: resource, Namespace: scope})
		}
	}
	var (
		unlisted exam.Gaps
		mutex    sync.Mutex
		noted    = map[types.UID]bool{} // two groups may serve the same objects, as with Events
	)
	exam.EachList(ctx, len(lists), func(i int) diag.Warnings {
		resource := lists[i].Resource.GroupResource()
		unlisted.Note(resource, exam.Scan(ctx, e, lists[i], func(object *metav1.PartialObjectMetadata) {
			held := contents[object.Namespace]
			if held == nil || len(object.Finalizers) == 0 && object.DeletionTimestamp == nil {
				return
			}
			mutex.Lock()
			defer mutex.Unlock()
			if object.UID == "" || !noted[object.UID] {
				noted[object.UID] = true
				held.note(resource, object)
			}
		}))
		return nil
	})
	return &unlisted
}
