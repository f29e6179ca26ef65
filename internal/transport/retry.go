package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/net"

	"github.com/kubefluent/kubefluent/internal/cause"
)

const (
	maxBusyRetries  = 5
	maxResetRetries = 2
	firstPause      = 50 * time.Millisecond
	longestPause    = time.Minute // API servers ask for up to 32s; a response that asks for more than this is passed on
)

// retryAfter decides whether to send a request again, and when: after the given pause, unless the server asks for another.
func retryAfter(
	ctx context.Context,
	method string,
	response *http.Response,
	err error,
	attempt int,
	pause time.Duration,
) (time.Duration, bool) {
	if err != nil {
		dropped := net.IsConnectionReset(err) || net.IsProbableEOF(err) || net.IsHTTP2ConnectionLost(err)
		return pause, dropped && method == http.MethodGet && attempt < maxResetRetries && ctx.Err() == nil
	}
	if response.StatusCode < http.StatusTooManyRequests {
		return 0, false
	}
	seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	asked := err == nil
	if asked {
		pause = time.Duration(seconds) * time.Second
	}
	if deadline, ok := ctx.Deadline(); attempt >= maxBusyRetries || pause > longestPause ||
		ok && time.Until(deadline) < pause {
		return 0, false
	}
	if response.StatusCode == http.StatusTooManyRequests {
		// 429 means that nothing was done, so even a write is safe. But waiting
		// does not repair a webhook, and with no Retry-After a write was refused, not put off.
		return pause, (asked || method == http.MethodGet) && !cause.MentionsConversion(peek(response))
	}
	return pause, asked && method == http.MethodGet && response.StatusCode >= http.StatusInternalServerError
}

// peek returns the start of a body, and leaves it whole for the next reader.
func peek(response *http.Response) string {
	start, _ := io.ReadAll(io.LimitReader(response.Body, 4096)) // that reader meets any error again
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return string(start)
}
