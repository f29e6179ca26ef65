package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/discovery/heal"
)

func (a *app) healCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "heal [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run kubectl, Helm or any other client with the cluster's OpenAPI documents repaired",
		Long: `Run a command through a private proxy on loopback, which repairs the cluster's OpenAPI documents.

The command gets a temporary KUBECONFIG with the name and the namespace of your context.
It keeps the standard streams and receives the signals, and heal exits with the command's exit status.`,
		Example: `  kubefluent heal -- helm install shop ./chart
  kubefluent heal --context staging -- kubectl apply -f manifests/
  kubefluent heal --demo -- kubectl explain deployments   # no cluster needed`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return fmt.Errorf("there is no command to run; the usage is: %s", cmd.UseLine())
			case a.spec != "":
				return errors.New("heal needs a cluster; to repair a file, use: kubefluent repair --spec FILE")
			}
			return a.heal(cmd.Context(), args)
		},
	}
	cmd.Flags().SetInterspersed(false) // the flags after the command's name are its own
	return cmd
}

func (a *app) heal(ctx context.Context, args []string) error {
	config, _, err := a.configure(needsDiscovery)
	if err != nil {
		return err
	}
	signals, stop := relayedSignals()
	defer stop()
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // from here on, the command decides what a signal means

	notes := &healNotes{out: a.stderr}
	command := exec.CommandContext(ctx, args[0], args[1:]...) //nolint:gosec // running the user's command is the job
	command.Stdin, command.Stdout, command.Stderr = a.stdin, a.stdout, a.stderr
	if _, isFile := a.stderr.(*os.File); !isFile {
		command.Stderr = notes // only a file is safe for two writers
	}
	endWithParent(command)
	err = heal.Run(ctx, config, command, heal.RunOptions{
		Options: heal.Options{
			Logger:         slog.New(notes),
			Limits:         a.limits,
			GroupTimeout:   a.requestTimeout,
			ClusterTimeout: a.requestTimeout,
		},
		ContextName: a.contextName(),
		Namespace:   a.namespace,
		Signals:     signals,
	})
	warnings := notes.finish()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return statusOf(exit)
	} else if err != nil {
		return err
	}
	if a.strict && len(warnings) > 0 { // tolerate would count only those that were shown
		return failed(errors.New("--strict is set, and heal had to work around faults"))
	}
	return nil
}

// contextName returns "" if there is no kubeconfig, as within a cluster.
func (s *source) contextName() string {
	if s.context != "" || s.demo || s.snapshot != "" {
		return s.context
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	if config, err := rules.Load(); err == nil {
		return config.CurrentContext
	}
	return ""
}

// statusOf reports death by a signal as shells do.
func statusOf(exit *exec.ExitError) exitStatus {
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(exit.ExitCode())
}
