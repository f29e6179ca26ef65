package testkit

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// NetworkFaults returns the ways in which a network or a proxy spoils a response, each under its name.
// The redirect leads to another server on loopback, and the test fails if anything reaches that.
func NetworkFaults(tb testing.TB) map[string]http.HandlerFunc {
	tb.Helper()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Fail(tb, "a redirect to another server was followed", r.URL.Path)
	}))
	tb.Cleanup(elsewhere.Close)

	faults := map[string]http.HandlerFunc{
		"reset": func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				if tcp, ok := conn.(*net.TCPConn); ok {
					_ = tcp.SetLinger(0)
				}
				_ = conn.Close()
			}
		},
		"hang": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
		"trickle": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for fmt.Fprint(w, "{"); r.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
				fmt.Fprint(w, " ")
				_ = http.NewResponseController(w).Flush()
			}
		},
		"cut": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, `{"kind":"`)
		},
		"page": func(w http.ResponseWriter, r *http.Request) {
			//nolint:gosec // a careless proxy is the point
			fmt.Fprintf(w, "<html>\x1b[2JSign in. You sent %s</html>", r.Header.Get("Authorization"))
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			//nolint:gosec // to our own server
			http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
		},
	}
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		faults[fmt.Sprint(status)] = func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "0")
			http.Error(w, "\x1b[2Jrefused: "+r.Header.Get("Authorization"), status)
		}
	}
	return faults
}

// Token is a credential to look for where it must not be.
const Token = "s3cr3t-t0ken"

// AssertPrintable checks that text for people holds no credential, and nothing that a terminal would act on.
func AssertPrintable(tb testing.TB, text string) {
	tb.Helper()
	assert.NotContains(tb, text, Token)
	assert.NotContains(tb, text, "\x1b")
}
