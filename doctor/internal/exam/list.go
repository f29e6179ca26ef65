package exam

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// PageSize objects make a page. Only concurrentLists pages are in memory at once.
	PageSize        = 100
	concurrentLists = 4
	// NamedObjects is how many objects one finding names.
	NamedObjects = 10
)

// Paged asks for one page at a time.
func Paged() fluent.Option {
	return fluent.Query("limit", fmt.Sprint(PageSize))
}

// ListAll reads every object of a cluster-scoped kind. It returns a finding if it could not.
func ListAll[T any](ctx context.Context, e *Exam, resource string, keep func(*T)) diag.Warnings {
	for object, err := range fluent.As[T](e.Client.Resource(resource)).List(ctx, Paged(), Quiet()) {
		if err != nil {
			return diag.Warnings{{
				Code:     diag.CheckIncomplete,
				Action:   diag.NotChecked,
				Subject:  resource,
				Message:  "these objects could not be listed, so none was checked",
				Evidence: Evidence(err),
				Remedy:   text.WithCommand(diag.CheckIncomplete.Remedy(), "kubectl auth can-i list "+resource),
			}}
		}
		keep(object)
	}
	return nil
}

// Listing says which objects to read.
type Listing struct {
	Resource schema.GroupVersionResource
	// Namespace is "" for all.
	Namespace string
	// IsDoubtful is set if the list needs a backend that is known to be broken, and so is not worth a long wait.
	IsDoubtful bool
}

// Secrets are never listed or read. Even their metadata may hold their data, in the last-applied annotation.
var Secrets = schema.GroupResource{Resource: "secrets"}

// Handle returns the client of a resource.
func (e *Exam) Handle(resource schema.GroupVersionResource) fluent.Resource[unstructured.Unstructured] {
	return e.Client.Resource(resource.Resource + "." + resource.Version + "." + resource.Group)
}

// Scan calls visit for each object, and reads a page at a time. The timeout applies to each page, not to the whole list.
func Scan[T any](ctx context.Context, e *Exam, list Listing, visit func(*T)) error {
	if list.Resource.GroupResource() == Secrets {
		return errors.New("the doctor reads no Secret")
	}
	patience := 6 * e.Timeout
	if list.IsDoubtful {
		patience = e.Timeout
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(&transport.TimeoutError{After: patience}) })
	defer silence.Stop()

	objects, n := fluent.As[T](e.Handle(list.Resource)).AllNamespaces(), 0
	if list.Namespace != "" {
		objects = objects.Namespace(list.Namespace)
	}
	for object, err := range objects.List(ctx, Paged(), Quiet()) {
		if errors.As(err, new(*discovery.NotServedError)) { // the resource has just been removed, with its objects
			break
		}
		if err != nil {
			return err
		}
		silence.Stop()
		visit(object)
		n++
		silence.Reset(patience)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.listed == nil {
		e.listed = map[schema.GroupResource]int{}
	}
	e.listed[list.Resource.GroupResource()] = max(e.listed[list.Resource.GroupResource()], n)
	return nil
}

// EachList runs tasks that each scan a resource, a few at a time, and returns all their findings.
func EachList(ctx context.Context, count int, task func(i int) diag.Warnings) diag.Warnings {
	found := make([]diag.Warnings, count)
	// The report has the context's error.
	_ = parallel.AtMost(ctx, concurrentLists, count, func(i int) error { found[i] = task(i); return nil })
	return slices.Concat(found...)
}

// EachProbe runs tasks that each call a backend, which may hang, and returns all their findings.
func EachProbe(count int, task func(i int) diag.Warnings) diag.Warnings {
	found := make([]diag.Warnings, count)
	parallel.Each(count, func(i int) { found[i] = task(i) })
	return slices.Concat(found...)
}
