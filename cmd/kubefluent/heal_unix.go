//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// relayedSignals catches the signals that are meant for the command, until stop is called.
func relayedSignals() (_ <-chan os.Signal, stop func()) {
	relayed, dropped := make(chan os.Signal, 8), make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		if !signal.Ignored(s) { // under nohup, the command inherits that
			signal.Notify(relayed, s)
		}
	}
	// A terminal sends these to the command too, and many programs take a second one as an order to stop at once.
	keyboard := relayed
	if isInForeground() {
		keyboard = dropped
	}
	signal.Notify(keyboard, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGWINCH)
	signal.Notify(dropped, syscall.SIGPIPE) // a closed stderr must not end the proxy
	return relayed, func() {
		signal.Stop(relayed)
		signal.Stop(dropped)
	}
}

func isInForeground() bool {
	own, _ := unix.Getpgid(0)
	for _, stream := range []int{unix.Stdin, unix.Stdout, unix.Stderr} {
		if foreground, err := unix.IoctlGetInt(stream, unix.TIOCGPGRP); err == nil && foreground == own {
			return true
		}
	}
	return false
}
