package heal_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

// The bytes that are allocated bound the peak of memory, and do not depend on when the collector runs.
func TestManyFirstRequestsAllocateLittleMoreThanOne(t *testing.T) {
	var definitions strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&definitions, `"Box%d": {"type": "object", "description": "%s"},`, i, strings.Repeat("a", 400))
	}
	asJSON := []byte(strings.Replace(danglingV2, `"definitions": {`, `"definitions": {`+definitions.String(), 1))
	asProtobuf, err := toProtobuf(asJSON, true)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := asJSON
		if strings.Contains(r.Header.Get("Accept"), "protobuf") {
			body = asProtobuf
		}
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	}))
	defer server.Close()

	allocatedBy := func(callers int, accept string) float64 {
		client := &http.Client{Transport: heal.Transport(heal.Options{})(server.Client().Transport)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/openapi/v2",
					http.NoBody)
				request.Header.Set("Accept", accept)
				if response, err := client.Do(request); assert.NoError(t, err) {
					assert.Contains(t, response.Header.Get("ETag"), "healed")
					assert.NoError(t, response.Body.Close())
				}
			})
		}
		all.Wait()
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	for _, accept := range []string{"application/json", "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"} {
		many, one := allocatedBy(20, accept), allocatedBy(1, accept)
		t.Logf("%s: %.2f times as much as one", accept, many/one)
		assert.Less(t, many/one, 1.5, accept)
	}
}
