package apply

import (
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/fluent"
)

// immutableCause matches how servers say it. The value that they quote comes in between, so only the start and the end count.
var immutableCause = regexp.MustCompile("^Forbidden: (updates to .* are forbidden|pod updates may not change|field is immutable|may not be changed in an update)|" +
	`(?i:is immutable|cannot change roleRef|may not change once set)\.?$`)

// isImmutable reports whether the server names a change to an immutable field as a cause.
func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return immutableCause.MatchString(cause.Message) })
}

// deletionOf deletes only the version of an object that was read.
func deletionOf(seen metav1.Object) fluent.Option {
	unchanged := &metav1.Preconditions{UID: new(seen.GetUID())}
	if version := seen.GetResourceVersion(); version != "" {
		unchanged.ResourceVersion = &version
	}
	return fluent.Deletion(metav1.DeleteOptions{Preconditions: unchanged, PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

func (r *run) metadataOf(apiVersion, kind, namespace string) fluent.Resource[metav1.PartialObjectMetadata] {
	return fluent.As[metav1.PartialObjectMetadata](r.client.Kind(schema.FromAPIVersionAndKind(apiVersion, kind)).Namespace(namespace))
}
