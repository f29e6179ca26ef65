package cause_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubefluent/kubefluent/internal/cause"
)

func invalid(fault *field.Error) *apierrors.StatusError {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "a", field.ErrorList{fault})
}

func TestOnlyTheServersOwnWordsMeanImmutable(t *testing.T) {
	at := field.NewPath("spec")
	for fault, want := range map[*field.Error]bool{
		field.Invalid(at, "a", "field is immutable"):                        true,
		field.Invalid(at, "a", "Value is immutable"):                        true,
		field.Invalid(at, "a", "field cannot be modified once set"):         true,
		field.Forbidden(at, "field is immutable when `immutable` is set"):   true,
		field.Forbidden(at, "updates to parameters are forbidden."):         true,
		field.Invalid(at, "field is immutable", "must be a DNS label"):      false,
		field.Duplicate(at, "field is immutable"):                           false,
		field.NotSupported(at, "is immutable", []string{"is immutable"}):    false,
		field.Forbidden(at, "may not be specified when type is 'Recreate'"): false,
	} {
		assert.Equal(t, want, cause.IsImmutable(invalid(fault)), fault)
	}
}

func TestAdmissionIsNotTheKindsOwnValidation(t *testing.T) {
	fault := field.Invalid(field.NewPath("spec"), "a", "field is immutable")
	assert.True(t, cause.IsOwnValidation(fmt.Errorf("wrapped: %w", invalid(fault))))

	byWebhook, byPolicy := invalid(fault), invalid(fault)
	byWebhook.ErrStatus.Message = `admission webhook "a.example.com" denied the request: ` + byWebhook.Error()
	byPolicy.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: "the policy denied request: spec is immutable"}}
	for _, err := range []error{byWebhook, byPolicy, apierrors.NewBadRequest("is immutable"), nil} {
		assert.False(t, cause.IsOwnValidation(err), err)
		assert.False(t, cause.IsImmutable(err), err)
	}
}

func TestASignCountsOnlyInTheServersOwnWords(t *testing.T) {
	for message, want := range map[string]bool{
		`failed to convert new object to proper version`:                       true,
		`conversion webhook for a.example.com/v1, Kind=A failed: EOF`:          true,
		`failed calling webhook "conversion-check.example.com": EOF`:           false,
		`admission webhook "a" denied the request: failed to convert a number`: false,
	} {
		assert.Equal(t, want, cause.Unconvertible.In(apierrors.NewInternalError(errors.New(message))), message)
		assert.False(t, cause.Unconvertible.In(errors.New(message)), "it is no status")
	}
}

func TestRivalsAreNamedOnce(t *testing.T) {
	var details []metav1.StatusCause
	for _, message := range []string{`conflict with "b" using v1`, `conflict with "a \"x\""`, `conflict with "b"`, "?"} {
		details = append(details, metav1.StatusCause{Type: metav1.CauseTypeFieldManagerConflict, Message: message})
	}
	assert.Equal(t, []string{`a "x"`, "another manager", "b"}, cause.Rivals(apierrors.NewApplyConflict(details, "")))
}
