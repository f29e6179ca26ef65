package fluent_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func get[T any](ctx context.Context, r fluent.Resource[unstructured.Unstructured]) error {
	_, err := fluent.As[T](r.Namespace("ns")).Get(ctx, "a")
	return err
}

func TestAGoTypeIsNeverFilledWithAnotherKindOrVersion(t *testing.T) {
	server := small.Serve(t)
	server.Inject(
		"/apis",
		small.Replace(
			`"networking.k8s.io"},"versions":[{"version":"v1"`,
			`"networking.k8s.io"},"versions":[{"version":"v1beta1"`,
		),
	)
	c, ctx := connect(t, server.Config(), discovery.OnDemand()), t.Context()
	server.Inject("/api/v1/namespaces/*", small.Body("{}"))
	server.Inject("/apis/networking.k8s.io/v1beta1/*", small.Body("{}"))
	either := c.Resource("ingresses.v1.networking.k8s.io", "ingresses.v1beta1.networking.k8s.io")
	const versions = "the Go type is v1 Ingress, but the handle leads to networking.k8s.io/v1beta1"

	_, err := fluent.As[networkingv1.Ingress](either.Namespace("ns")).Create(ctx, &networkingv1.Ingress{})
	assert.ErrorContains(t, err, versions)
	assert.ErrorContains(t, get[networkingv1.Ingress](ctx, either), versions)
	assert.ErrorContains(t, get[networkingv1.Ingress](ctx, c.Resource("ingresses.v1beta1.networking.k8s.io")), versions,
		"the two have different fields")
	assert.ErrorContains(t, get[corev1.Pod](ctx, either), "the Go type is a Pod, but ingresses holds Ingress")
	assert.ErrorContains(t, get[corev1.Pod](ctx, c.Resource("pods.house.example.com")), "name the group")
	assert.ErrorContains(t, get[corev1.Node](ctx, c.Resource("pods").Subresource("status")), "the Go type is a Node")
	assert.NotContains(t, fmt.Sprint(server.Requests()), "/namespaces/")

	assert.NoError(t, get[networkingv1beta1.Ingress](ctx, either))
	assert.NoError(t, get[metav1.PartialObjectMetadata](ctx, either))
	assert.NoError(t, get[corev1.PodTemplateSpec](ctx, c.Resource("pods")))
	assert.NoError(t, get[corev1.Pod](ctx, c.Resource("pods").Subresource("status")))
	assert.NoError(t, get[struct{}](ctx, either))
	resource, err := fluent.As[networkingv1.Ingress](either).Resolve(ctx)
	require.NoError(t, err)
	assert.Equal(t, "v1beta1", resource.Version)
}
