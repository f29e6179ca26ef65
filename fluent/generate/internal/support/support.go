package support

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// decodeFields reads an object into a struct, and into others all that the struct's fields cannot give back:
// undeclared fields, nulls, and the text of each field that would be encoded in another way.
//
// That is a field with a "keep" tag, or a field with an integer in it that a server stored with a fraction.
// With keep:"value", apimachinery's type may not even read the value.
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
		read, err := f.decode(raw, f.value)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if read == decodedWhole && !f.value.IsZero() && (f.keep == "" || encodesAs(f.value, raw)) {
			delete(members, f.name)
		}
	}
	if *others = nil; len(members) > 0 {
		*others = members
	}
	return nil
}

// encodeFields undoes decodeFields. What others holds for a declared field is sent for each part that is unchanged.
func encodeFields(object any, others map[string]json.RawMessage) ([]byte, error) {
	members := make(map[string]any, len(others))
	for name, raw := range others {
		members[name] = raw
	}
	for _, f := range fieldsOf(reflect.ValueOf(object).Elem()) {
		switch raw, kept := others[f.name]; {
		case !f.value.IsZero():
			members[f.name] = f.spell(f.value, raw)
		case kept && !f.isUnchanged(f.value, raw):
			delete(members, f.name)
		}
	}
	return json.Marshal(members)
}

// decodePlain is a faster decodeFields for a kind that needs others only for an integer that does not fit.
// The type of object must have no UnmarshalJSON method.
func decodePlain(data []byte, object any, others *map[string]json.RawMessage) error {
	*others = nil
	if err := kjson.Unmarshal(data, object); !isUnfitNumber(err) {
		return err
	}
	return decodeFields(data, object, others)
}

// encodePlain undoes decodePlain.
func encodePlain(object any, others map[string]json.RawMessage) ([]byte, error) {
	if len(others) == 0 {
		return json.Marshal(object)
	}
	return encodeFields(object, others)
}

func isUnfitNumber(err error) bool {
	var mismatch *json.UnmarshalTypeError
	return errors.As(err, &mismatch) && strings.HasPrefix(mismatch.Value, "number ")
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

// decodedShare says how much of a JSON value a Go value holds.
type decodedShare int

const (
	decodedNothing decodedShare = iota
	decodedPart
	decodedWhole
)

// isJSONLeaf reports whether a value has no parts that could be read or written one by one.
func isJSONLeaf(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Map:
		return false
	case reflect.Slice:
		return t.Elem().Kind() == reflect.Uint8
	case reflect.Struct:
		return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	default:
		return true
	}
}

func isMetaTime(t reflect.Type) bool {
	return t == reflect.TypeFor[metav1.Time]() || t == reflect.TypeFor[metav1.MicroTime]()
}

func embeddedTime(value reflect.Value) time.Time {
	t, _ := value.Field(0).Interface().(time.Time) // both of apimachinery's times embed one
	return t
}

// decode reads the field, or a part of it. It leaves out each item, entry or field that its type cannot hold.
func (f structField) decode(raw json.RawMessage, into reflect.Value) (decodedShare, error) {
	into.SetZero()
	err := kjson.Unmarshal(raw, into.Addr().Interface())
	if err == nil {
		return decodedWhole, nil
	}
	into.SetZero()
	switch {
	case f.keep != "value" && !isUnfitNumber(err):
		return decodedNothing, err
	case isMetaTime(into.Type()) && kjson.Unmarshal(bytes.ToUpper(raw), into.Addr().Interface()) == nil:
		return decodedPart, nil // a server accepts "t" and "z" in lower case
	case isJSONLeaf(into.Type()):
		into.SetZero()
		return decodedNothing, nil
	case into.Kind() == reflect.Pointer:
		target := reflect.New(into.Type().Elem())
		read, err := f.decode(raw, target.Elem())
		if read != decodedNothing {
			into.Set(target)
		}
		return read, err
	case into.Kind() == reflect.Slice:
		return f.decodeItems(raw, into)
	}
	return f.decodeMembers(raw, into)
}

func (f structField) decodeItems(raw json.RawMessage, into reflect.Value) (decodedShare, error) {
	items, isList := splitJSON[[]json.RawMessage](raw)
	if !isList {
		return decodedNothing, nil
	}
	into.Set(reflect.MakeSlice(into.Type(), 0, len(items)))
	for _, text := range items {
		item := reflect.New(into.Type().Elem()).Elem()
		read, err := f.decode(text, item)
		if err != nil {
			return decodedNothing, err
		}
		if read != decodedNothing {
			into.Set(reflect.Append(into, item))
		}
	}
	return decodedPart, nil
}

// decodeMembers takes a struct or a map.
func (f structField) decodeMembers(raw json.RawMessage, into reflect.Value) (decodedShare, error) {
	members, isObject := splitJSON[map[string]json.RawMessage](raw)
	if !isObject {
		return decodedNothing, nil
	}
	if into.Kind() == reflect.Struct {
		for _, inner := range fieldsOf(into) {
			if text, present := members[inner.name]; present {
				if _, err := f.decode(text, inner.value); err != nil {
					return decodedNothing, err
				}
			}
		}
		return decodedPart, nil
	}
	into.Set(reflect.MakeMap(into.Type()))
	for key, text := range members {
		value := reflect.New(into.Type().Elem()).Elem()
		read, err := f.decode(text, value)
		if err != nil {
			return decodedNothing, err
		}
		if read != decodedNothing {
			into.SetMapIndex(reflect.ValueOf(key), value)
		}
	}
	return decodedPart, nil
}

// splitJSON takes an array or an object apart. It reports false if the text is something else.
func splitJSON[T any](raw json.RawMessage) (parts T, ok bool) {
	err := kjson.Unmarshal(raw, &parts)
	return parts, err == nil
}

// fingerprintOf returns the fingerprint of some stored text as a type reads it, or false if it reads nothing.
func (f structField) fingerprintOf(raw json.RawMessage, t reflect.Type) (string, bool) {
	decoded := reflect.New(t).Elem()
	read, _ := f.decode(raw, decoded) // after an error it has read nothing
	return valueFingerprint(decoded), read != decodedNothing
}

func (f structField) isUnchanged(value reflect.Value, raw json.RawMessage) bool {
	stored, _ := f.fingerprintOf(raw, value.Type())
	return stored == valueFingerprint(value)
}

// valueFingerprint is equal for two values that a program cannot tell apart. The JSON of a time would omit its fraction.
func valueFingerprint(value reflect.Value) string {
	switch {
	case value.Kind() == reflect.Pointer && !value.IsNil():
		return "*" + valueFingerprint(value.Elem())
	case isMetaTime(value.Type()):
		return embeddedTime(value).UTC().Format(time.RFC3339Nano)
	case value.Kind() == reflect.Slice && !isJSONLeaf(value.Type()) && value.Len() > 0:
		items := make([]string, value.Len())
		for i := range items {
			items[i] = valueFingerprint(value.Index(i))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	encoded, err := json.Marshal(value.Interface())
	if err != nil {
		return err.Error()
	}
	return string(encoded)
}

// spell returns what to encode for the field, or for a part of it, given the text that it was read from, or nil.
// A part that the program has not changed is written as it came. So is a part that the program could not see.
func (f structField) spell(value reflect.Value, raw json.RawMessage) any {
	if raw != nil && f.isUnchanged(value, raw) {
		return raw
	}
	return f.spellChanged(value, raw)
}

func (f structField) spellChanged(value reflect.Value, raw json.RawMessage) any {
	switch t := value.Type(); {
	case t == reflect.TypeFor[metav1.Time]() && embeddedTime(value).IsZero(): // apimachinery would write null
		return time.Time{}.Format(time.RFC3339)
	case t == reflect.TypeFor[metav1.MicroTime]() && embeddedTime(value).IsZero():
		return time.Time{}.Format(metav1.RFC3339Micro)
	case isJSONLeaf(t),
		raw == nil && (f.keep == "" || t.Kind() == reflect.Struct),
		t.Kind() != reflect.Struct && value.IsNil():
		return value.Interface()
	case t.Kind() == reflect.Pointer:
		return f.spellChanged(value.Elem(), raw)
	case t.Kind() == reflect.Slice:
		return f.spellItems(value, raw)
	case t.Kind() == reflect.Map:
		return f.spellEntries(value, raw)
	}
	return f.spellStruct(value, raw)
}

// spellItems finds each item among the stored ones by its value. If no item has moved, a changed item is compared
// with the stored item at its place.
func (f structField) spellItems(list reflect.Value, raw json.RawMessage) any {
	all, _ := splitJSON[[]json.RawMessage](raw)
	var stored []json.RawMessage
	places, unseen := map[string][]int{}, map[int][]any{} // unseen items, by the number of seen items before them
	for _, text := range all {
		if key, isSeen := f.fingerprintOf(text, list.Type().Elem()); isSeen {
			places[key], stored = append(places[key], len(stored)), append(stored, text)
		} else {
			unseen[len(stored)] = append(unseen[len(stored)], text)
		}
	}
	sources, hasMoved := make([]json.RawMessage, list.Len()), list.Len() < len(stored)
	for i := range sources {
		key := valueFingerprint(list.Index(i))
		if found := places[key]; len(found) > 0 {
			sources[i], places[key], hasMoved = stored[found[0]], found[1:], hasMoved || found[0] != i
		}
	}
	items := []any{}
	for i := range max(len(sources), len(stored)+1) {
		items = append(items, unseen[i]...)
		if i >= len(sources) {
			continue
		}
		if sources[i] == nil && !hasMoved && i < len(stored) {
			sources[i] = stored[i]
		}
		items = append(items, f.spell(list.Index(i), sources[i]))
	}
	return items
}

func (f structField) spellEntries(entries reflect.Value, raw json.RawMessage) any {
	stored, _ := splitJSON[map[string]json.RawMessage](raw)
	members := map[string]any{}
	for key, text := range stored {
		if _, isSeen := f.fingerprintOf(text, entries.Type().Elem()); !isSeen {
			members[key] = text
		}
	}
	for entry := entries.MapRange(); entry.Next(); {
		members[entry.Key().String()] = f.spell(entry.Value(), stored[entry.Key().String()])
	}
	return members
}

func (f structField) spellStruct(object reflect.Value, raw json.RawMessage) any {
	encoded, err := json.Marshal(object.Interface())
	if err != nil {
		return object.Interface() // so that the caller meets the same error
	}
	fresh, _ := splitJSON[map[string]json.RawMessage](encoded)
	stored, _ := splitJSON[map[string]json.RawMessage](raw)
	members := map[string]any{}
	for name, text := range fresh {
		members[name] = text
	}
	for _, inner := range fieldsOf(object) {
		text := stored[inner.name]
		if text != nil && (!inner.value.IsZero() || f.isUnchanged(inner.value, text)) {
			members[inner.name] = f.spell(inner.value, text)
		}
	}
	return members
}

func encodesAs(value reflect.Value, raw json.RawMessage) bool {
	encoded, err := json.Marshal(value.Addr().Interface())
	if err != nil || bytes.Equal(encoded, raw) {
		return err == nil
	}
	var a, b any // the keys may only be in another order
	return kjson.Unmarshal(encoded, &a) == nil && kjson.Unmarshal(raw, &b) == nil && reflect.DeepEqual(a, b)
}

// encodeForApply writes an object with its type, and without the managedFields that a server refuses in an apply.
func encodeForApply(object any, apiVersion, kind string) ([]byte, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	var members map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&members); err != nil {
		return nil, err
	}
	members["apiVersion"], members["kind"] = apiVersion, kind
	if metadata, ok := members["metadata"].(map[string]any); ok {
		delete(metadata, "managedFields")
	}
	return json.Marshal(members)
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
