package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Only concurrentLists pages of pageSize objects are in memory at once.
	pageSize        = 100
	concurrentLists = 4
	// namedObjects is how many objects one finding names.
	namedObjects = 10
)

// metadata is the part of an object's metadata that the doctor reads.
type metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	Labels            map[string]string `json:"labels"`
	Annotations       map[string]string `json:"annotations"`
	Finalizers        []string          `json:"finalizers"`
	DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
}

func paged() fluent.Option {
	return fluent.Query("limit", fmt.Sprint(pageSize))
}

// listAll reads every object of a cluster-scoped kind, or reports that it could not.
func listAll[T any](ctx context.Context, e *examination, resource string, keep func(*T)) bool {
	for object, err := range fluent.As[T](e.client.Resource(resource)).List(ctx, paged(), quiet()) {
		if err != nil {
			e.add(diag.Warning{
				Code:    diag.CheckIncomplete,
				Action:  diag.NotChecked,
				Subject: resource,
				Message: "they could not be listed, so none was checked",
				Evidence: evidence(
					err,
				),
				Remedy: text.WithCommand(diag.CheckIncomplete.Remedy(), "kubectl auth can-i list "+resource),
			})
			return false
		}
		keep(object)
	}
	return true
}

// listing says which objects to read.
type listing struct {
	resource schema.GroupVersionResource
	// namespace is "" for all.
	namespace string
	// isDoubtful is set if the list needs a backend that is known to be broken, and so is not worth a long wait.
	isDoubtful bool
}

// secrets are never listed or read. Even their metadata may hold their data, in the last-applied annotation.
var secrets = schema.GroupResource{Resource: "secrets"}

func (e *examination) handle(resource schema.GroupVersionResource) fluent.Resource[unstructured.Unstructured] {
	return e.client.Resource(resource.Resource + "." + resource.Version + "." + resource.Group)
}

// scan passes on each object, a page at a time. It gives up when a page takes too long, however long the whole list takes.
func scan[T any](ctx context.Context, e *examination, list listing, visit func(*T)) error {
	if list.resource.GroupResource() == secrets {
		return errors.New("the doctor reads no Secret")
	}
	patience := 6 * e.Timeout
	if list.isDoubtful {
		patience = e.Timeout
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(&transport.TimeoutError{After: patience}) })
	defer silence.Stop()

	objects, n := fluent.As[T](e.handle(list.resource)).AllNamespaces(), 0
	if list.namespace != "" {
		objects = objects.Namespace(list.namespace)
	}
	for object, err := range objects.List(ctx, paged(), quiet()) {
		if errors.As(err, new(*discovery.NotServedError)) { // it has just gone, with its objects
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
	e.listed[list.resource.GroupResource()] = max(e.listed[list.resource.GroupResource()], n)
	return nil
}

// gaps gathers the resources that could not be listed, so that a user with few rights gets one finding and not hundreds.
type gaps struct {
	mutex    sync.Mutex
	failures map[string]error
}

func (g *gaps) note(resource schema.GroupResource, err error) {
	if err == nil {
		return
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.failures == nil {
		g.failures = map[string]error{}
	}
	g.failures[resource.String()] = err
}

func (g *gaps) findings(subject, consequence string) diag.Warnings {
	names := slices.Sorted(maps.Keys(g.failures))
	if len(names) == 0 {
		return nil
	}
	return diag.Warnings{
		{
			Code:    diag.CheckIncomplete,
			Action:  diag.NotChecked,
			Subject: subject,
			Message: fmt.Sprintf("%s could not be listed, so %s", text.List(names, namedObjects), consequence),
			Evidence: evidence(
				g.failures[names[0]],
			),
			Remedy: text.WithCommand(
				diag.CheckIncomplete.Remedy(),
				"kubectl auth can-i -A list "+text.ShellWord(names[0]),
			),
		},
	}
}

// objectName names an object within its resource.
type objectName struct {
	namespace, name string
}

func nameOf(object metav1.Object) objectName {
	return objectName{object.GetNamespace(), object.GetName()}
}

func (n objectName) String() string {
	if n.namespace == "" {
		return n.name
	}
	return n.namespace + "/" + n.name
}

// objectSet counts objects, and keeps the names of the first few.
type objectSet struct {
	count int
	first []objectName
}

func (s objectSet) with(object metav1.Object) objectSet {
	if s.count++; len(s.first) < namedObjects {
		s.first = append(s.first, nameOf(object))
	}
	return s
}

func (s objectSet) String() string {
	names := make([]string, len(s.first))
	for i, name := range s.first {
		names[i] = name.String()
	}
	if hidden := s.count - len(names); hidden > 0 {
		names = append(names, fmt.Sprintf("%d more", hidden))
	}
	return text.And(names)
}

// sortedKeys returns a map's keys in the order of their text.
func sortedKeys[K comparable, V any](m map[K]V) []K {
	return slices.SortedFunc(maps.Keys(m), func(a, b K) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

// eachList runs tasks that each scan a resource.
func eachList(ctx context.Context, count int, task func(i int)) {
	// The report has the context's error.
	_ = parallel.AtMost(ctx, concurrentLists, count, func(i int) error { task(i); return nil })
}
