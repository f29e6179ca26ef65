package fluent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

var errNotJSON = errors.New("the response is not JSON; something other than the API server may have sent it")

// decodeInto reads JSON as client-go does: case-sensitively, with integers kept whole.
func decodeInto(data []byte, out any) error {
	if u, ok := out.(*unstructured.Unstructured); ok {
		u.Object = nil
		out = &u.Object // its own decoder would refuse an object without a kind
	}
	err := kjson.Unmarshal(data, out)
	switch {
	case err == nil:
		return nil
	case !json.Valid(data):
		return errNotJSON
	}
	return fmt.Errorf("the response does not fit %T: %w", out, err)
}

func decode[T any](data []byte, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	object := new(T)
	if err := decodeInto(data, object); err != nil {
		return nil, err
	}
	return object, nil
}

func decodeItem[T any](item *document) (*T, error) {
	object, err := decode[T](item.bytes(), nil)
	if err != nil {
		return nil, &DecodeError{Namespace: item.meta("namespace"), Name: item.meta("name"), Err: err}
	}
	return object, nil
}

// document is an object's JSON, opened as far as its metadata.
type document struct {
	jsontree.Node
}

func openDocument(data []byte) (document, error) {
	var parser jsontree.Parser
	d := document{parser.Shallow(data)}
	if !d.Is(jsontree.Object) {
		return d, errNotJSON
	}
	if metadata := d.Get("metadata"); metadata.Is(jsontree.Object) {
		metadata.Replace(parser.Shallow(metadata.Raw))
	}
	return d, nil
}

func encode[T any](object *T) (document, error) {
	if object == nil {
		return document{}, errors.New("the object is nil")
	}
	data, err := json.Marshal(object)
	if err != nil {
		return document{}, fmt.Errorf("encoding the object: %w", err)
	}
	d, err := openDocument(data)
	if err != nil {
		return d, fmt.Errorf("%T does not encode as a JSON object", object)
	}
	return d, nil
}

func (d *document) meta(field string) string {
	return d.Get("metadata").Get(field).Text()
}

// typeAs sets the apiVersion and the kind of an object from the server. The items of built-in lists have neither, and a
// response with only metadata has those of PartialObjectMetadata.
func (d *document) typeAs(kind schema.GroupVersionKind) {
	if d.Get("kind").Text() == metadataKind && kind.Kind != "" {
		d.Get("apiVersion").Drop()
		d.Get("kind").Drop()
	}
	d.completeType(kind)
}

// completeType fills in an apiVersion and a kind that are missing, and never changes one.
func (d *document) completeType(kind schema.GroupVersionKind) {
	if d.Get("apiVersion").Text() == "" && kind.Version != "" {
		d.Set("apiVersion", jsontree.NewString(kind.GroupVersion().String()))
	}
	if d.Get("kind").Text() == "" && kind.Kind != "" {
		d.Set("kind", jsontree.NewString(kind.Kind))
	}
}

func (d *document) bytes() []byte {
	return d.Append(make([]byte, 0, len(d.Raw)+64))
}

// encodeBody takes bytes as they are, and anything else as JSON.
func encodeBody(body any) ([]byte, error) {
	switch body := body.(type) {
	case nil:
		return nil, nil
	case []byte:
		return bytes.Clone(body), nil
	case unstructured.Unstructured: // its MarshalJSON is on the pointer
		return json.Marshal(body.Object)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("encoding the body: %w", err)
	}
	return data, nil
}

// yamlTrouble matches what JSON allows in a string, and YAML refuses or reads as
// a line break: some characters, and an escaped surrogate pair. It also matches an escaped backslash, to step over it.
var yamlTrouble = regexp.MustCompile(
	`\\\\|(?i:\\ud[89ab]..\\ud[c-f]..)|[\x{7f}-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`,
)

// escapeForYAML spells JSON so that it means the same as YAML, which is how a server reads an apply patch.
func escapeForYAML(body []byte) []byte {
	isASCII := !slices.ContainsFunc(body, func(b byte) bool { return b >= 0x7f })
	if isASCII && !bytes.Contains(body, []byte(`\ud`)) && !bytes.Contains(body, []byte(`\uD`)) || !json.Valid(body) {
		return body
	}
	return yamlTrouble.ReplaceAllFunc(body, func(match []byte) []byte {
		if match[0] != '\\' {
			return fmt.Appendf(nil, `\u%04x`, bytes.Runes(match)[0])
		}
		var character string
		if match[1] == '\\' || json.Unmarshal(slices.Concat([]byte(`"`), match, []byte(`"`)), &character) != nil {
			return match
		}
		return []byte(character)
	})
}
