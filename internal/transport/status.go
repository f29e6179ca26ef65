package transport

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/text"
)

// Succeeded reports whether a status is 2xx.
func Succeeded(status int) bool {
	return status >= http.StatusOK && status < http.StatusMultipleChoices
}

// StatusError returns a failed response as apimachinery's error, with a message that is safe to print.
func StatusError(response *http.Response, body []byte) *apierrors.StatusError {
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" {
		if status.Code == 0 {
			status.Code = int32(response.StatusCode) //nolint:gosec // three digits
		}
		return FromStatus(status)
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	err := apierrors.NewGenericServerResponse(response.StatusCode, response.Request.Method, schema.GroupResource{}, "", "", seconds, true)
	err.ErrStatus.Message = describe(response, body)
	return err
}

// FromStatus returns a status as an error, with a message that is safe to print.
func FromStatus(status metav1.Status) *apierrors.StatusError {
	if status.Message == "" {
		status.Message = fmt.Sprintf("the server answered %d %s", status.Code, http.StatusText(int(status.Code)))
	}
	status.Message = text.Lines(status.Message)
	return &apierrors.StatusError{ErrStatus: status}
}

// describe quotes only short plain text: a proxy's page may echo the request's credentials.
func describe(response *http.Response, body []byte) string {
	message := fmt.Sprintf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if target, err := response.Location(); err == nil {
		return text.Line(fmt.Sprintf("%s, to %s://%s%s; only a GET is redirected, and only within the configured server", message, target.Scheme, target.Host, target.EscapedPath()))
	}
	said := strings.TrimSpace(string(body))
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") && said != "" && !strings.Contains(strings.ToLower(said), "bearer") {
		return message + ": " + text.Line(text.Clip(said, 300))
	}
	return message
}

var statusPreamble = regexp.MustCompile(`^the server answered \d+ (?:[^:,]*: )?`)

// Brief returns an error's text for a message that gives the status itself.
func Brief(err error) string {
	return statusPreamble.ReplaceAllString(err.Error(), "")
}
