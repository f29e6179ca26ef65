//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestHealLeavesStreamsAndExitStatusToTheCommand(t *testing.T) {
	file := kubeconfig(t, small.Serve(t))
	for _, tc := range []struct {
		args           []string
		exit           int
		stdout, stderr string // regular expressions
	}{
		{[]string{"--", "sh", "-c", "cat; echo warning >&2; exit 7"}, 7, "^input$", "^warning\n$"},
		{[]string{"echo", "--context", "-o", "x"}, 0, "^--context -o x\n$", "^$"},
		{[]string{"--", "sh", "-c", "kill -KILL $$"}, 137, "^$", "^$"},
		{[]string{"--", "sh", "-c", `cat "$KUBECONFIG"`}, 0, "(?s)namespace: home.*current-context: lab", "^$"},
		{[]string{"-n", "shop", "--", "sh", "-c", `cat "$KUBECONFIG"`}, 0, "namespace: shop", "^$"},
		{[]string{"true", "--kubeconfig=other"}, 0, "^$", "^kubefluent: .*goes around the proxy.*heal --kubeconfig other"},
		{[]string{"true", "--kube-context", "other"}, 0, "^$", `only the context "lab".*heal --context other`},
		{[]string{"true", "--kube-context", "lab", "--", "--kubeconfig"}, 0, "^$", "^$"},
		{[]string{"--strict", "sh", "-c", `echo >> "$KUBECONFIG"`}, 0, "^$", "run the command without heal"},
		{[]string{"--"}, 2, "^$", "no command to run"},
		{[]string{"--", "no-such-program"}, 2, "^$", `could not start.*"no-such-program"`},
		{[]string{"--", file}, 2, "^$", "could not start.*permission denied"},
		{[]string{"--context", "absent", "--", "echo", "ran"}, 2, "^$", "reading the kubeconfig"},
	} {
		var stdout, stderr bytes.Buffer
		exit := run(t.Context(), append([]string{"heal", "--kubeconfig", file, "--context", "lab"}, tc.args...),
			strings.NewReader("input"), &stdout, &stderr)
		assert.Equal(t, tc.exit, exit, tc.args)
		assert.Regexp(t, tc.stdout, stdout.String(), tc.args)
		assert.Regexp(t, tc.stderr, stderr.String(), tc.args)
	}
}

// TestHealRelaysSignals starts itself as the whole program, so that the signals reach nothing else.
func TestHealRelaysSignals(t *testing.T) {
	if file := os.Getenv("HEAL_TEST_KUBECONFIG"); file != "" {
		const script = `for s in INT QUIT USR1 USR2 ALRM; do trap "echo $s" $s; done; trap "exit 9" TERM; echo "$KUBECONFIG"; while sleep 0.02; do :; done`
		os.Args = []string{"kubefluent", "heal", "--kubeconfig", file, "--context", "lab", "--", "sh", "-c", script}
		main()
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "HEAL_TEST_KUBECONFIG="+kubeconfig(t, small.Serve(t)))
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	private := lines.Text()

	for name, signal := range map[string]os.Signal{"INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "ALRM": syscall.SIGALRM} {
		for range 2 {
			require.NoError(t, cmd.Process.Signal(signal))
			require.True(t, lines.Scan())
			assert.Equal(t, name, lines.Text())
		}
	}
	require.FileExists(t, private)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	_, _ = io.Copy(io.Discard, output)
	require.EqualError(t, cmd.Wait(), "exit status 9")
	assert.NoFileExists(t, private)
}

func TestHealsNotesAreBrief(t *testing.T) {
	var out strings.Builder
	notes := &healNotes{out: &out}
	for i := range 60 {
		slog.New(notes).
			Warn("", "warning", diag.Warning{APIService: fmt.Sprint("v1.g", i/2), Message: "\x1b[2J", Action: diag.Repaired})
	}
	slog.New(notes).Warn("", "warning", diag.Warning{Message: "built from v3", Action: diag.FellBack})
	notes.finish()
	assert.Equal(t, maxNotes+2, strings.Count(out.String(), "\n"))
	assert.Contains(t, out.String(), "built from v3")
	assert.Contains(t, out.String(), "50 other faults")
	testkit.AssertPrintable(t, out.String())
}
