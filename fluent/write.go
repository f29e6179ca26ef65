package fluent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Create creates an object, and returns it as the server stored it.
func (r Resource[T]) Create(ctx context.Context, object *T, options ...Option) (*T, error) {
	return r.write(ctx, "Create", http.MethodPost, object, options)
}

// Update replaces an object. It fails with a conflict if the object has changed
// since it was read, and it clears the fields that T lacks; [Resource.Modify] does neither.
func (r Resource[T]) Update(ctx context.Context, object *T, options ...Option) (*T, error) {
	return r.write(ctx, "Update", http.MethodPut, object, options)
}

// Apply sends a server-side apply. It creates or updates the object, and the [FieldManager] becomes an owner of the
// fields that it sets. It sets every field that T encodes, including zero values.
func (r Resource[T]) Apply(ctx context.Context, object *T, options ...Option) (*T, error) {
	return r.write(ctx, "Apply", http.MethodPatch, object, options)
}

func (r Resource[T]) write(ctx context.Context, verb, method string, object *T, options []Option) (*T, error) {
	s, err := settle(verb, methodTraits[method], options)
	if err != nil {
		return nil, err
	}
	body, err := encode(object)
	if err != nil {
		return nil, err
	}
	if method == http.MethodPatch {
		if s.query.Get("fieldManager") == "" {
			return nil, errors.New("Apply needs the option FieldManager, to name the owner of the fields")
		}
		body.Get("metadata").Get("managedFields").Drop()
	}
	return decode[T](r.send(ctx, method, body, s))
}

func (h handle) send(ctx context.Context, method string, body document, s settings) ([]byte, error) {
	return h.exchange(ctx, &body, func(t target) (call, error) {
		body.completeType(t.kind)
		r := call{settings: s, method: method, contentType: mediaJSON, body: body.bytes()}
		if method == http.MethodPatch {
			r.contentType = string(types.ApplyYAMLPatchType)
		}
		var err error
		if method == http.MethodPost && h.subresource == nil {
			r.path, err = h.collectionPath(t, body.meta("namespace"), false)
		} else {
			r.path, err = h.objectPath(t, body.meta("namespace"), body.meta("name"))
		}
		return r, err
	})
}

// Patch changes an object with a JSON patch, a merge patch, a strategic merge patch or an apply patch.
func (r Resource[T]) Patch(
	ctx context.Context,
	name string,
	patchType types.PatchType,
	patch []byte,
	options ...Option,
) (*T, error) {
	traits := writes | manages
	if patchType == types.ApplyYAMLPatchType {
		traits |= applies
	}
	s, err := settle("this type of patch", traits, options)
	if err != nil {
		return nil, err
	}
	return decode[T](r.exchange(ctx, nil, func(t target) (call, error) {
		path, err := r.objectPath(t, "", name)
		return call{settings: s, method: http.MethodPatch, path: path, contentType: string(patchType), body: patch}, err
	}))
}

// Delete requests the deletion of an object. Finalizers may delay the deletion. To wait for it, use
// [Resource.WaitFor].
func (r Resource[T]) Delete(ctx context.Context, name string, options ...Option) error {
	if r.subresource != nil {
		return errors.New("a subresource cannot be deleted; delete the object through a handle without one")
	}
	return r.delete(ctx, "Delete", 0, options, func(t target) (string, error) { return r.objectPath(t, "", name) })
}

// DeleteCollection deletes the objects in the namespace: all of them, or those that match the selectors.
func (r Resource[T]) DeleteCollection(ctx context.Context, options ...Option) error {
	return r.delete(ctx, "DeleteCollection", selects, options, func(t target) (string, error) {
		if r.subresource != nil || !t.Namespaced && r.namespace != nil {
			return "", fmt.Errorf(
				"this would delete whole %s across the cluster: call it without Namespace or Subresource if that is meant",
				t.Name,
			)
		}
		return r.collectionPath(t, "", false)
	})
}

func (h handle) delete(
	ctx context.Context,
	verb string,
	traits trait,
	options []Option,
	pathOf func(target) (string, error),
) error {
	s, err := settle(verb, traits|writes|deletes, options)
	if err != nil {
		return err
	}
	response, err := h.exchange(ctx, nil, func(t target) (r call, err error) {
		r = call{settings: s, method: http.MethodDelete, contentType: mediaJSON}
		if s.deletion != nil {
			if r.body, err = json.Marshal(s.deletion); err != nil {
				return r, err
			}
		}
		r.path, err = pathOf(t)
		return r, err
	})
	return checkAcknowledged(response, err)
}

// checkAcknowledged returns an error if a successful response is not JSON, because a proxy may have sent it in place of
// the server.
func checkAcknowledged(response []byte, err error) error {
	if err == nil && len(response) > 0 && !json.Valid(response) {
		return errNotJSON
	}
	return err
}

// Evict deletes a pod if its disruption budgets allow that. It uses the version of Eviction that the cluster accepts.
// If a budget forbids the eviction, apierrors.IsTooManyRequests is true for the error.
func (r Resource[T]) Evict(ctx context.Context, name string, options ...Option) error {
	s, err := settle("Evict", writes|deletes, options)
	if err != nil {
		return err
	}
	if s.deletion != nil && s.query.Has("dryRun") {
		s.deletion.DryRun = slices.Clone(s.query["dryRun"])
	}
	body, err := encode(&struct {
		Metadata      metav1.ObjectMeta     `json:"metadata"`
		DeleteOptions *metav1.DeleteOptions `json:"deleteOptions,omitempty"`
	}{metav1.ObjectMeta{Name: name}, s.deletion})
	if err != nil {
		return err
	}
	return checkAcknowledged(r.Subresource("eviction").send(ctx, http.MethodPost, body, s))
}
