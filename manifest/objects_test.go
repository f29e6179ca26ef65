package manifest_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/manifest"
)

func ExampleFromObjects() {
	scheme := runtime.NewScheme() // or a manager's
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ConfigMap{})
	documents, err := manifest.FromObjects(
		scheme,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Data: map[string]string{"open": "yes"}},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(documents[0].Object.Object)
	// Output: map[apiVersion:v1 data:map[open:yes] kind:ConfigMap metadata:map[name:shop]]
}

func TestFromObjectsNeverGuessesAKind(t *testing.T) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{})
	scheme.AddKnownTypes(schema.GroupVersion{Version: "v2"}, &corev1.Secret{})
	for _, tc := range []struct {
		scheme *runtime.Scheme
		object runtime.Object
		want   string
	}{
		{scheme, nil, "it is nil"},
		{scheme, (*corev1.Secret)(nil), "it is nil"},
		{scheme, &corev1.Pod{}, "no kind is registered"},
		{scheme, &corev1.Secret{}, "set its apiVersion and kind"},
		{scheme, &unstructured.Unstructured{}, "'Kind' is missing"},
		{nil, &corev1.Pod{}, "there is no scheme"},
	} {
		_, err := manifest.FromObjects(tc.scheme, tc.object)
		assert.ErrorContains(t, err, tc.want)
	}
	_, err := manifest.FromObjects(nil, &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}})
	assert.NoError(t, err)
}
