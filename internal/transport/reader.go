package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/kubefluent/kubefluent/diag"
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
	MaxBytes int

	turn chan struct{}
}

// NewReader returns a Reader with a limit on each body after decompression.
func NewReader(maxBytes int) *Reader {
	return &Reader{MaxBytes: maxBytes, turn: make(chan struct{}, 1)}
}

// ReadAll reads and closes a body. A large result has no spare capacity, because documents are kept.
func (r *Reader) ReadAll(ctx context.Context, response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	if response.ContentLength > int64(r.MaxBytes) {
		return nil, r.tooLarge()
	}
	size := firstChunk
	if response.ContentLength >= 0 {
		size = min(int(response.ContentLength)+1, largeBody) // one more, to meet the end
	}
	var full [][]byte
	chunk, total, hasTurn := make([]byte, 0, size), 0, false
	for {
		if len(chunk) == cap(chunk) {
			full, chunk = append(full, chunk), make([]byte, 0, min(4*cap(chunk), maxChunk))
		}
		n, err := response.Body.Read(chunk[len(chunk):cap(chunk)])
		chunk, total = chunk[:len(chunk)+n], total+n
		switch {
		case total > r.MaxBytes:
			return nil, r.tooLarge()
		case isEnd(err) && full == nil:
			return chunk, nil
		case isEnd(err):
			return bytes.Join(append(full, chunk), nil), nil
		case err != nil:
			return nil, fmt.Errorf("the response broke off after %d bytes: %w", total, err)
		case total > largeBody && !hasTurn:
			select {
			case r.turn <- struct{}{}:
				hasTurn = true
				defer func() { <-r.turn }()
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}
}

// isEnd tells the end of a body from a failure that wraps [io.EOF], as the cause of a context may.
func isEnd(err error) bool {
	return err == io.EOF //nolint:errorlint // only the bare one
}

func (r *Reader) tooLarge() error {
	return fmt.Errorf("the response is %w", &diag.LimitError{Limit: "Bytes", Value: r.MaxBytes})
}
