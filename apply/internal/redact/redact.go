// Package redact keeps the values of Secrets out of diffs, errors and warnings.
package redact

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

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/text"
)

// shortestSecret keeps a value such as "1" from blotting out half a message.
const shortestSecret = 4

const redacted = "[redacted]"

var embeddedData = regexp.MustCompile(`\b(data|stringData)\\?"?\s*:`)

func isSecret(content map[string]any) bool {
	return content["kind"] == "Secret" && content["apiVersion"] == "v1"
}

// Secrets hides some values in text. A server quotes a value that it cannot decode, or all that it has patched.
type Secrets struct {
	*strings.Replacer
}

// In returns what hides the values of those objects that are Secrets, both plain and in base64.
func In(objects ...map[string]any) Secrets {
	var values []string
	for _, object := range objects {
		if isSecret(object) {
			values = append(values, spellings([]any{object["data"], object["stringData"]})...)
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // one may start with another
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, redacted)
	}
	return Secrets{strings.NewReplacer(pairs...)}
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
				all = append(all, secret, quoted[1:len(quoted)-1], text.Lines(secret),
					base64.StdEncoding.EncodeToString([]byte(secret)))
			}
		}
	}
	return all
}

// Hide replaces the values of the Secrets in two states of an object, so that a diff shows only which have changed.
// A Secret may also stand within another object, as a template. Either state may be nil.
func Hide(before, after any) {
	old, _ := before.(map[string]any)
	next, _ := after.(map[string]any)
	if isSecret(old) || isSecret(next) {
		hideValues(old, next)
		return
	}
	for name := range sets.KeySet(old).Union(sets.KeySet(next)) {
		Hide(old[name], next[name])
	}
	oldItems, _ := before.([]any)
	nextItems, _ := after.([]any)
	for i := range max(len(oldItems), len(nextItems)) {
		Hide(itemAt(oldItems, i), itemAt(nextItems, i))
	}
}

func itemAt(items []any, i int) any {
	if i < len(items) {
		return items[i]
	}
	return nil
}

func hideValues(before, after map[string]any) {
	secrets := In(before, after)
	for _, secret := range []map[string]any{before, after} {
		for _, entries := range []map[string]any{fields.MapAt(secret, "metadata", "annotations"), fields.MapAt(secret, "metadata", "labels")} {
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
		old, next := maps.Clone(fields.MapAt(before, field)), maps.Clone(fields.MapAt(after, field))
		hide := func(secret, other map[string]any, state string) {
			if secret[field] != nil && fields.MapAt(secret, field) == nil {
				secret[field] = redacted
			}
			for key, value := range fields.MapAt(secret, field) {
				otherValue, isInBoth := other[key]
				fields.MapAt(secret, field)[key] = redacted
				if isInBoth && !reflect.DeepEqual(value, otherValue) {
					fields.MapAt(secret, field)[key] = redacted + " (" + state + ")"
				}
			}
		}
		hide(before, next, "before")
		hide(after, old, "after")
	}
}

// From hides the secrets in an error, and in the status that it unwraps to.
func (s Secrets) From(err error) error {
	if err == nil {
		return nil
	}
	// A status with a secret in it is this call's own; others may be shared, and are only read.
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if isStatus && s.Replace(status.ErrStatus.String()) != status.ErrStatus.String() {
		status.ErrStatus.Message = s.Replace(status.ErrStatus.Message)
		details := cause.Details(status)
		for i := range details {
			details[i].Message = s.Replace(details[i].Message)
		}
	}
	return cause.Reword(err, s.Replace(err.Error()))
}
