package feed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

// Misfit stands for an object that does not fit its Go type.
type Misfit struct {
	metav1.PartialObjectMetadata
	Err error
}

// decoder decodes each object of a list or a watch once, and alone.
// client-go reads an event five times, and fails a whole list for one object.
type decoder struct {
	kind   schema.GroupVersionKind
	goType reflect.Type
}

func newDecoder(kind schema.GroupVersionKind, example runtime.Object) *decoder {
	return &decoder{kind: kind, goType: reflect.TypeOf(example).Elem()}
}

func (d *decoder) newObject() runtime.Object {
	object, _ := reflect.New(d.goType).Interface().(runtime.Object) // as the example was
	return object
}

// object returns a [*Misfit] for an object that does not fit. It fails only if the text is no Kubernetes object.
func (d *decoder) object(text []byte) (runtime.Object, error) {
	object := d.newObject()
	if err := unmarshal(text, object); err != nil {
		misfit := &Misfit{Err: fmt.Errorf("the response does not fit %T: %w", object, err)}
		return misfit, kjson.Unmarshal(text, &misfit.PartialObjectMetadata)
	}
	if object.GetObjectKind().GroupVersionKind().Kind == "" { // as in the lists of an aggregated API
		object.GetObjectKind().SetGroupVersionKind(d.kind)
	}
	return object, nil
}

func newReader(body io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// eachMember calls read for each member of the next JSON object. Read must consume the member's value.
func eachMember(reader *jsontext.Decoder, read func(name string) error) error {
	token, err := reader.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '{' {
		return errors.New("the response is not a JSON object")
	}
	for {
		token, err := reader.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		if err := read(token.String()); err != nil {
			return err
		}
	}
}

func (d *decoder) list(body io.Reader) (runtime.Object, error) {
	list, reader := &metav1.List{}, newReader(body)
	isList := false
	err := eachMember(reader, func(name string) error {
		if name == "items" && reader.PeekKind() == '[' {
			isList = true
			return d.items(reader, list)
		}
		value, err := reader.ReadValue()
		switch {
		case err != nil:
			return err
		case name == "metadata":
			return json.Unmarshal(value, &list.ListMeta)
		case name == "items" && value.Kind() == 'n', name == "kind" && string(value) == `"`+d.kind.Kind+`List"`:
			isList = true
		}
		return nil
	})
	if err == nil && !isList { // an empty list would tell the controllers that every object is gone
		err = errors.New("it has no items")
	}
	if err != nil {
		return nil, fmt.Errorf("the response is not a list of %s: %w", d.kind.Kind, err)
	}
	return list, nil
}

func (d *decoder) items(reader *jsontext.Decoder, list *metav1.List) error {
	if _, err := reader.ReadToken(); err != nil {
		return err
	}
	for reader.PeekKind() != ']' {
		text, err := reader.ReadValue()
		if err != nil {
			return err
		}
		object, err := d.object(text)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	_, err := reader.ReadToken()
	return err
}

// eventDecoder is a [watch.Decoder].
type eventDecoder struct {
	*decoder
	body   io.Closer
	reader *jsontext.Decoder
	text   []byte
}

func (d *decoder) events(body io.ReadCloser) watch.Decoder {
	return &eventDecoder{decoder: d, body: body, reader: newReader(body)}
}

func (d *eventDecoder) Decode() (eventType watch.EventType, _ runtime.Object, _ error) {
	d.text = d.text[:0]
	err := eachMember(d.reader, func(name string) error {
		value, err := d.reader.ReadValue()
		switch {
		case err != nil:
			return err
		case name == "type":
			return json.Unmarshal(value, &eventType)
		case name == "object":
			d.text = append(d.text, value...)
		}
		return nil
	})
	if err != nil {
		return "", nil, err
	}
	switch eventType {
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
		object, err := d.object(d.text)
		return eventType, object, err
	case watch.Error:
		status := &metav1.Status{}
		return eventType, status, json.Unmarshal(d.text, status)
	}
	return "", nil, fmt.Errorf("the watch sent an event of the unknown type %q", eventType)
}

func (d *eventDecoder) Close() {
	_ = d.body.Close()
}
