package apply

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/internal/text"
)

// shortestSecret keeps a value such as "1" from blotting out half a message.
const shortestSecret = 4

const redacted = "[redacted]"

var embeddedData = regexp.MustCompile(`\b(data|stringData)\\?"?\s*:`)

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
				all = append(
					all,
					secret,
					quoted[1:len(quoted)-1],
					text.Lines(secret),
					base64.StdEncoding.EncodeToString([]byte(secret)),
				)
			}
		}
	}
	return all
}

// hideSecrets replaces the values of the Secrets in two states of an object, so that a diff shows only which have changed.
// A Secret may also stand within another object, as a template. Either state may be nil.
func hideSecrets(before, after any) {
	old, _ := before.(map[string]any)
	next, _ := after.(map[string]any)
	if isSecret(old) || isSecret(next) {
		hideValues(old, next)
		return
	}
	for name := range sets.KeySet(old).Union(sets.KeySet(next)) {
		hideSecrets(old[name], next[name])
	}
	oldItems, _ := before.([]any)
	nextItems, _ := after.([]any)
	for i := range max(len(oldItems), len(nextItems)) {
		hideSecrets(itemAt(oldItems, i), itemAt(nextItems, i))
	}
}

func itemAt(items []any, i int) any {
	if i < len(items) {
		return items[i]
	}
	return nil
}

func hideValues(before, after map[string]any) {
	secrets := redactor(before, after)
	for _, secret := range []map[string]any{before, after} {
		for _, entries := range []map[string]any{mapAt(secret, "metadata", "annotations"), mapAt(secret, "metadata", "labels")} {
			for key, value := range entries {
				// Tools keep copies of their manifests in annotations, and those can have older values.
				if entry := fmt.Sprint(value); embeddedData.MatchString(entry) {
					entries[key] = redacted
				} else {
					entries[key] = secrets.Replace(entry)
				}
			}
		}
	}
	for _, field := range []string{"data", "stringData"} {
		old, next := maps.Clone(mapAt(before, field)), maps.Clone(mapAt(after, field))
		hide := func(secret, other map[string]any, state string) {
			if secret[field] != nil && mapAt(secret, field) == nil {
				secret[field] = redacted
			}
			for key, value := range mapAt(secret, field) {
				otherValue, isInBoth := other[key]
				if mapAt(secret, field)[key] = redacted; isInBoth && !reflect.DeepEqual(value, otherValue) {
					mapAt(secret, field)[key] = redacted + " (" + state + ")"
				}
			}
		}
		hide(before, next, "before")
		hide(after, old, "after")
	}
}

// redact hides secrets from an error, and from the status that it unwraps to.
func redact(err error, secrets *strings.Replacer) error {
	if err == nil {
		return nil
	}
	// A status with a secret in it is this call's own; others may be shared, and are only read.
	if status := (*apierrors.StatusError)(
		nil,
	); errors.As(err, &status) &&
		secrets.Replace(status.ErrStatus.String()) != status.ErrStatus.String() {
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
