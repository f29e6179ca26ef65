package apply

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/internal/text"
)

// shortestSecret keeps a value such as "1" from blotting out half a message.
const shortestSecret = 4

const redacted = "[redacted]"

func isSecret(content map[string]any) bool {
	return content["kind"] == "Secret" && content["apiVersion"] == "v1"
}

// secrets returns what hides a Secret's values, for a server quotes one that it cannot decode.
func (it *item) secrets() *strings.Replacer {
	if !isSecret(it.object.Object) {
		return strings.NewReplacer()
	}
	return redactor(it.object.Object, it.document.Object.Object)
}

// redactor hides the values of some Secrets, both plain and in base64.
func redactor(secrets ...map[string]any) *strings.Replacer {
	var values []string
	for _, secret := range secrets {
		values = append(values, spellings([]any{secret["data"], secret["stringData"]})...)
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // one may start with another
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, redacted)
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
		written := fmt.Sprint(value)
		decoded, _ := base64.StdEncoding.DecodeString(written)
		for _, secret := range []string{written, string(decoded), strings.TrimSpace(string(decoded))} {
			if quoted := strconv.Quote(secret); len(secret) >= shortestSecret {
				all = append(all, secret, quoted[1:len(quoted)-1], text.Lines(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
			}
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
