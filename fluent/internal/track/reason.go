package track

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
)

// ReasonOf puts a failure in one word, which unlike its message is the same each time. For nil it is "".
// The words are those of package optional's Reason.
func ReasonOf(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.As(err, new(*discovery.ForbiddenError)), apierrors.IsForbidden(err):
		return "forbidden"
	case IsServerAway(err):
		return "server-unavailable"
	case meta.IsNoMatchError(err):
		return "not-served"
	}
	return "unavailable"
}

// IsServerAway reports whether a failure says nothing about the resource, because discovery as a whole failed.
func IsServerAway(err error) bool {
	var unavailable *discovery.UnavailableError
	var forbidden *discovery.ForbiddenError
	return errors.As(err, &unavailable) && unavailable.GroupVersion.Empty() ||
		errors.As(err, &forbidden) && forbidden.GroupVersion.Empty()
}
