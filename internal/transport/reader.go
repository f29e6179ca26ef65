package transport

import (
	"bytes"
	"context"
	"errors"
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
	maxBytes int
	turn     chan struct{}
}

// NewReader returns a Reader with a limit on each body after decompression.
func NewReader(maxBytes int) *Reader {
	return &Reader{maxBytes: maxBytes, turn: make(chan struct{}, 1)}
}

// ReadAll reads and closes a body. A large result has no spare capacity, for documents are kept.
func (r *Reader) ReadAll(ctx context.Context, response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	if response.ContentLength > int64(r.maxBytes) {
		return nil, r.tooLarge()
	}
	size := firstChunk
	if response.ContentLength >= 0 {
		size = min(int(response.ContentLength)+1, maxChunk) // one more, to meet the end
	}
	var chunks [][]byte
	for total, hasTurn := 0, false; ; size = min(4*size, maxChunk) {
		chunk, err := fill(response.Body, make([]byte, size))
		chunks, total = append(chunks, chunk), total+len(chunk)
		switch {
		case total > r.maxBytes:
			return nil, r.tooLarge()
		case errors.Is(err, io.EOF) && len(chunks) == 1:
			return chunk, nil
		case errors.Is(err, io.EOF):
			return bytes.Join(chunks, nil), nil
		case err != nil:
			return nil, fmt.Errorf("the answer broke off after %d bytes: %w", total, err)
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

// fill is [io.ReadFull], except that it keeps the end of a body apart from a cut.
func fill(body io.Reader, chunk []byte) ([]byte, error) {
	filled := 0
	for filled < len(chunk) {
		n, err := body.Read(chunk[filled:])
		if filled += n; err != nil {
			return chunk[:filled], err
		}
	}
	return chunk, nil
}

func (r *Reader) tooLarge() error {
	return fmt.Errorf("the answer is %w", &diag.LimitError{Limit: "Bytes", Value: r.maxBytes})
}
