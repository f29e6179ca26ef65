package fluent_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

const podsPath = "/api/v1/namespaces/ns/pods"

func connect(t *testing.T, config *rest.Config, options ...discovery.Option) *fluent.Client {
	t.Helper()
	c, err := fluent.New(t.Context(), config, options...)
	require.NoError(t, err)
	return c
}

// smallCluster returns a client, and its server with no request on record.
func smallCluster(t *testing.T) (*fluent.Client, *fluenttest.Server) {
	t.Helper()
	server := small.Serve(t)
	c := connect(t, server.Config())
	server.Requests()
	return c, server
}

// script serves each request with the next handler, and hangs when they run out.
func script(steps ...http.HandlerFunc) fluenttest.Fault {
	var mutex sync.Mutex
	return fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		step := fluenttest.Hang()(nil)
		if len(steps) > 0 {
			step, steps = steps[0], steps[1:]
		}
		mutex.Unlock()
		step.ServeHTTP(w, r)
	})
}

func say(format string, args ...any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, format, args...) }
}

func refuse(status int) http.HandlerFunc {
	return fluenttest.Status(status)(nil).ServeHTTP
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func pod(name string, resourceVersion int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"namespace":"ns","uid":"uid-%[1]s","resourceVersion":"%d"}}`, name,
		resourceVersion)
}
