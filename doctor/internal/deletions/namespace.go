package doctor

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/partial"
)

const (
	// contentsFinalizer stays on a Namespace until its controller has found it empty.
	contentsFinalizer   = "kubernetes"
	finalizersRemaining = "NamespaceFinalizersRemaining"
	// fewNamespaces is how many are listed one by one. For more, one list across the cluster takes fewer requests.
	fewNamespaces = 3
)

type namespace struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Finalizers []string `json:"finalizers"`
	} `json:"spec"`
	Status struct {
		Conditions partial.Conditions `json:"conditions"`
	} `json:"status"`
}

func (e *examination) listNamespaces(ctx context.Context) (namespaces []*namespace) {
	listed := listAll(ctx, e, "namespaces", func(n *namespace) {
		n.Metadata.Annotations = nil
		namespaces = append(namespaces, n)
	})
	if listed {
		e.count(CategoryNamespaces, len(namespaces))
	}
	return namespaces
}

// examineNamespaces finds what holds those that are being deleted.
func (e *examination) examineNamespaces(ctx context.Context, namespaces []*namespace, deadAPIs []string) {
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
			finalizers: slices.Concat(n.Metadata.Finalizers, without(n.Spec.Finalizers, contentsFinalizer)),
			conditions: slices.DeleteFunc(
				slices.Clone(n.Status.Conditions),
				func(c partial.Condition) bool { return c.Status != "True" },
			),
			unexplained: "no object is seen to hold it, but the doctor reads no Secret",
		}
		if len(n.Status.Conditions) == 0 {
			d.unexplained = "the namespace controller has not worked on it, so kube-controller-manager may be down"
		}
		if slices.Contains(n.Spec.Finalizers, contentsFinalizer) {
			d.deadAPIs, contents[d.name] = deadAPIs, d.contents
		}
		deletions = append(deletions, d)
	}
	unlisted := e.findContents(ctx, contents, deadAPIs)
	isStuck := false
	for _, d := range deletions {
		findings := d.findings(time.Now())
		isStuck = isStuck || len(findings) > 0
		e.add(findings...)
	}
	if isStuck {
		e.add(unlisted.findings("namespaces", "more may hold the Namespaces that are being deleted")...)
	}
}

// findContents fills in what holds each of some namespaces.
func (e *examination) findContents(ctx context.Context, contents map[string]*holds, deadAPIs []string) *gaps {
	scopes := sortedKeys(contents)
	if len(scopes) > fewNamespaces {
		scopes = []string{""}
	}
	var lists []listing
	for _, r := range preferred(e.client.Catalog().Resources()) {
		resource := r.GroupVersionResource()
		if !r.Namespaced || !can(r, "list", "delete") || resource.GroupResource() == secrets || r.Stale ||
			slices.Contains(deadAPIs, r.Version+"."+r.Group) {
			continue
		}
		for _, scope := range scopes {
			lists = append(lists, listing{resource: resource, namespace: scope})
		}
	}
	var (
		unlisted gaps
		mutex    sync.Mutex
		noted    = map[types.UID]bool{} // two groups may serve the same objects, as with Events
	)
	eachList(ctx, len(lists), func(i int) {
		resource := lists[i].resource.GroupResource()
		unlisted.note(resource, scan(ctx, e, lists[i], func(object *metav1.PartialObjectMetadata) {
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
	})
	return &unlisted
}

// preferred keeps the first version of each resource.
func preferred(resources []discovery.Resource) []discovery.Resource {
	seen := map[schema.GroupResource]bool{}
	return slices.DeleteFunc(resources, func(r discovery.Resource) bool {
		key := r.GroupVersionResource().GroupResource()
		isRepeat := seen[key]
		seen[key] = true
		return isRepeat
	})
}

func can(r discovery.Resource, verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(r.Verbs, verb) })
}
