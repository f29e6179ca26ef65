package apply

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/text"
)

// shortestSecret keeps a value such as "1" from blotting out half a message.
const shortestSecret = 4

// secretsOf returns what hides a Secret's values, for a server quotes one that it cannot decode.
func secretsOf(object *unstructured.Unstructured) *strings.Replacer {
	var secrets []string
	if object.GroupVersionKind().GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		secrets = spellings([]any{object.Object["data"], object.Object["stringData"]})
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // one may start with another
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}

// spellings returns each way in which the scalars within a value may stand in a message.
func spellings(value any) (all []string) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, inner := range value {
			all = append(all, spellings(inner)...)
		}
	case []any:
		for _, inner := range value {
			all = append(all, spellings(inner)...)
		}
	default:
		if secret := fmt.Sprint(value); len(secret) >= shortestSecret {
			quoted := strconv.Quote(secret)
			all = []string{secret, quoted[1 : len(quoted)-1], text.Lines(secret)}
		}
	}
	return all
}

// redact hides secrets from an error, and from the status that it unwraps to.
func redact(err error, secrets *strings.Replacer) error {
	if err == nil {
		return nil
	}
	// A status with a secret in it is this call's own; others may be shared, and are only read.
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) && secrets.Replace(status.ErrStatus.String()) != status.ErrStatus.String() {
		status.ErrStatus.Message = secrets.Replace(status.ErrStatus.Message)
		if details := status.ErrStatus.Details; details != nil {
			for i, cause := range details.Causes {
				details.Causes[i].Message = secrets.Replace(cause.Message)
			}
		}
	}
	return &rewordedError{err, secrets.Replace(err.Error())}
}

// rewordedError says something else, and still unwraps to the server's status.
type rewordedError struct {
	cause   error
	message string
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }
