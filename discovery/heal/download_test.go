package heal_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/discovery/heal"
)

func TestManyFirstRequestsShareOneDownload(t *testing.T) {
	const callers = 20
	for name, etag := range map[string]string{"with an ETag": `"1"`, "without one": ""} {
		t.Run(name, func(t *testing.T) {
			var requests, bodies, sending atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				if etag != "" && r.Header.Get("If-None-Match") == etag {
					w.WriteHeader(http.StatusNotModified)
					return
				}
				bodies.Add(1)
				assert.EqualValues(t, 1, sending.Add(1), "two downloads at once")
				time.Sleep(10 * time.Millisecond) // so that the requests overlap
				sending.Add(-1)
				w.Header().Set("ETag", etag)
				_, _ = io.WriteString(w, danglingV2)
			}))
			defer server.Close()
			config := &rest.Config{Host: server.URL, WrapTransport: heal.Transport(heal.Options{})}
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					got, err := send(t, config, "/openapi/v2")
					assert.NoError(t, err)
					assert.Contains(t, got.header.Get("ETag"), "healed")
				})
			}
			all.Wait()
			assert.EqualValues(t, callers, requests.Load(), "the server checks the rights of every caller")
			if etag != "" {
				assert.EqualValues(t, 1, bodies.Load())
			}
		})
	}
}
