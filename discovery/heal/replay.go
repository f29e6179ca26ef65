package heal

import (
	"bytes"
	"io"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// maxKeptBody is above the 3 MiB that an API server accepts for an object.
	maxKeptBody = 4 << 20
	// maxKeptBodies bounds the memory for the bodies of all requests that are in progress.
	maxKeptBodies = 64 << 20
)

// keepBodies lets the transport send a request again. An API server that balances its load closes HTTP/2 connections
// with GOAWAY, and a client must then repeat the requests that the server did not begin, as client-go does.
//
// A body of unknown length is a stream, and passes unbuffered. So does a body that is past the limits.
func keepBodies(next http.Handler) http.HandlerFunc {
	memory := semaphore.NewWeighted(maxKeptBodies)
	return func(w http.ResponseWriter, r *http.Request) {
		size := r.ContentLength
		if size <= 0 || size > maxKeptBody || !memory.TryAcquire(size) {
			next.ServeHTTP(w, r)
			return
		}
		defer memory.Release(size)
		body := make([]byte, size)
		if _, err := io.ReadFull(r.Body, body); err != nil {
			transport.WriteStatus(w, http.StatusBadRequest, "the body of the request broke off: "+err.Error())
			return
		}
		r = r.WithContext(r.Context()) // a copy, because a handler may not change its request
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		next.ServeHTTP(w, r)
	}
}
