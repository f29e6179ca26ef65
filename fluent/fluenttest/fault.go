package fluenttest

import (
	"io"
	"net/http"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/snapshot"
)

// Fault changes how a path answers. It is ordinary middleware, so you can write your own.
type Fault func(next http.Handler) http.Handler

// Handler answers with a handler of yours.
func Handler(handler http.HandlerFunc) Fault {
	return func(http.Handler) http.Handler { return handler }
}

// Status answers with a status code, in the body that an API server would give it.
func Status(code int) Fault {
	return Handler(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = w.Write(snapshot.StatusBody(code, http.StatusText(code)))
	})
}

// Hang accepts a request, and never answers it.
func Hang() Fault {
	return Handler(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // until then net/http does not notice the client's leaving
		<-r.Context().Done()
	})
}

// Rewrite passes each body through a function: to damage a document, or to cut it short.
func Rewrite(change func(body []byte) []byte) Fault {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			r.Header.Del("If-None-Match") // the recorded ETag is of the unchanged body
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
			w.WriteHeader(answer.Code)
			_, _ = w.Write(change(answer.Body.Bytes()))
		})
	}
}

// TakeDown makes a group-version fail as a dead aggregated API does, until undo
// is called: discovery marks it stale, and its own paths answer 503.
func (s *Server) TakeDown(gv schema.GroupVersion) (undo func()) {
	root := pathtemplate.Root(gv.Group, gv.Version)
	undos := []func(){
		s.Inject("/apis", Rewrite(func(body []byte) []byte { return markStale(body, gv) })),
		s.Inject(root, Status(http.StatusServiceUnavailable)),
		s.Inject(root+"/*", Status(http.StatusServiceUnavailable)),
		s.Inject("/openapi/v3"+root, Status(http.StatusServiceUnavailable)),
	}
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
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
