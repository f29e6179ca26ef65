// Package small serves the tests' small cluster: pods, nodes and ingresses, and two add-ons that both have doors.
package small

import (
	"bytes"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

// Serve starts the cluster, until the test ends.
func Serve(tb testing.TB) *fluenttest.Server {
	tb.Helper()
	server, err := fluenttest.NewServer(os.DirFS(testkit.Path("snapshot-format-1")))
	require.NoError(tb, err)
	tb.Cleanup(server.Close)
	return server
}

// Legacy makes a server answer as one from before aggregated discovery.
func Legacy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Accept", "application/json")
		next.ServeHTTP(w, r)
	})
}

// Body answers with other content.
func Body(content string) fluenttest.Fault {
	return fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(content)) })
}

// Replace changes some text in a response.
func Replace(old, replacement string) fluenttest.Fault {
	return fluenttest.Rewrite(func(body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(old), []byte(replacement))
	})
}
