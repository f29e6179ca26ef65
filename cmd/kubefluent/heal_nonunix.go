//go:build !unix

package main

import (
	"os"
	"os/signal"
)

// relayedSignals relays none, since a console interrupts the command itself. It only keeps the proxy alive meanwhile.
func relayedSignals() (_ <-chan os.Signal, stop func()) {
	dropped := make(chan os.Signal, 1)
	signal.Notify(dropped, os.Interrupt)
	return nil, func() { signal.Stop(dropped) }
}
