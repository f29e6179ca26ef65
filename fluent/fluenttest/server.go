// Package fluenttest is an API server for tests. It serves the discovery and OpenAPI documents of a recorded cluster,
// and fails in the ways that you choose.
//
// Record a snapshot with `kubefluent snapshot DIR`, or start from [Sample].
//
// The server only replays a recording. It stores no objects, so a request for an object fails with 501 unless you
// inject a [Handler] for it. It checks no credentials, and it serves only JSON. For real behaviour, use envtest, and
// put [NewProxy] in front of it to inject the same faults.
package fluenttest

import (
	"context"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// Server listens on loopback, and serves a snapshot or forwards requests to a real server. It is safe for concurrent
// use.
type Server struct {
	server   *httptest.Server
	upstream http.Handler
	isProxy  bool

	mutex      sync.Mutex
	injections []*injection
	requests   []string
	watches    map[*http.Request]context.CancelFunc
}

type injection struct {
	path  string
	fault Fault
}

// NewServer starts a server, which the caller closes.
func NewServer(files fs.FS) (*Server, error) {
	recorded, err := snapshot.Open(files)
	if err != nil {
		return nil, err
	}
	return start(recorded, false), nil
}

// NewProxy starts a server that forwards requests to a real API server, such as envtest's. The caller must close it.
// When a fault is injected or undone, the open watches at its path end, as they would in a real outage.
//
// Until the proxy is closed, any process that can reach loopback can use config's credentials through it. So use it
// only with test clusters.
func NewProxy(config *rest.Config) (*Server, error) {
	proxy, err := transport.NewProxy(config)
	if err != nil {
		return nil, err
	}
	return start(proxy, true), nil
}

func start(upstream http.Handler, isProxy bool) *Server {
	s := &Server{upstream: upstream, isProxy: isProxy, watches: map[*http.Request]context.CancelFunc{}}
	s.server = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

// Close ends every connection, hanging ones too, and stops the server.
func (s *Server) Close() {
	_ = s.server.Listener.Close() // so that no client reconnects in between
	s.server.CloseClientConnections()
	s.server.Close()
}

// Config returns a configuration for any client.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: s.server.URL}
}

// Inject puts a fault at a path, until undo is called. A path that ends in "*" matches each path with that prefix. If
// several faults match, the fault that was injected last sees the request first.
func (s *Server) Inject(path string, fault Fault) (undo func()) {
	return s.inject(&injection{path, fault}, s.isProxy)
}

func (s *Server) inject(added *injection, endsWatches bool) (undo func()) {
	change := func(edit func([]*injection) []*injection) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.injections = edit(slices.Clone(s.injections))
		for r, end := range s.watches {
			if endsWatches && added.covers(r) {
				end()
			}
		}
	}
	change(func(all []*injection) []*injection { return append(all, added) })
	return func() {
		change(func(all []*injection) []*injection {
			return slices.DeleteFunc(all, func(other *injection) bool { return other == added })
		})
	}
}

func (i *injection) covers(r *http.Request) bool {
	prefix, isPrefix := strings.CutSuffix(i.path, "*")
	return r.URL.Path == i.path || isPrefix && strings.HasPrefix(r.URL.Path, prefix)
}

func undoAll(undos ...func()) func() {
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}

// Requests returns the requests that have arrived since the last call of Requests, each as "GET /path?query".
func (s *Server) Requests() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	ctx, end := context.WithCancel(r.Context())
	defer end()
	s.mutex.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.RequestURI())
	injections := s.injections
	if isWatch(r) {
		s.watches[r] = end
	}
	s.mutex.Unlock()
	defer func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.watches, r)
	}()

	handler := s.upstream
	for _, injected := range injections {
		if injected.covers(r) {
			handler = injected.fault(handler)
		}
	}
	handler.ServeHTTP(w, r.WithContext(ctx))
}

func isWatch(r *http.Request) bool {
	watch, _ := strconv.ParseBool(r.URL.Query().Get("watch"))
	return watch
}
