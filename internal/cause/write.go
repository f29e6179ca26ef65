package cause

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Sign is a cause of a failed write, as the phrases by which servers name it.
type Sign []string

// The signs.
var (
	// NoServerSideApply comes from an add-on that lacks it, and that does not respond with 415.
	NoServerSideApply = Sign{"no serializer defined", "no corresponding type for"}
	// MisreadReplicas is an old server's fault with the scale subresource of a custom resource.
	MisreadReplicas = Sign{"is of the type float64, expected int64"}
	// UndecodableManifest means that a server-side apply could not fit the manifest to its schema.
	UndecodableManifest = Sign{"failed to create typed patch object"}
	// Undecodable is like UndecodableManifest, but also for the live object.
	Undecodable = Sign{
		UndecodableManifest[0],
		"failed to create typed live object",
		"failed to create manager for existing fields",
	}
	// UndeclaredField is a field that the schema lacks.
	UndeclaredField = Sign{"field not declared in schema"}
	// RepeatedKey is a list with two items of one key.
	RepeatedKey = Sign{"duplicate entries"}
	// Unconvertible means that the server could not convert an object to another version.
	Unconvertible = Sign{"failed to convert", conversionWebhook}
	// StoredNull is the null that a server-side apply stores for a map that it has emptied.
	StoredNull = Sign{`"null"`}
	// AddressTaken is a node port or a cluster IP that a Service holds.
	AddressTaken = Sign{"already allocated"}
	// VersionOnCreate is the refusal of a new object that has a resourceVersion.
	VersionOnCreate = Sign{"resourceVersion should not be set", "field must not be set for a Create"}
)

// Missing is the sign of an object that admission looked up, and did not find.
func Missing(name string) Sign {
	return Sign{strconv.Quote(name) + " not found", "with name " + name + " was found"}
}

// In reports whether the server's own message has the sign. A webhook's
// name and words are not the server's, so a message about admission has no sign.
func (s Sign) In(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || admission.MatchString(status.Error()) {
		return false
	}
	return slices.ContainsFunc(s, func(phrase string) bool { return strings.Contains(status.Error(), phrase) })
}

// IsRefusal reports whether an error proves that the server stored nothing.
func IsRefusal(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError
}

// Details returns the causes that a status lists.
func Details(err error) []metav1.StatusCause {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || status.ErrStatus.Details == nil {
		return nil
	}
	return status.ErrStatus.Details.Causes
}

// Rivals returns the sorted names of the managers with which a server-side apply conflicts.
func Rivals(err error) (managers []string) {
	for _, detail := range Details(err) {
		if detail.Type != metav1.CauseTypeFieldManagerConflict {
			continue
		}
		quoted, _ := strconv.QuotedPrefix(strings.TrimPrefix(detail.Message, "conflict with "))
		name, err := strconv.Unquote(quoted)
		if err != nil {
			name = "another manager"
		}
		managers = append(managers, name)
	}
	slices.Sort(managers)
	return slices.Compact(managers)
}

// IsOwnValidation reports whether the kind's own validation refused an object, and not admission.
// A policy's refusal has the same status, but its cause has no type. A webhook can send any status, but the server names it.
func IsOwnValidation(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsInvalid(status) || admission.MatchString(status.Error()) {
		return false
	}
	details := Details(status)
	hasNoType := func(detail metav1.StatusCause) bool { return detail.Type == "" }
	return len(details) > 0 && !slices.ContainsFunc(details, hasNoType)
}

// immutable matches how servers say it. The value that they quote comes in between, so only the start and the end count.
var immutable = regexp.MustCompile(
	`^Forbidden: (updates to .* are forbidden|pod updates may not change|([\w.]+ )?is immutable|may not be changed in an update)|` +
		`(?i:is immutable|cannot change roleRef|may not change once set|cannot be modified once set)\.?$`,
)

// IsImmutable reports whether the kind's own validation names a change to an immutable field, in words that are known.
func IsImmutable(err error) bool {
	namesIt := func(detail metav1.StatusCause) bool { return immutable.MatchString(detail.Message) }
	return IsOwnValidation(err) && slices.ContainsFunc(Details(err), namesIt)
}
