package fluent_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clientmetrics "k8s.io/client-go/tools/metrics"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

// observer stands in for client-go's global metrics and its default warning handler, and keeps what concerns one server.
type observer struct {
	mutex sync.Mutex
	seen  map[string][]string // by host
}

var observed = func() *observer {
	o := &observer{seen: map[string][]string{}}
	clientmetrics.Register(clientmetrics.RegisterOpts{RequestResult: o, RequestLatency: o})
	rest.SetDefaultWarningHandler(o)
	return o
}()

func (o *observer) note(host, what string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.seen[host] = append(o.seen[host], what)
}

func (o *observer) take(host string) []string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	defer delete(o.seen, host)
	return o.seen[host]
}

func (o *observer) Increment(_ context.Context, code, method, host string) {
	o.note(host, method+" "+code)
}

func (o *observer) Observe(_ context.Context, method string, u url.URL, _ time.Duration) {
	o.note(u.Host, method+" "+u.Path)
}

func (o *observer) HandleWarningHeader(_ int, _, host string) { o.note(host, "warning") }

func TestACallIsCountedTimedAndHeardAsInClientGo(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusForbidden} {
		server := small.Serve(t)
		config, host := server.Config(), strings.TrimPrefix(server.Config().Host, "http://")
		config.Timeout = 30 * time.Second
		server.Inject(podsPath+"/a", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Warning", `299 - "`+host+`"`)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"Pod"}`)
		}))
		pods := connect(t, config).Resource("pods").Namespace("ns")
		assert.Contains(t, observed.take(host), "GET 200", "loading counts too")
		server.Requests()

		_, _ = dynamic.NewForConfigOrDie(config).
			Resource(corev1.SchemeGroupVersion.WithResource("pods")).
			Namespace("ns").
			Get(t.Context(), "a", metav1.GetOptions{})
		want, wantRequests := observed.take(host), server.Requests()
		require.Len(t, want, 3)
		_, _ = pods.Get(t.Context(), "a")
		assert.ElementsMatch(t, want, observed.take(host))
		assert.Equal(t, wantRequests, server.Requests())
	}
}

func TestSigningInIsNotTheServersSilence(t *testing.T) {
	recorded, err := snapshot.Open(os.DirFS(testkit.Path("snapshot-format-1")))
	require.NoError(t, err)
	server := httptest.NewTLSServer(recorded)
	defer server.Close()
	config := &rest.Config{
		Host:            server.URL,
		TLSClientConfig: rest.TLSClientConfig{Insecure: true},
		ExecProvider: &clientcmdapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command:         "sh",
			Args: []string{
				"-c",
				`sleep 2.5; echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t"}}'`,
			},
		},
	}
	c := connect(t, config, discovery.WithGroupTimeout(time.Second/2), discovery.WithClusterTimeout(2*time.Second))
	assert.Equal(t, "v1.30.0", c.Catalog().ServerVersion())
	assert.Empty(t, c.Warnings())

	config.ExecProvider.Args = []string{"-c", "exit 1"}
	_, err = fluent.New(t.Context(), config)
	require.ErrorContains(t, err, "credential plugin failed")
}
