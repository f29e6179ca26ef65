package heal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// statusError is a response that holds no document.
type statusError struct{ *received }

func (e *statusError) Error() string {
	return fmt.Sprintf("the server responded with %d %s", e.status, http.StatusText(e.status))
}

// isRefusal reports whether the response is about the user, and not about the document. A redirect may lead to a sign-in page.
func (e *statusError) isRefusal() bool {
	switch e.status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		return true
	}
	return e.isRedirect()
}

func (e *statusError) isRedirect() bool {
	return e.status >= http.StatusMultipleChoices && e.status < http.StatusBadRequest
}

func (e *statusError) asksToRetry() bool {
	return e.header.Get("Retry-After") != ""
}

// unreachableError is a failure to connect: the API server itself cannot be reached.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// isDropped reports whether the server or the network ended a connection early, as opposed to our own timeout or limit.
func isDropped(err error) bool {
	return !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) &&
		!errors.As(err, new(*diag.LimitError)) &&
		!errors.As(err, new(unreachableError))
}

// fetch gets a document, with a second attempt where that can change the outcome.
// The status of the result is 200, or 304 if the document still has the given ETag.
func (h *healer) fetch(d document, etag string) (*received, error) {
	timeouts := h.groupTimeouts()
	if d.isV2() {
		timeouts = h.clusterTimeouts()
	}
	sent, err := h.send(d, etag, timeouts)
	failed, isStatus := errors.AsType[*statusError](err)
	switch {
	case err == nil:
		return sent, nil
	case !isStatus && isDropped(err): // if the API server is stopping, the next attempt shows it
	case isStatus && failed.isRedirect() && d.query != "":
		d.query = "" // a stale hash is redirected to a URL that lacks the gateway's prefix
	case isStatus && h.waitedToRetry(d, failed):
	default:
		return nil, err
	}
	return h.send(d, etag, timeouts)
}

// waitedToRetry waits as a Retry-After header asks, and reports whether it did. It waits only for a short time, and
// only during a request for /openapi/v2, where the client would never see that header.
func (h *healer) waitedToRetry(d document, failed *statusError) bool {
	if d.client.URL.Path != d.prefix+v2Path || d.isV2() && failed.isRefusal() {
		return false
	}
	seconds, err := strconv.ParseUint(failed.header.Get("Retry-After"), 10, 16)
	pause := time.Duration(seconds) * time.Second
	return err == nil && pause <= h.groupTimeouts().Silence && transport.Sleep(d.context(), pause) == nil
}

func (h *healer) groupTimeouts() transport.Timeouts {
	return transport.ForDescription(h.options.GroupTimeout, transport.GroupSilence)
}

func (h *healer) clusterTimeouts() transport.Timeouts {
	return transport.ForDescription(h.options.ClusterTimeout, transport.ClusterSilence)
}

func (h *healer) send(d document, etag string, timeouts transport.Timeouts) (*received, error) {
	var connecting atomic.Bool
	request := d.client.Clone(httptrace.WithClientTrace(d.context(), &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	}))
	if request.URL.RawQuery = d.query; request.URL.Path != d.prefix+d.path {
		request.URL.Path, request.URL.RawPath = d.prefix+d.path, ""
	}
	// Only a whole document can be judged. Without Accept-Encoding, the transport beneath decompresses it.
	for _, name := range []string{"Accept-Encoding", "Range", "If-Range", "If-None-Match", "If-Modified-Since"} {
		request.Header.Del(name)
	}
	if !d.protobuf {
		request.Header.Set("Accept", "application/json")
	}
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}

	response, err := timeouts.Guard(request, h.next.RoundTrip) //nolint:bodyclose // ReadAll closes it
	if err != nil && connecting.Load() {
		return nil, unreachableError{err}
	} else if err != nil {
		return nil, err
	}
	sent := &received{status: response.StatusCode, header: response.Header}
	sent.body, err = h.reader.ReadAll(d.context(), response)
	if sent.status != http.StatusOK && (sent.status != http.StatusNotModified || etag == "") {
		return nil, &statusError{sent} // a refusal stays one even if its body breaks off
	}
	return sent, err
}
