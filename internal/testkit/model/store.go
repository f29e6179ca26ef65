package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *Cluster) handle(r *http.Request, k key, body []byte) (any, error) {
	query, stored := r.URL.Query(), c.objects[k]
	isApply := r.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType)
	switch {
	case r.Method == http.MethodGet && k.name == "":
		return c.list(k, query.Get("labelSelector"))
	case r.Method == http.MethodPost, isApply:
		return c.write(r, k, body)
	case stored == nil:
		return nil, apierrors.NewNotFound(k.groupResource(), k.name)
	case r.Method == http.MethodGet:
		return stored, nil
	case r.Method == http.MethodDelete:
		return stored, c.delete(k, body, query.Has("dryRun"))
	}
	original, err := stored.MarshalJSON()
	if err == nil {
		body, err = jsonpatch.MergePatch(original, body)
	}
	if err != nil {
		return nil, err
	}
	return c.write(r, k, body)
}

func (c *Cluster) list(in key, selector string) (any, error) {
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(in.kind.GroupVersion().WithKind(in.kind.Kind + "List"))
	for _, k := range c.keys() {
		isIn := k.kind == in.kind && (in.namespace == "" || in.namespace == k.namespace)
		if isIn && wanted.Matches(labels.Set(c.objects[k].GetLabels())) {
			list.Items = append(list.Items, *c.objects[k])
		}
	}
	return list, nil
}

func (c *Cluster) keys() []key {
	return slices.SortedFunc(maps.Keys(c.objects), func(a, b key) int {
		return cmp.Or(
			cmp.Compare(a.resource, b.resource),
			cmp.Compare(a.namespace, b.namespace),
			cmp.Compare(a.name, b.name),
		)
	})
}

func blank(k key) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.kind)
	object.SetNamespace(k.namespace)
	object.SetName(k.name)
	return object
}

// write takes a new object, a manifest to apply, or an object that was patched.
func (c *Cluster) write(r *http.Request, k key, body []byte) (*unstructured.Unstructured, error) {
	sent, query := &unstructured.Unstructured{}, r.URL.Query()
	if err := sent.UnmarshalJSON(body); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	k.name = sent.GetName()
	sent.SetNamespace(k.namespace)
	live := blank(k)
	switch stored := c.objects[k]; {
	case stored != nil && r.Method == http.MethodPost:
		return nil, apierrors.NewAlreadyExists(k.groupResource(), k.name)
	case stored != nil:
		live = stored.DeepCopy()
	case sent.GetUID() != "" && r.Method != http.MethodPost:
		return nil, apierrors.NewConflict(k.groupResource(), k.name, errors.New("uid mismatch"))
	}
	manager := managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), k.kind)
	name := cmp.Or(query.Get("fieldManager"), "test")
	var result runtime.Object
	var err error
	if r.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType) {
		result, err = manager.Apply(live, sent, name, query.Has("force"))
	} else {
		result, err = manager.Update(live, sent, name)
	}
	if err != nil {
		return nil, err
	}
	return c.store(k, result.(*unstructured.Unstructured), query.Has("dryRun"))
}

// store has one rule of validation: an object's "type" is immutable, as a Secret's is.
func (c *Cluster) store(k key, object *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	stored := c.objects[k]
	switch {
	case stored == nil && k.namespace != "" && c.objects[namespaceKey(k.namespace)] == nil:
		return nil, apierrors.NewNotFound(namespaceKey("").groupResource(), k.namespace)
	case stored == nil:
		c.revision++
		object.SetUID(types.UID(fmt.Sprint("uid-", c.revision)))
	case object.GetResourceVersion() != stored.GetResourceVersion():
		return nil, apierrors.NewConflict(k.groupResource(), k.name, errors.New("the object has been modified"))
	case !reflect.DeepEqual(object.Object["type"], stored.Object["type"]):
		fault := field.Invalid(field.NewPath("type"), object.Object["type"], "field is immutable")
		return nil, apierrors.NewInvalid(k.kind.GroupKind(), k.name, field.ErrorList{fault})
	case reflect.DeepEqual(object, stored):
		return stored, nil
	}
	if k.resource == "customresourcedefinitions" {
		object.Object["status"] = map[string]any{
			"conditions": []any{map[string]any{"type": "Established", "status": "True"}},
		}
	}
	if !dryRun {
		c.put(k, object)
	}
	return object, nil
}

// put also removes an object that is being deleted, once it has no finalizers.
func (c *Cluster) put(k key, object *unstructured.Unstructured) {
	c.revision++
	object.SetResourceVersion(strconv.Itoa(c.revision))
	c.objects[k] = object
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		delete(c.objects, k)
	}
}

func (c *Cluster) delete(k key, body []byte, dryRun bool) error {
	var options metav1.DeleteOptions
	if len(body) > 0 {
		if err := json.Unmarshal(body, &options); err != nil {
			return err
		}
		dryRun = len(options.DryRun) > 0 // a server that gets a body ignores the query
	}
	stored := c.objects[k]
	if p := options.Preconditions; p != nil && (p.UID != nil && *p.UID != stored.GetUID() ||
		p.ResourceVersion != nil && *p.ResourceVersion != stored.GetResourceVersion()) {
		return apierrors.NewConflict(k.groupResource(), k.name, errors.New("a precondition failed"))
	}
	if !dryRun {
		c.terminate(k)
	}
	return nil
}

func (c *Cluster) terminate(k key) {
	terminating := c.objects[k].DeepCopy()
	terminating.SetDeletionTimestamp(new(metav1.Now()))
	c.put(k, terminating)
}

// Collect deletes what has lost its namespace or all of its owners, until nothing more goes.
func (c *Cluster) Collect() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.collect()
}

func (c *Cluster) collect() {
	for before := -1; before != c.revision; {
		before = c.revision
		exists := map[types.UID]bool{}
		for _, object := range c.objects {
			exists[object.GetUID()] = true
		}
		for _, k := range c.keys() {
			owners := c.objects[k].GetOwnerReferences()
			isOwned := slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return exists[owner.UID] })
			isGarbage := len(owners) > 0 && !isOwned || k.namespace != "" && c.objects[namespaceKey(k.namespace)] == nil
			if isGarbage && c.objects[k].GetDeletionTimestamp() == nil {
				c.terminate(k)
			}
		}
	}
}
