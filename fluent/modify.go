package fluent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/fluent/internal/view"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Modify reads an object, lets change edit it, and updates it. On a conflict it
// starts again, for some ten seconds, so change may run more than once. If
// change returns an error, or changes nothing, nothing is written.
//
// The fields that T lacks are kept, so a partial struct, or the types of an
// older Kubernetes, lose nothing. They go only with what holds them: a list's
// item, a map's entry, or a pointer that is set to nil.
//
// A list's items are recognised by their name, or by the key that Kubernetes
// uses for that list, or by being unchanged. If that leaves it uncertain which
// item a field that T lacks belongs to, Modify writes nothing, and returns an
// error that names the field. Renaming an item looks just like replacing it.
func (r Resource[T]) Modify(ctx context.Context, name string, change func(*T) error, options ...Option) (*T, error) {
	s, err := settle("Modify", writes|manages, options)
	if err != nil {
		return nil, err
	}
	backoff := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.3, Jitter: 1, Steps: 24}
	for {
		stored, err := r.get(ctx, name, settings{query: url.Values{}, header: s.header, onWarning: s.onWarning})
		if err != nil {
			return nil, err
		}
		body, changed, err := edit(stored, change)
		if err != nil || !changed {
			return decode[T](stored, err)
		}
		response, err := r.send(ctx, http.MethodPut, body, s)
		if !apierrors.IsConflict(err) || backoff.Steps == 0 {
			return decode[T](response, err)
		}
		if err := transport.Sleep(ctx, backoff.Step()); err != nil {
			return nil, err
		}
	}
}

func edit[T any](stored []byte, change func(*T) error) (body document, changed bool, _ error) {
	object, err := decode[T](stored, nil)
	if err != nil {
		return body, false, err
	}
	var whole, before, after map[string]any
	capture := func(out *map[string]any) error {
		data, err := json.Marshal(object)
		if err != nil {
			return fmt.Errorf("encoding the object: %w", err)
		}
		return decodeInto(data, out)
	}
	if err := errors.Join(decodeInto(stored, &whole), capture(&before)); err != nil {
		return body, false, err
	}
	if err := change(object); err != nil {
		return body, false, err
	}
	if err := capture(&after); err != nil || reflect.DeepEqual(before, after) {
		return body, false, err
	}
	read := (&unstructured.Unstructured{Object: whole}).GetResourceVersion()
	edited, err := view.CarryOver[T](whole, before, after)
	if err != nil {
		return body, false, err
	}
	(&unstructured.Unstructured{Object: edited}).SetResourceVersion(
		read,
	) // without it the update would overwrite any other
	body, err = encode(&edited)
	return body, true, err
}
