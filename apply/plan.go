package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/manifest"
)

// item is one document on its way to the cluster. Its Action is "" until that is settled.
type item struct {
	Change
	policy
	document manifest.Document
	// object is a normalized copy, with its namespace, its owner and its set's label. It is nil if it cannot be sent.
	object     *unstructured.Unstructured
	definition *crd.Definition // if it is a CRD
	// premade is set if this run has already created it, bare.
	premade bool
	uid     types.UID // once it is known to exist
	// mayBeMember is set unless it is certain that the cluster does not have it as a member.
	mayBeMember bool
	// applied is the object as the server returned it, if the run waits.
	applied *unstructured.Unstructured
	// appliedAt is when it was written, if it is a CRD that has changed.
	appliedAt time.Time
}

// identity names an object whatever its version.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (c Change) identity() identity {
	return identity{c.kind().GroupKind(), c.Namespace, c.Name}
}

func (c Change) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(c.APIVersion, c.Kind)
}

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// plan resolves every document before anything is written, and fails those that cannot be applied.
func (r *run) plan(ctx context.Context) {
	r.defined = map[schema.GroupKind]*item{}
	for _, d := range r.documents {
		it := &item{Change: Change{File: d.File, Line: d.Line}, document: d, definition: crd.From(d.Object)}
		if r.items = append(r.items, it); it.definition != nil && r.defined[it.definition.Defines()] == nil {
			r.defined[it.definition.Defines()] = it
		}
	}
	r.discoverMissing(ctx)
	first := map[identity]*item{}
	for _, it := range r.items {
		object, err := r.prepare(ctx, it)
		earlier := first[it.identity()]
		switch {
		case err != nil:
			r.finish(&it.Change, Failed, err)
		case earlier == nil:
			it.object, first[it.identity()] = object, it
		case reflect.DeepEqual(earlier.object, object):
			r.finish(&it.Change, Unchanged, nil)
		default:
			r.finish(
				&it.Change,
				Failed,
				fmt.Errorf("the same object is defined differently at %s:%d; remove one", earlier.File, earlier.Line),
			)
		}
	}
}

// discoverMissing asks once for all the kinds that the catalog lacks.
func (r *run) discoverMissing(ctx context.Context) {
	groups := sets.New[string]()
	for _, d := range r.documents {
		if d.Object == nil || d.Object.GetKind() == "" || r.defined[d.Object.GroupVersionKind().GroupKind()] != nil {
			continue
		}
		if _, err := r.client.Catalog().ResolveKind(d.Object.GroupVersionKind()); err != nil {
			groups.Insert(d.Object.GroupVersionKind().Group)
		}
	}
	if len(groups) > 0 {
		_ = r.client.Cluster().Rediscover(ctx, sets.List(groups)...) // a failure shows when each kind is resolved
	}
}

func (r *run) prepare(ctx context.Context, it *item) (*unstructured.Unstructured, error) {
	if it.document.Object == nil {
		return nil, problemsError(it.document.Problems, it.Line)
	}
	object, err := copyOf(it.document.Object)
	if err != nil {
		return nil, err
	}
	it.APIVersion, it.Kind, it.Namespace, it.Name = object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()
	if it.APIVersion == "" || it.Kind == "" {
		return nil, errors.New("it has no apiVersion or kind; manifest.FromObjects gives a Go object its own")
	}
	for _, duplicate := range it.document.Problems {
		r.warn(diag.Warning{
			Code:    diag.DuplicateKey,
			Action:  diag.Repaired,
			Subject: it.subject(),
			Source:  fmt.Sprintf("%s:%d", it.File, duplicate.Line),
			Message: duplicate.String() + "; the last one counts",
			Remedy:  diag.DuplicateKey.Remedy(),
		})
	}
	namespaced, err := r.scopeOf(object.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	// Left alone, a namespace such as 123 or no would read as none, and the object would land in the default one.
	if namespace, _, _ := unstructured.NestedFieldNoCopy(
		object.Object,
		"metadata",
		"namespace",
	); namespace != nil &&
		namespace != it.Namespace {
		return nil, errors.New("metadata.namespace must be a string; put it in quotes")
	}
	switch {
	case it.Name == "":
		return nil, errors.New("metadata.name must be a string that is not empty; apply cannot use generateName")
	case !namespaced:
		it.Namespace = ""
	case it.Namespace == "":
		it.Namespace = r.Namespace
	}
	object.SetNamespace(it.Namespace)
	r.normalize(ctx, object)
	if it.policy, err = policyOf(object); err == nil && r.Owner != nil {
		err = r.addOwner(it, object)
	}
	if err == nil && r.set != nil {
		err = r.set.admit(object, it.identity())
	}
	return object, err
}

// scopeOf asks the CRD in the input, if there is one, for that is what the cluster is about to serve.
func (r *run) scopeOf(kind schema.GroupVersionKind) (namespaced bool, _ error) {
	if definer := r.defined[kind.GroupKind()]; definer != nil {
		if served := definer.definition.Served(); !slices.Contains(served, kind.Version) {
			return false, fmt.Errorf(
				"%s is not served: the CRD at %s:%d serves %s",
				kind.Version,
				definer.File,
				definer.Line,
				strings.Join(served, ", "),
			)
		}
		return definer.definition.Namespaced(), nil
	}
	resource, err := r.client.Catalog().ResolveKind(kind)
	return resource.Namespaced, err
}

func problemsError(problems []manifest.Problem, firstLine int) error {
	if len(problems) == 0 {
		return errors.New("the document has no object")
	}
	messages := make([]string, len(problems))
	for i, problem := range problems {
		if messages[i] = problem.String(); problem.Line != firstLine {
			messages[i] += fmt.Sprintf(" (line %d)", problem.Line)
		}
	}
	return errors.New(strings.Join(messages, "; "))
}

// copyOf goes through JSON, because DeepCopy panics on content that was made by hand with a Go int.
func copyOf(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	copied := &unstructured.Unstructured{}
	return copied, json.Unmarshal(data, &copied.Object)
}
