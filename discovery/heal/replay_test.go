package heal

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func post(t *testing.T, handler http.Handler, body io.Reader) {
	t.Helper()
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", body))
}

func TestOnlyASmallBodyOfKnownLengthIsKept(t *testing.T) {
	for name, tc := range map[string]struct {
		size             int
		isStream, isKept bool
	}{
		"at the limit":   {size: maxKeptBody, isKept: true},
		"past the limit": {size: maxKeptBody + 1},
		"a stream":       {size: 1, isStream: true},
	} {
		source := bytes.NewReader(make([]byte, tc.size))
		var body io.Reader = source
		if tc.isStream {
			body = io.NopCloser(source) // which hides the length
		}
		post(t, keepBodies(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.Equal(t, tc.isKept, r.GetBody != nil, name)
			assert.Equal(t, tc.isKept, source.Len() < tc.size, "%s: was it read in advance?", name)
			received, err := io.Copy(io.Discard, r.Body)
			assert.NoError(t, err, name)
			assert.EqualValues(t, tc.size, received, name)
		})), body)
	}
}

func TestTheKeptBodiesOfAllRequestsAreBounded(t *testing.T) {
	content, kept := make([]byte, maxKeptBody), 0
	var handler http.Handler
	// Each request that is kept starts another, so that all of them are in progress at once.
	handler = keepBodies(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.GetBody != nil && kept <= maxKeptBodies {
			kept += len(content)
			post(t, handler, bytes.NewReader(content))
		}
	}))
	for range 2 { // the memory is free again after the first round
		kept = 0
		post(t, handler, bytes.NewReader(content))
		assert.Equal(t, maxKeptBodies, kept)
	}
}
