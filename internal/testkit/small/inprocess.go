package small

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

// InProcess is the small cluster with no network, so that a test can run on synctest's clock.
type InProcess struct {
	recorded http.Handler

	mutex    sync.Mutex
	faults   map[string]fluenttest.Fault
	requests []string
}

// NewInProcess returns the cluster, with no faults.
func NewInProcess(tb testing.TB) *InProcess {
	tb.Helper()
	recorded, err := snapshot.Open(os.DirFS(testkit.Path("snapshot-format-1")))
	require.NoError(tb, err)
	return &InProcess{recorded: recorded, faults: map[string]fluenttest.Fault{}}
}

// Config returns a configuration for any client.
func (p *InProcess) Config() *rest.Config {
	return &rest.Config{Host: "http://in-process.invalid", Transport: p}
}

// Set puts a fault at a path, or at all that start so if it ends in "*". Nil removes it.
func (p *InProcess) Set(path string, fault fluenttest.Fault) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.faults[path] = fault
}

// Requests returns the paths that were asked for since it was last called.
func (p *InProcess) Requests() (paths []string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	paths, p.requests = p.requests, nil
	return paths
}

// RoundTrip answers when the handler returns, so a stream comes all at once.
func (p *InProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mutex.Lock()
	handler := p.recorded
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(p.faults))) { // the widest is outermost
		prefix, isPrefix := strings.CutSuffix(path, "*")
		if p.faults[path] != nil && (r.URL.Path == path || isPrefix && strings.HasPrefix(r.URL.Path, prefix)) {
			handler = p.faults[path](handler)
		}
	}
	p.requests = append(p.requests, r.URL.Path)
	p.mutex.Unlock()

	recorder, served := httptest.NewRecorder(), r.Clone(r.Context())
	served.Body = cmp.Or(r.Body, io.ReadCloser(http.NoBody))
	handler.ServeHTTP(recorder, served)
	response := recorder.Result()
	response.Request = r
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return response, nil
}
