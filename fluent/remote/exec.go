package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"

	"github.com/kubefluent/kubefluent/fluent"
)

// Command is the program to run, and its standard streams.
type Command struct {
	// Args are the program and its arguments. No shell reads them.
	Args []string
	// Container may be "" if the pod has only one.
	Container string
	// A stream that is nil is not opened.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// TTY gives the command a terminal, which merges Stderr into Stdout.
	TTY bool

	_ struct{}
}

// Exec runs a command in a pod, and waits for it to end. A status other than
// zero is an ExitError of k8s.io/client-go/util/exec.
func Exec(ctx context.Context, c *fluent.Client, pod Pod, command Command) error {
	if len(command.Args) == 0 {
		return errors.New("there is no command to run")
	}
	config, address, err := pod.address(c, "exec")
	if err != nil {
		return err
	}
	address.RawQuery = url.Values{
		"command": command.Args, "container": {command.Container}, "tty": {strconv.FormatBool(command.TTY)},
		"stdin": {strconv.FormatBool(command.Stdin != nil)}, "stdout": {strconv.FormatBool(command.Stdout != nil)},
		"stderr": {strconv.FormatBool(command.Stderr != nil && !command.TTY)},
	}.Encode()

	webSocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return err
	}
	// The plain constructor would follow a redirect to another host, with the token.
	older, err := remotecommand.NewSPDYExecutorRejectRedirects(transport, upgrader, http.MethodPost, address)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(webSocket, older, shouldFallBack)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{
		Stdin:  command.Stdin,
		Stdout: command.Stdout,
		Stderr: command.Stderr,
		Tty:    command.TTY,
	})
}
