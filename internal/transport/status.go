package transport

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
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
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		code, method := response.StatusCode, response.Request.Method
		status = apierrors.NewGenericServerResponse(code, method, schema.GroupResource{}, "", "", 0, true).ErrStatus
		status.Message = describe(response, body)
	}
	status.Code = cmp.Or(status.Code, int32(response.StatusCode)) //nolint:gosec // three digits
	if seconds > 0 {
		status.Details = cmp.Or(status.Details, &metav1.StatusDetails{})
		status.Details.RetryAfterSeconds = int32(seconds)
	}
	return FromStatus(status)
}

// FromStatus returns a status as an error, with a message that is safe to print.
func FromStatus(status metav1.Status) *apierrors.StatusError {
	if status.Message == "" {
		status.Message = fmt.Sprintf("the server answered %d %s", status.Code, http.StatusText(int(status.Code)))
	}
	status.Message = text.Lines(status.Message)
	return &apierrors.StatusError{ErrStatus: status}
}

func describe(response *http.Response, body []byte) string {
	message := fmt.Sprintf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if detail := plainDetail(response, body); detail != "" {
		return message + ": " + detail
	}
	return message
}

// plainDetail quotes only short plain text: a proxy's page may echo the request's credentials.
func plainDetail(response *http.Response, body []byte) string {
	if target, err := response.Location(); err == nil {
		return text.Line(
			fmt.Sprintf("it leads to %s://%s%s; only a GET is redirected, and only within the configured server",
				target.Scheme, target.Host, target.EscapedPath()),
		)
	}
	said := strings.TrimSpace(string(body))
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") &&
		!strings.Contains(strings.ToLower(said), "bearer") {
		return text.Line(text.Clip(said, 300))
	}
	return ""
}

// Detail returns what a failed response says, for a message that gives the status itself.
func Detail(response *http.Response, body []byte) string {
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" && status.Message != "" {
		return text.Lines(status.Message)
	}
	return cmp.Or(plainDetail(response, body), http.StatusText(response.StatusCode))
}

// StatusBody returns the body with which an API server reports a failure.
func StatusBody(code int, message string) []byte {
	body, _ := json.Marshal(metav1.Status{ //nolint:errchkjson // plain data
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Message: message, //nolint:gosec // three digits
	})
	return body
}

// WriteStatus answers with a failure, as an API server does.
func WriteStatus(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(StatusBody(code, message))
}
