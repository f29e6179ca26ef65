package apply

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// redactedError hides values from a message, and still unwraps to the server's status.
type redactedError struct {
	error
	message string
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.error }

// shortestSecret keeps a value such as "1" from blotting out half the message.
const shortestSecret = 4

// withoutSecrets exists because a server quotes the value that it cannot decode.
func withoutSecrets(err error, object *unstructured.Unstructured) error {
	if err == nil || object.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return err
	}
	message := err.Error()
	var redact func(value any)
	redact = func(value any) {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			for _, inner := range value {
				redact(inner)
			}
		case []any:
			for _, inner := range value {
				redact(inner)
			}
		default:
			if secret := fmt.Sprint(value); len(secret) >= shortestSecret {
				quoted := strings.Trim(fmt.Sprintf("%q", secret), `"`)
				message = strings.NewReplacer(secret, "[redacted]", quoted, "[redacted]").Replace(message)
			}
		}
	}
	redact([]any{object.Object["data"], object.Object["stringData"]})
	return &redactedError{err, message}
}
