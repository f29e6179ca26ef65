package kube_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/gnostic"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/kube"
)

func ExampleNewTypeConverter() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := discovery.Load(ctx, config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	typed, err := kube.NewTypeConverter(ctx, cluster).ObjectToTyped(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "dangling.example.com/v1alpha1", "kind": "Widget", "size": 3,
	}})
	if err != nil {
		log.Fatal(err)
	}
	fields, _ := typed.ToFieldSet()
	fmt.Println(fields)
	// Output:
	// .apiVersion
	// .kind
	// .size
}

func TestModelsSucceedWhereTheOriginalFails(t *testing.T) {
	data := []byte(
		`{"swagger":"2.0","info":{"title":"t","version":"1"},"paths":{},"definitions":{"Tags":{"type":"array"}}}`,
	)
	original, err := gnostic.V2(data)
	require.NoError(t, err)
	_, err = proto.NewOpenAPIData(original)
	require.Error(t, err)

	doc, err := openapi.Parse(data)
	require.NoError(t, err)
	models, _, err := kube.Models(doc)
	require.NoError(t, err)
	assert.Equal(t, []string{"Tags"}, models.ListModels())
}

func TestSharedParametersSurviveConversion(t *testing.T) {
	doc, err := openapi.Parse(testkit.Read(t, testkit.Path("valid/v2.json")))
	require.NoError(t, err)
	v2, _, err := kube.LoadV2(doc)
	require.NoError(t, err)
	assert.Contains(t, v2.Parameters, "namespace")
	v3, _, err := kube.LoadV3(doc)
	require.NoError(t, err)
	assert.Equal(t, "namespace", v3.Paths.Paths["/apis/example.com/v1/namespaces/{namespace}/boxes"].Parameters[0].Name)
}
