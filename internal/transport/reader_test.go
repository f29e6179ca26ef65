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

func TestABodyOfAnySizeIsReadWhole(t *testing.T) {
	for _, size := range []int{0, 1, firstChunk, firstChunk + 1, 10 * firstChunk} {
		body := strings.Repeat("x", size)
		response := unsized(iotest.DataErrReader(strings.NewReader(body))) //nolint:bodyclose // ReadAll closes it
		got, err := NewReader(10*firstChunk).ReadAll(t.Context(), response)
		require.NoError(t, err)
		assert.Equal(t, body, string(got))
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
