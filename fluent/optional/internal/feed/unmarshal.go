package feed

import (
	"encoding/json"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// likeKubernetes makes the faster decoder give the same values as Kubernetes' own. That one is encoding/json,
// except that names are case-sensitive and a whole number in an interface is an int64.
var likeKubernetes = jsonv2.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv2.MatchCaseInsensitiveNames(false),
	jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(leftToKubernetes[any](), leftToKubernetes[json.Number]())),
)

func leftToKubernetes[T any]() *jsonv2.Unmarshalers {
	return jsonv2.UnmarshalFromFunc(func(reader *jsontext.Decoder, target *T) error {
		text, err := reader.ReadValue()
		if err != nil {
			return err
		}
		return kjson.Unmarshal(text, target)
	})
}

// unmarshal fills an empty object as client-go would.
func unmarshal(text []byte, object runtime.Object) error {
	if u, ok := object.(*unstructured.Unstructured); ok {
		return kjson.Unmarshal(text, &u.Object) // its own decoder would read the text twice
	}
	if jsonv2.Unmarshal(text, object, likeKubernetes) == nil {
		return nil
	}
	// Only Kubernetes' decoder may say that an object does not fit.
	reflect.ValueOf(object).Elem().SetZero()
	return kjson.Unmarshal(text, object)
}
