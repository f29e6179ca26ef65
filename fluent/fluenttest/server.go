// Package fluenttest is an API server for tests. It describes itself as a
// recorded cluster did, and breaks in the ways that you choose.
//
// Record a snapshot with `kubefluent snapshot DIR`, or start from [Sample].
//
// It is a recording, not a simulation. It stores no objects, so a call for
// one fails with 501 unless you inject a [Handler] for it. It checks no
// credentials, and it speaks JSON only. For real behaviour, use envtest.
package fluenttest

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/demo"
	"github.com/kubefluent/kubefluent/internal/snapshot"
)

// Sample returns a recording of Kubernetes 1.34 with a few faulty add-ons, the one behind `kubefluent --demo`.
// It can also list its namespaces, and its add-ons' widgets in "default".
func Sample() fs.FS {
	return demo.Files()
}

// Server serves a snapshot on loopback. It is safe for concurrent use.
type Server struct {
	server   *httptest.Server
	recorded http.Handler

	mutex      sync.Mutex
	injections []*injection
	requests   []string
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
	s := &Server{recorded: recorded}
	s.server = httptest.NewServer(http.HandlerFunc(s.serve))
	return s, nil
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

// Inject puts a fault at a path, until undo is called. A path that ends in "*"
// stands for all that start so. A later fault sees a request before an earlier one.
func (s *Server) Inject(path string, fault Fault) (undo func()) {
	added := &injection{path, fault}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.injections = append(slices.Clip(s.injections), added)
	return func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.injections = slices.DeleteFunc(slices.Clone(s.injections), func(other *injection) bool { return other == added })
	}
}

// Requests returns those that came since it was last called, each as "GET /path?query".
func (s *Server) Requests() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.RequestURI())
	injections := s.injections
	s.mutex.Unlock()

	handler := s.recorded
	for _, injected := range injections {
		prefix, isPrefix := strings.CutSuffix(injected.path, "*")
		if r.URL.Path == injected.path || isPrefix && strings.HasPrefix(r.URL.Path, prefix) {
			handler = injected.fault(handler)
		}
	}
	handler.ServeHTTP(w, r)
}
