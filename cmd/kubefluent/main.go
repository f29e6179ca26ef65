// Command kubefluent loads, calls, checks and diagnoses a cluster's API, even if parts of it are broken.
//
// Try it with no cluster:
//
//	kubefluent load --demo
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubefluent/kubefluent/internal/text"
)

// The exit codes.
const (
	exitDone        = 0
	exitFailed      = 1 // something that was asked for failed, is invalid or is broken
	exitUnusable    = 2 // bad usage, or nothing could be loaded
	exitChanged     = 3 // under --exit-code
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// failure is an error that is not one of usage or of loading.
type failure struct{ error }

// failed marks an error, if there is one, as exit code 1.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// exitStatus is an exit code that needs no message, such as that of another program.
type exitStatus int

func (s exitStatus) Error() string {
	return fmt.Sprintf("exit status %d", int(s))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	switch status, isForeign := errors.AsType[exitStatus](err); {
	case err == nil:
		return exitDone
	case isForeign:
		return int(status)
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "kubefluent: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "kubefluent:", text.Lines(err.Error()))
	if errors.As(err, new(failure)) {
		return exitFailed
	}
	return exitUnusable
}
