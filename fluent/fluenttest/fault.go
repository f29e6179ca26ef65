package fluenttest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Fault changes how a path responds. It is ordinary middleware, so you can write your own.
type Fault func(next http.Handler) http.Handler

// Handler responds with a handler of yours.
func Handler(handler http.HandlerFunc) Fault {
	return func(http.Handler) http.Handler { return handler }
}

// Status responds with a status code, and with the body that an API server would send for that code.
func Status(code int) Fault {
	return Handler(func(w http.ResponseWriter, _ *http.Request) {
		transport.WriteStatus(w, code, http.StatusText(code))
	})
}

// FailConversion responds as a server does when it does not trust the certificate of a CRD's conversion webhook. The
// argument is the kind and the version at which the objects are stored. Inject the fault at the paths of another
// version, such as "/apis/example.com/v2/*".
func FailConversion(stored schema.GroupVersionKind) Fault {
	message := fmt.Sprintf(
		`conversion webhook for %s failed: Post "https://webhook.default.svc:443/convert?timeout=30s": `+
			"tls: failed to verify certificate: x509: certificate signed by unknown authority",
		stored,
	)
	return Handler(func(w http.ResponseWriter, r *http.Request) {
		if isWatch(r) {
			transport.WriteStatus(w, http.StatusTooManyRequests, "storage is (re)initializing: "+message)
			return
		}
		transport.WriteStatus(w, http.StatusInternalServerError, message)
	})
}

// Hang accepts a request, and never responds.
func Hang() Fault {
	return Handler(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // until then net/http does not notice the client's leaving
		<-r.Context().Done()
	})
}

// Rewrite passes each response body through a function, for example to damage or truncate a document.
func Rewrite(change func(body []byte) []byte) Fault {
	return rewriteResponse(func(status int, body []byte) (int, []byte) { return status, change(body) })
}

func rewriteResponse(change func(status int, body []byte) (int, []byte)) Fault {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			r.Header.Del("If-None-Match") // the server's ETag is of the unchanged body
			r.Header.Del("Accept-Encoding")
			response := httptest.NewRecorder()
			next.ServeHTTP(response, r)
			status, body := change(response.Code, response.Body.Bytes())
			if w.Header().Set("Content-Type", response.Header().Get("Content-Type")); status != response.Code {
				w.Header().Set("Content-Type", "application/json")
			}
			w.WriteHeader(status)
			_, _ = w.Write(body)
		})
	}
}

// TakeDown makes a group-version fail as a dead aggregated API does, until undo
// is called: discovery marks it stale, and its own paths respond with 503.
func (s *Server) TakeDown(gv schema.GroupVersion) (undo func()) {
	root := pathtemplate.Root(gv.Group, gv.Version)
	return undoAll(
		s.Inject("/apis", Rewrite(func(body []byte) []byte { return markStale(body, gv) })),
		s.Inject(root, Status(http.StatusServiceUnavailable)),
		s.Inject(root+"/*", Status(http.StatusServiceUnavailable)),
		s.Inject("/openapi/v3"+root, Status(http.StatusServiceUnavailable)),
	)
}

func markStale(body []byte, gv schema.GroupVersion) []byte {
	listing := new(jsontree.Parser).Parse(body)
	if listing.Get("items") == nil {
		return body // legacy discovery has no such mark
	}
	for group := range listing.Get("items").All {
		for version := range group.Get("versions").All {
			if group.Get("metadata").Get("name").Text() == gv.Group && version.Get("version").Text() == gv.Version {
				version.Get("resources").Drop()
				version.Set("freshness", jsontree.NewString("Stale"))
			}
		}
	}
	return listing.Append(nil)
}
