package cause

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/internal/text"
)

// Reword returns an error that says something else, and that still unwraps to the server's status.
func Reword(err error, message string) error {
	return &rewordedError{err, message}
}

type rewordedError struct {
	cause   error
	message string
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }

// longestCause is how much of one cause is shown. A server quotes the whole value, such as a Job's pod template.
const longestCause = 160

// Shorten rewords a refusal by the kind's own validation that quotes a long value: each cause comes first, and the value is cut short.
func Shorten(err error) error {
	details := Details(err)
	isLong := func(detail metav1.StatusCause) bool { return len(detail.Message) > longestCause }
	if !IsOwnValidation(err) || !slices.ContainsFunc(details, isLong) {
		return err
	}
	causes := make([]string, len(details))
	for i, detail := range details {
		causes[i] = detail.Field + ": " + detail.Message
		// The value is JSON or Go's syntax, and so ends in a bracket or a quote.
		value, isQuoted := strings.CutPrefix(detail.Message, "Invalid value: ")
		if end := valueEnd.FindAllStringIndex(value, -1); isQuoted && isLong(detail) && len(end) > 0 {
			reason := value[end[len(end)-1][1]:]
			causes[i] = fmt.Sprintf("%s: %s (the value is %s)", detail.Field, reason, text.Clip(value, longestCause/2))
		}
	}
	status, _ := errors.AsType[*apierrors.StatusError](err)
	return Reword(err, strings.Replace(err.Error(), status.Error(), strings.Join(causes, "; "), 1))
}

var valueEnd = regexp.MustCompile(`[}\])"]: `)
