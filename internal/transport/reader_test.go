package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func unsized(body io.Reader) *http.Response {
	return &http.Response{ContentLength: -1, Body: io.NopCloser(body)}
}

func TestAFollowerMayStopAnywhere(t *testing.T) {
	body := strings.Repeat("0123456789", firstChunk)
	for _, wanted := range []int{0, 1, firstChunk, firstChunk + 1, len(body), len(body) + 1} {
		var seen []byte
		response := unsized(iotest.DataErrReader(strings.NewReader(body))) //nolint:bodyclose // ReadAlong closes it
		got, err := NewReader(len(body)).ReadAlong(t.Context(), response, func(arriving io.Reader) {
			seen, _ = io.ReadAll(io.LimitReader(arriving, int64(wanted)))
		})
		require.NoError(t, err)
		assert.Equal(t, body, string(got.Join()))
		assert.Equal(t, body[:min(wanted, len(body))], string(seen))
	}
}

func TestAFailureThatWrapsEOFIsNotTheEnd(t *testing.T) {
	failure := fmt.Errorf("another call failed: %w", io.EOF)
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(failure)
	reader := NewReader(2 * largeBody)
	reader.turn <- struct{}{} // another large body is being read
	for name, body := range map[string]io.Reader{
		"from the body":          io.MultiReader(strings.NewReader("{}"), iotest.ErrReader(failure)),
		"while it waits in turn": bytes.NewReader(make([]byte, largeBody+1)),
	} {
		_, err := reader.ReadAll(ctx, unsized(body)) //nolint:bodyclose // ReadAll closes it
		assert.ErrorIs(t, err, failure, name)
	}
}
