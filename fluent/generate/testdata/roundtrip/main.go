// Roundtrip reads objects, one to a line, and prints each as it comes back through each way of decoding and encoding it.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"example.com/m/kube"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	scheme := runtime.NewScheme()
	must(0, kube.AddToScheme(scheme))
	decoder, converter := serializer.NewCodecFactory(scheme).UniversalDeserializer(), runtime.DefaultUnstructuredConverter
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, 1<<30); lines.Scan(); {
		object := must(runtime.Decode(decoder, lines.Bytes()))
		_ = object.(metav1.Object)

		copied := object.DeepCopyObject()
		if !equality.Semantic.DeepEqual(object, copied) || !reflect.DeepEqual(object, copied) || shares(reflect.ValueOf(object), reflect.ValueOf(copied)) {
			log.Fatalf("the copy of %T is not equal and apart", object)
		}
		converted := must(scheme.New(object.GetObjectKind().GroupVersionKind()))
		must(0, converter.FromUnstructured(must(converter.ToUnstructured(object)), converted))

		fmt.Printf("%s\n%s\n", must(json.Marshal(copied)), must(json.Marshal(converted)))
	}
}

// shares reports whether two equal values have memory in common that a caller can reach.
func shares(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer:
		return !a.IsNil() && a.Elem().Type().Size() > 0 && (a.Pointer() == b.Pointer() || shares(a.Elem(), b.Elem()))
	case reflect.Struct:
		for i := range a.NumField() {
			if a.Type().Field(i).IsExported() && shares(a.Field(i), b.Field(i)) {
				return true
			}
		}
	case reflect.Slice:
		for i := range a.Len() {
			if a.Type().Elem().Size() > 0 && a.Pointer() == b.Pointer() || shares(a.Index(i), b.Index(i)) {
				return true
			}
		}
	case reflect.Map:
		for key, value := range a.Seq2() {
			if a.Pointer() == b.Pointer() || shares(value, b.MapIndex(key)) {
				return true
			}
		}
	}
	return false
}
