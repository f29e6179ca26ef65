package support

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// decodeFields reads an object into a struct, and into others all that the struct's fields cannot give back:
// undeclared fields, nulls, and values that would be encoded another way.
//
// Only a field with a "keep" tag can have such a value. With keep:"value" it may not even fit, and the field stays unset.
func decodeFields(data []byte, object any, others *map[string]json.RawMessage) error {
	var members map[string]json.RawMessage
	if err := kjson.Unmarshal(data, &members); err != nil {
		return err
	}
	for _, f := range fieldsOf(reflect.ValueOf(object).Elem()) {
		raw, present := members[f.name]
		if !present {
			continue
		}
		if err := f.decode(raw, f.value); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if !f.value.IsZero() && (f.keep == "" || encodesAs(f.value, raw)) {
			delete(members, f.name)
		}
	}
	if *others = nil; len(members) > 0 {
		*others = members
	}
	return nil
}

// encodeFields undoes decodeFields. What others holds for a declared field counts only until that field is changed.
func encodeFields(object any, others map[string]json.RawMessage) ([]byte, error) {
	members := make(map[string]any, len(others))
	for name, raw := range others {
		members[name] = raw
	}
	for _, f := range fieldsOf(reflect.ValueOf(object).Elem()) {
		switch raw, kept := others[f.name]; {
		case kept && f.isUnchanged(raw):
		case f.value.IsZero():
			delete(members, f.name)
		default:
			members[f.name] = f.value.Addr().Interface()
		}
	}
	return json.Marshal(members)
}

// structField is a declared field of one value.
type structField struct {
	name, keep string
	value      reflect.Value
}

func fieldsOf(object reflect.Value) []structField {
	fields := make([]structField, 0, object.NumField())
	for i := range object.NumField() {
		tag := object.Type().Field(i).Tag
		switch name, _, _ := strings.Cut(tag.Get("json"), ","); name {
		case "-":
		case "":
			fields = append(fields, fieldsOf(object.Field(i))...)
		default:
			fields = append(fields, structField{name, tag.Get("keep"), object.Field(i)})
		}
	}
	return fields
}

func (f structField) decode(raw json.RawMessage, into reflect.Value) error {
	into.SetZero()
	err := kjson.Unmarshal(raw, into.Addr().Interface())
	if err != nil && f.keep == "value" {
		into.SetZero()
		return nil
	}
	return err
}

func (f structField) isUnchanged(raw json.RawMessage) bool {
	decoded := reflect.New(f.value.Type()).Elem()
	if f.decode(raw, decoded) != nil {
		return false
	}
	was, err := json.Marshal(decoded.Addr().Interface())
	return err == nil && encodesAs(f.value, was)
}

func encodesAs(value reflect.Value, raw json.RawMessage) bool {
	encoded, err := json.Marshal(value.Addr().Interface())
	if err != nil || bytes.Equal(encoded, raw) {
		return err == nil
	}
	var a, b any // the keys may only be in another order
	return kjson.Unmarshal(encoded, &a) == nil && kjson.Unmarshal(raw, &b) == nil && reflect.DeepEqual(a, b)
}

// copyValue copies what holds no pointer.
func copyValue[T any](in *T) *T {
	if in == nil {
		return nil
	}
	out := *in
	return &out
}

func copyPointer[T any](in *T, copyInto func(in, out *T)) *T {
	if in == nil {
		return nil
	}
	out := new(T)
	copyInto(in, out)
	return out
}

func copySlice[T any](in []T, copyInto func(in, out *T)) []T {
	out := slices.Clone(in)
	for i := range in {
		copyInto(&in[i], &out[i])
	}
	return out
}

func copyMap[T any](in map[string]T, copyInto func(in, out *T)) map[string]T {
	out := maps.Clone(in)
	for key, value := range in {
		var copied T
		copyInto(&value, &copied)
		out[key] = copied
	}
	return out
}

func copyJSON(in, out *json.RawMessage) {
	*out = slices.Clone(*in)
}
