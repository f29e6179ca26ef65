// Package view carries an edit of a partial view over to the whole object.
//
// There are three values, each decoded JSON. Whole is the stored object. Before
// is what a Go type shows of it, and after is that view once edited. The fields
// of whole that before lacks are hidden, and must stay where they are.
package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/internal/text"
)

// CarryOver makes in whole the change that turned before into after, two views of it as a T. It may change whole.
func CarryOver[T any](whole, before, after map[string]any) (map[string]any, error) {
	e := editor{goType: reflect.TypeFor[T]()}
	return e.fields(nil, whole, before, after)
}

type editor struct {
	goType reflect.Type
}

// path is a place in an object. Each step is a field's name, or item for any item of a list.
type path []string

const item = "\x00"

func (p path) to(step string) path {
	return append(slices.Clip(p), step)
}

func (p path) String() string {
	return strings.ReplaceAll(strings.Join(p, "."), "."+item, "[]")
}

// around returns an object that has only a value, at this path.
func (p path) around(value any) any {
	for _, step := range slices.Backward(p) {
		if step == item {
			value = []any{value}
		} else {
			value = map[string]any{step: value}
		}
	}
	return value
}

func (e editor) value(at path, whole, before, after any) (any, error) {
	switch after := after.(type) {
	case map[string]any:
		if whole, ok := whole.(map[string]any); ok {
			before, _ := before.(map[string]any)
			return e.fields(at, whole, before, after)
		}
	case []any:
		whole, _ := whole.([]any)
		before, _ := before.([]any)
		return e.items(at, whole, before, after)
	}
	return after, nil
}

func (e editor) fields(at path, whole, before, after map[string]any) (_ map[string]any, err error) {
	for name, was := range before {
		if _, kept := after[name]; !kept {
			e.clear(at, name, whole, was)
		}
	}
	for name, value := range after {
		if was, had := before[name]; !had || !reflect.DeepEqual(was, value) {
			if whole[name], err = e.value(at.to(name), whole[name], was, value); err != nil {
				return nil, err
			}
		}
	}
	return whole, nil
}

// clear removes a field that has left the view. A struct that is no pointer
// leaves it when its last field is cleared, and then only the visible fields go.
func (e editor) clear(at path, name string, whole map[string]any, was any) {
	inner, isObject := whole[name].(map[string]any)
	visible, _ := was.(map[string]any)
	if !isObject || !e.isZero(at, name, map[string]any{}) {
		delete(whole, name)
		return
	}
	for field, value := range visible {
		if !e.isZero(at.to(name), field, value) { // or else it was zero before, too
			e.clear(at.to(name), field, inner, value)
		}
	}
	if len(inner) == 0 {
		delete(whole, name)
	}
}

// isZero reports whether the Go type cannot tell a field with this value from none.
func (e editor) isZero(at path, name string, value any) bool {
	decode := func(fields map[string]any) (any, error) {
		into := reflect.New(e.goType).Interface()
		data, err := json.Marshal(at.around(fields))
		return into, errors.Join(err, kjson.Unmarshal(data, into))
	}
	with, withErr := decode(map[string]any{name: value})
	without, withoutErr := decode(map[string]any{})
	return withErr == nil && withoutErr == nil && reflect.DeepEqual(with, without)
}

func (e editor) items(at path, whole, before, after []any) (_ []any, err error) {
	hidden, hides := sets.New[string](), make([]bool, len(before))
	for i := range min(len(whole), len(before)) {
		found := hiddenIn(nil, whole[i], before[i])
		hides[i] = len(found) > 0
		hidden.Insert(found...)
	}
	if len(whole) > len(before) || len(whole) < len(before) && len(hidden) > 0 {
		return nil, fmt.Errorf("nothing was written: %s has %s, of which %s shows %d", at,
			text.Count(len(whole), "item"), e.goType, len(before))
	}
	origins, certain := pair(at[len(at)-1], before, after, hides)
	if !certain {
		return nil, fmt.Errorf(
			"nothing was written: the items of %s have fields that %s does not encode (%s), and it is uncertain "+
				"which item each belongs to after this change; add them to the struct, or remove items in one Modify and add items in another",
			text.Line(at.String()), e.goType, text.Line(text.List(sets.List(hidden), 10)),
		)
	}
	result := slices.Clone(after)
	for a, b := range origins {
		switch {
		case b == none || len(whole) != len(before):
		case reflect.DeepEqual(before[b], after[a]):
			result[a] = whole[b]
		default:
			if result[a], err = e.value(at.to(item), whole[b], before[b], after[a]); err != nil {
				return nil, err
			}
		}
	}
	return result, nil
}

// hiddenIn returns the places in whole that the view lacks.
func hiddenIn(at path, whole, view any) (places []string) {
	switch whole := whole.(type) {
	case map[string]any:
		view, _ := view.(map[string]any)
		for name, value := range whole {
			if shown, ok := view[name]; ok {
				places = append(places, hiddenIn(at.to(name), value, shown)...)
			} else if value != nil {
				places = append(places, at.to(name).String())
			}
		}
	case []any:
		view, _ := view.([]any)
		if len(view) < len(whole) {
			return []string{at.to(item).String()}
		}
		for i := range whole {
			places = append(places, hiddenIn(at.to(item), whole[i], view[i])...)
		}
	}
	return places
}
