package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// maxNotes keeps the command's own output in view.
const maxNotes = 10

// healNotes is a [slog.Handler] that prints the first fault of each add-on, and counts the rest.
type healNotes struct {
	out io.Writer

	mutex    sync.Mutex
	shown    diag.Warnings
	hidden   int
	finished bool
}

func (n *healNotes) Enabled(context.Context, slog.Level) bool { return true }
func (n *healNotes) WithAttrs([]slog.Attr) slog.Handler       { return n }
func (n *healNotes) WithGroup(string) slog.Handler            { return n }

func (n *healNotes) Handle(_ context.Context, record slog.Record) error {
	if record.Level == slog.LevelInfo { // advice on how to run the command
		_, err := fmt.Fprintln(n, "kubefluent:", text.Line(record.Message))
		return err
	}
	for attr := range record.Attrs {
		if warning, ok := attr.Value.Any().(diag.Warning); ok {
			n.note(warning)
		}
	}
	return nil
}

func (n *healNotes) note(w diag.Warning) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	repeats := slices.ContainsFunc(n.shown, func(shown diag.Warning) bool { return shown.APIService == w.APIService })
	if n.finished || w.Action != diag.FellBack && (repeats || len(n.shown) >= maxNotes) {
		n.hidden++
		return
	}
	n.shown, w.Remedy = append(n.shown, w), ""
	fmt.Fprintln(n.out, "kubefluent:", w)
}

// Write passes the command's output on, between notes.
func (n *healNotes) Write(data []byte) (int, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.out.Write(data)
}

// finish says how many faults were not shown, and returns those that were.
func (n *healNotes) finish() diag.Warnings {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.finished = true; n.hidden > 0 {
		fmt.Fprintf(n.out, "kubefluent: worked around %s; see `kubefluent load` and `kubefluent doctor`\n",
			text.Count(n.hidden, "other fault"))
	}
	return n.shown
}
