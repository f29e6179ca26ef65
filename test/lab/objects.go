package lab

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Create creates an object from YAML, which is formatted with args.
func (c *Cluster) Create(ctx context.Context, format string, args ...any) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), object); err != nil {
		return err
	}
	return c.CreateObject(ctx, object)
}

// CreateObject creates an object whose resource is the regular plural of its kind.
func (c *Cluster) CreateObject(ctx context.Context, object *unstructured.Unstructured) error {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := c.objects.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{})
	return err
}

// createLocalService makes a name in the cluster lead to loopback.
func (c *Cluster) createLocalService(ctx context.Context, name string) error {
	return c.Create(
		ctx,
		`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default}, spec: {type: ExternalName, externalName: localhost}}`,
		name,
	)
}

// createEmptyService makes a Service with one port and nothing behind it.
func (c *Cluster) createEmptyService(ctx context.Context, name string, port int) error {
	return c.Create(
		ctx,
		`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default}, spec: {selector: {app: none}, ports: [{port: %d}]}}`,
		name,
		port,
	)
}
