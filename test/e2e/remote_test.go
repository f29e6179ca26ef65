package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/exec"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/remote"
)

func (s site) runningPod(t *testing.T) remote.Pod {
	t.Helper()
	_, err := s.in("pods").
		Create(t.Context(), object(t, `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {nodeName: node, containers: [{name: c, image: i}]}}`))
	require.NoError(t, err)
	return remote.Pod{Namespace: s.namespace, Name: "p"}
}

func TestLogsStream(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		log, err := s.in("pods").
			Logs(t.Context(), s.runningPod(t).Name, fluent.LogOptions{Follow: true, TailLines: 7, Since: time.Minute})
		require.NoError(t, err)
		defer log.Close()
		line, err := bufio.NewReader(log).ReadString('\n') // the stream is still open
		require.NoError(t, err)
		assert.Equal(t, "follow=true&sinceSeconds=60&tailLines=7\n", line)
	})
}

func TestExec(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		pod := s.runningPod(t)
		var out bytes.Buffer
		require.NoError(t, remote.Exec(t.Context(), s.Client, pod, remote.Command{
			Args: []string{"cat"}, Stdin: strings.NewReader("hello"), Stdout: &out,
		}))
		assert.Equal(t, "hello", out.String())

		out.Reset()
		err := remote.Exec(t.Context(), s.Client, pod, remote.Command{Args: []string{"say", "a b&c"}, Stderr: &out})
		var exit exec.ExitError
		require.ErrorAs(t, err, &exit)
		assert.Equal(t, 3, exit.ExitStatus())
		assert.Equal(t, "say|a b&c", out.String())

		pod.Name = "absent"
		require.ErrorContains(t, remote.Exec(t.Context(), s.Client, pod, remote.Command{Args: []string{"cat"}}),
			"not found")
	})
}

func TestPortForward(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		ctx, stop := context.WithCancel(t.Context())
		echo := make([]byte, len("ping"))
		err := remote.Forward(ctx, s.Client, s.runningPod(t), remote.Port{Remote: 80, Ready: func(address string) {
			defer stop()
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			require.NoError(t, err)
			defer conn.Close()
			fmt.Fprint(conn, "ping")
			_, err = io.ReadFull(conn, echo)
			require.NoError(t, err)
		}})
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, "ping", string(echo))
	})
}
