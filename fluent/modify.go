package fluent

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/internal/transport"
)

// Modify reads an object, lets change edit it, and updates it. On a conflict it
// starts again, for some ten seconds, so change may run more than once. If
// change returns an error, or changes nothing, nothing is written.
//
// The fields that T lacks are kept, so a partial struct, or the types of an older Kubernetes, lose nothing.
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
		answer, err := r.send(ctx, http.MethodPut, body, s)
		if !apierrors.IsConflict(err) || backoff.Steps == 0 {
			return decode[T](answer, err)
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
	var whole, before, after any
	view := func(out *any) error {
		data, err := json.Marshal(object)
		return errors.Join(err, decodeInto(data, out))
	}
	if err := errors.Join(decodeInto(stored, &whole), view(&before)); err != nil {
		return body, false, err
	}
	if err := change(object); err != nil {
		return body, false, err
	}
	if err := view(&after); err != nil || reflect.DeepEqual(before, after) {
		return body, false, err
	}
	body, err = encode(new(carryOver(whole, before, after)))
	return body, true, err
}

// carryOver makes in a whole value the change that turned before into after, two partial views of it.
func carryOver(whole, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return whole
	}
	switch after := after.(type) {
	case map[string]any:
		wholeFields, isMap := whole.(map[string]any)
		beforeFields, _ := before.(map[string]any)
		if isMap {
			return carryOverFields(wholeFields, beforeFields, after)
		}
	case []any:
		wholeItems, _ := whole.([]any)
		beforeItems, _ := before.([]any)
		if len(wholeItems) == len(beforeItems) {
			return carryOverItems(wholeItems, beforeItems, after)
		}
	}
	return after
}

func carryOverFields(whole, before, after map[string]any) map[string]any {
	for name := range before {
		if _, kept := after[name]; !kept {
			delete(whole, name)
		}
	}
	for name, value := range after {
		if old, had := before[name]; !had || !reflect.DeepEqual(old, value) {
			whole[name] = carryOver(whole[name], old, value)
		}
	}
	return whole
}

// carryOverItems pairs items by being equal, then by name, and then, if none came or went, by place.
func carryOverItems(whole, before, after []any) []any {
	nameOf := func(item any) any {
		fields, _ := item.(map[string]any)
		return fields["name"]
	}
	pairings := []func(b, a int) bool{
		func(b, a int) bool { return reflect.DeepEqual(before[b], after[a]) },
		func(b, a int) bool {
			return nameOf(after[a]) != nil && reflect.DeepEqual(nameOf(before[b]), nameOf(after[a]))
		},
		func(b, a int) bool { return b == a && len(before) == len(after) && nameOf(after[a]) == nil },
	}
	result, used, paired := slices.Clone(after), make([]bool, len(before)), make([]bool, len(after))
	for _, pairs := range pairings {
		for a := range after {
			for b := 0; b < len(before) && !paired[a]; b++ {
				if !used[b] && pairs(b, a) {
					result[a], used[b], paired[a] = carryOver(whole[b], before[b], after[a]), true, true
				}
			}
		}
	}
	return result
}
