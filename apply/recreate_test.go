package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestOnlyTheServersOwnWordsMeanImmutable(t *testing.T) {
	at := field.NewPath("spec")
	for cause, want := range map[*field.Error]bool{
		field.Invalid(at, "a", "field is immutable"):                        true,
		field.Invalid(at, "a", "Value is immutable"):                        true,
		field.Forbidden(at, "field is immutable when `immutable` is set"):   true,
		field.Forbidden(at, "updates to parameters are forbidden."):         true,
		field.Invalid(at, "field is immutable", "must be a DNS label"):      false,
		field.Duplicate(at, "field is immutable"):                           false,
		field.NotSupported(at, "is immutable", []string{"is immutable"}):    false,
		field.Forbidden(at, "may not be specified when type is 'Recreate'"): false,
	} {
		assert.Equal(t, want, isImmutable(apierrors.NewInvalid(serviceKind, "a", field.ErrorList{cause})), cause)
	}
}
