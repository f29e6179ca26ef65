package transport

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Patience is how many times its allowed silence a description may take in all.
const Patience = 4

// TimeoutError is a deadline of ours, as opposed to the caller's.
type TimeoutError struct {
	After time.Duration
	// Silent is set if nothing at all arrived for that long.
	Silent bool
}

func (e *TimeoutError) Error() string {
	if e.Silent {
		return fmt.Sprintf("no answer for %s", e.After)
	}
	return fmt.Sprintf("no complete answer within %s", e.After)
}

// Unwrap makes it a [context.DeadlineExceeded].
func (e *TimeoutError) Unwrap() error {
	return context.DeadlineExceeded
}

// WithDeadline is [context.WithTimeout], with a cause that says how long it was.
func WithDeadline(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, &TimeoutError{After: limit})
}

// Guard sends a request, and ends it whenever the server is silent for too
// long. Time that the caller spends between reads does not count.
func Guard(request *http.Request, silence time.Duration, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	if silence <= 0 {
		return send(request)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &guardedBody{silence: silence, cancel: cancel, cause: func() error { return context.Cause(ctx) }}
	body.timer = time.AfterFunc(silence, func() { cancel(&TimeoutError{After: silence, Silent: true}) })
	response, err := send(request.WithContext(ctx))
	body.timer.Stop()
	if err != nil {
		err = body.explain(err)
		cancel(nil)
		return nil, err
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type guardedBody struct {
	io.ReadCloser
	silence time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
	cause   func() error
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
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

func (b *guardedBody) explain(err error) error {
	if cause := b.cause(); cause != nil {
		return cause
	}
	return err
}
