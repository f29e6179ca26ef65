package remote_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/remote"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

func TestNoRedirectIsFollowed(t *testing.T) {
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	defer server.Close()
	server.Inject("/api/v1/namespaces/*", fluenttest.Handler(testkit.NetworkFaults(t)["redirect"]))
	c, err := fluent.New(t.Context(), server.Config())
	require.NoError(t, err)
	pod := remote.Pod{Namespace: "ns", Name: "web"}
	require.Error(t, remote.Exec(t.Context(), c, pod, remote.Command{Args: []string{"true"}, Stdout: io.Discard}))
	require.Error(t, remote.Forward(t.Context(), c, pod, remote.Port{Remote: 80}))
	sent := fmt.Sprint(server.Requests())
	for _, request := range []string{"GET %s/exec", "POST %s/exec", "GET %s/portforward", "POST %s/portforward"} { // WebSocket, and then SPDY
		assert.Contains(t, sent, fmt.Sprintf(request, "/api/v1/namespaces/ns/pods/web"))
	}
}
