package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/rope"
)

const (
	firstChunk = 4 << 10
	maxChunk   = 4 << 20
	// largeBody is the size past which bodies are read one at a time, so that
	// many that never end cannot each take the whole limit at once.
	largeBody = 16 << 20
)

// Reader reads whole bodies, up to a size.
type Reader struct {
	maxBytes int
	turn     chan struct{}
}

// NewReader returns a Reader with a limit on each body after decompression.
func NewReader(maxBytes int) *Reader {
	return &Reader{maxBytes: maxBytes, turn: make(chan struct{}, 1)}
}

// ReadAll reads and closes a body. A large result has no spare capacity, for documents are kept.
func (r *Reader) ReadAll(ctx context.Context, response *http.Response) ([]byte, error) {
	body, err := r.ReadAlong(ctx, response, nil)
	if err != nil {
		return nil, err
	}
	return body.Join(), nil
}

// ReadAlong is [Reader.ReadAll], but leaves a large body in pieces. If follow is
// not nil, it may read as much of the body as it likes while that arrives.
func (r *Reader) ReadAlong(ctx context.Context, response *http.Response, follow func(io.Reader)) (rope.Rope, error) {
	defer response.Body.Close()
	if response.ContentLength > int64(r.maxBytes) {
		return nil, r.tooLarge()
	}
	size := firstChunk
	if response.ContentLength >= 0 {
		size = min(int(response.ContentLength)+1, maxChunk) // one more, to meet the end
	}
	a := &arrival{reader: r, ctx: ctx, body: response.Body, chunk: make([]byte, 0, size)}
	defer a.leave()
	if follow != nil {
		follow(a)
	}
	for a.err == nil {
		a.receive()
	}
	switch {
	case !isEnd(a.err):
		return nil, a.err
	case a.total <= largeBody:
		return rope.Rope{append(a.full, a.chunk).Join()}, nil
	}
	return append(a.full, bytes.Clone(a.chunk)), nil
}

// arrival collects a body. Reading from it makes it collect more.
type arrival struct {
	reader  *Reader
	ctx     context.Context
	body    io.Reader
	full    rope.Rope
	chunk   []byte // that is being filled
	unseen  []byte // the end of chunk, which Read has yet to give
	total   int
	hasTurn bool
	err     error
}

func (a *arrival) Read(p []byte) (int, error) {
	for len(a.unseen) == 0 {
		if a.err != nil {
			return 0, a.err
		}
		a.unseen = a.receive()
	}
	n := copy(p, a.unseen)
	a.unseen = a.unseen[n:]
	return n, nil
}

// receive reads once, and returns what came.
func (a *arrival) receive() []byte {
	if len(a.chunk) == cap(a.chunk) {
		a.full, a.chunk = append(a.full, a.chunk), make([]byte, 0, min(4*cap(a.chunk), maxChunk))
	}
	filled := len(a.chunk)
	n, err := a.body.Read(a.chunk[filled:cap(a.chunk)])
	a.chunk, a.total = a.chunk[:filled+n], a.total+n
	switch {
	case a.total > a.reader.maxBytes:
		a.err = a.reader.tooLarge()
	case isEnd(err):
		a.err = err
	case err != nil:
		a.err = fmt.Errorf("the answer broke off after %d bytes: %w", a.total, err)
	case a.total > largeBody && !a.hasTurn:
		select {
		case a.reader.turn <- struct{}{}:
			a.hasTurn = true
		case <-a.ctx.Done():
			a.err = context.Cause(a.ctx)
		}
	}
	return a.chunk[filled:]
}

// isEnd tells the end of a body from a failure that wraps [io.EOF], as the cause of a context may.
func isEnd(err error) bool {
	return err == io.EOF //nolint:errorlint // only the bare one
}

func (a *arrival) leave() {
	if a.hasTurn {
		<-a.reader.turn
	}
}

func (r *Reader) tooLarge() error {
	return fmt.Errorf("the answer is %w", &diag.LimitError{Limit: "Bytes", Value: r.maxBytes})
}
