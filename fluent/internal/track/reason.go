package track

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
)

// The reasons why a resource is not usable.
const (
	NotServed   = "not-served"
	Forbidden   = "forbidden"
	Unavailable = "unavailable"
	ServerAway  = "server-away"
)

// ReasonOf puts a failure in one word, which unlike its message is the same each time. For nil it is "".
func ReasonOf(err error) string {
	switch {
	case err == nil:
		return ""
	case isServerAway(err):
		return ServerAway
	case meta.IsNoMatchError(err):
		return NotServed
	case apierrors.IsForbidden(err):
		return Forbidden
	}
	return Unavailable
}

// isServerAway reports whether a failure says nothing about the resource, because discovery as a whole failed.
func isServerAway(err error) bool {
	var unavailable *discovery.UnavailableError
	var forbidden *discovery.ForbiddenError
	return errors.As(err, &unavailable) && unavailable.GroupVersion.Empty() || errors.As(err, &forbidden) && forbidden.GroupVersion.Empty()
}
