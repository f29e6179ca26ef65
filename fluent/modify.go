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

// Modify reads an object, calls change to edit it, and updates it. After a conflict it starts again, for about ten
// seconds, so change may run more than once. If change returns an error, or changes nothing, nothing is written.
//
// Modify keeps the fields that T lacks, so you can use a partial struct or the types of an older Kubernetes. Such a
// field is removed only if you remove what contains it: an item of a list, an entry of a map, or a pointer that you
// set to nil.
//
// The items of a list are matched by their name, by the key that Kubernetes uses for that list, or by unchanged
// content. If an item has a field that T lacks and its match is uncertain, Modify writes nothing, and returns an error
// that names the field. That happens if you rename the item, because a rename looks the same as a replacement.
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
	// Without the version that was read, the update would overwrite any other update.
	(&unstructured.Unstructured{Object: edited}).SetResourceVersion(read)
	body, err = encode(&edited)
	return body, true, err
}
