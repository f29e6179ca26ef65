package transport

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// The default times for which a server may be silent about one group-version, and about the whole cluster.
const (
	GroupSilence   = 5 * time.Second
	ClusterSilence = 20 * time.Second
)

// maxSignIn is how long a credential plugin may take. It may be waiting for a person.
const maxSignIn = 5 * time.Minute

// Timeouts bound one attempt. Zero is no limit.
type Timeouts struct {
	// Silence is how long the server may send nothing, before the headers or within the body.
	Silence time.Duration
	// Total is how long the whole response may take.
	Total time.Duration
	// AfterSignIn starts both clocks only when the request has its credentials.
	AfterSignIn bool
}

// ForDescription returns the timeouts for discovery or a document. A response that keeps coming may take four times the silence.
func ForDescription(silence, byDefault time.Duration) Timeouts {
	const year = 365 * 24 * time.Hour // as good as for ever, and safe to multiply
	if silence <= 0 {
		silence = byDefault
	}
	return Timeouts{Silence: min(silence, year), Total: 4 * min(silence, year)}
}

// TimeoutError is a deadline of ours, as opposed to the caller's.
type TimeoutError struct {
	After time.Duration
	// Silent is set if nothing at all arrived for that long.
	Silent bool
}

func (e *TimeoutError) Error() string {
	if e.Silent {
		return fmt.Sprintf("no response for %s", e.After)
	}
	return fmt.Sprintf("no complete response within %s", e.After)
}

// Unwrap makes it a [context.DeadlineExceeded].
func (e *TimeoutError) Unwrap() error {
	return context.DeadlineExceeded
}

// WithDeadline is [context.WithTimeout], with a cause that says how long it was.
func WithDeadline(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, &TimeoutError{After: limit})
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}

// Guard sends a request, and ends it when a timeout passes. Time that the caller spends between reads is not silence.
func (t Timeouts) Guard(
	request *http.Request,
	send func(*http.Request) (*http.Response, error),
) (*http.Response, error) {
	if t.Silence <= 0 {
		return send(request)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &guardedBody{silence: t.Silence, cancel: cancel, cause: func() error { return context.Cause(ctx) }}
	body.timer = time.AfterFunc(maxSignIn, func() { cancel(&TimeoutError{After: t.Silence, Silent: true}) })
	body.deadline = time.AfterFunc(math.MaxInt64, func() { cancel(&TimeoutError{After: t.Total}) })
	start := sync.OnceFunc(func() {
		if body.timer.Reset(t.Silence); t.Total > 0 {
			body.deadline.Reset(t.Total)
		}
	})
	if !t.AfterSignIn {
		start()
	}
	// net/http asks for a connection after every wrapper, such as a credential plugin, has run.
	response, err := send(
		request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { start() }})),
	)
	start()
	body.timer.Stop()
	if err != nil {
		defer body.end()
		return nil, body.explain(err)
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type guardedBody struct {
	io.ReadCloser
	silence         time.Duration
	timer, deadline *time.Timer
	cancel          context.CancelCauseFunc
	cause           func() error
}

func (b *guardedBody) end() {
	b.deadline.Stop()
	b.cancel(nil)
}

func (b *guardedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.silence)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !isEnd(err) {
		err = b.explain(err)
	}
	return n, err
}

func (b *guardedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *guardedBody) explain(err error) error {
	if cause := b.cause(); cause != nil {
		return cause
	}
	return err
}
