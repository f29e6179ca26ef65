package manifest

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// FromObjects returns a document for each Go object, and does not change the objects. A typed object
// usually has no apiVersion and kind, and then its document gets them from the scheme.
//
// A field counts as set if the type encodes it, so a zero value without omitempty counts as set too.
func FromObjects(scheme *runtime.Scheme, objects ...runtime.Object) ([]Document, error) {
	documents := make([]Document, len(objects))
	for i, object := range objects {
		var err error
		if documents[i].Object, err = toUnstructured(scheme, object); err != nil {
			return nil, fmt.Errorf("object %d, a %T: %w", i, object, err)
		}
	}
	return documents, nil
}

func toUnstructured(scheme *runtime.Scheme, object runtime.Object) (*unstructured.Unstructured, error) {
	if value := reflect.ValueOf(object); object == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, errors.New("it is nil")
	}
	data, err := json.Marshal(object)
	converted := &unstructured.Unstructured{}
	if err == nil {
		err = json.Unmarshal(data, &converted.Object)
	}
	if err != nil || converted.GetAPIVersion() != "" && converted.GetKind() != "" {
		return converted, err
	}
	if scheme == nil {
		return nil, errors.New("it has no apiVersion or kind, and there is no scheme to look them up in")
	}
	kinds, _, err := scheme.ObjectKinds(object)
	if err != nil {
		return nil, err
	}
	if len(kinds) > 1 {
		return nil, fmt.Errorf("the scheme has its type as %v; set its apiVersion and kind", kinds)
	}
	converted.SetGroupVersionKind(kinds[0])
	return converted, nil
}
