package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"golang.org/x/term"
)

const (
	clearLine = "\r\x1b[K"
	// A terminal shows a sign of life almost at once; a log gets one line, and only if the wait is long.
	terminalTick = 400 * time.Millisecond
	logPatience  = 3 * time.Second
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

var (
	badWords     = regexp.MustCompile(`(?m)(^  (?:skipped|broken)\b| (?:failed|invalid)(?::|$))`)
	cautionWords = regexp.MustCompile(`(?m)(^  (?:repaired|kept|fell-back|at-risk|not-checked)\b| (?:pruned|unchecked)$)`)
)

// colorize marks the verdicts in a page that is bound for a terminal.
func colorize(w io.Writer, page string) string {
	if !isTerminal(w) || os.Getenv("NO_COLOR") != "" {
		return page
	}
	return cautionWords.ReplaceAllString(badWords.ReplaceAllString(page, "\x1b[31m${1}\x1b[0m"), "\x1b[33m${1}\x1b[0m")
}

// showProgress says on stderr that something is going on, until stop is called.
func (a *app) showProgress(doing string) (stop func()) {
	live, tick := isTerminal(a.stderr), logPatience
	if live {
		tick = terminalTick
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for start := time.Now(); ; {
			select {
			case <-stopping:
				return
			case <-time.After(tick):
			}
			if !live {
				fmt.Fprintf(a.stderr, "still %s…\n", doing)
				return
			}
			fmt.Fprintf(a.stderr, "%s%s… %ds", clearLine, doing, int(time.Since(start).Seconds()))
		}
	}()
	return func() {
		close(stopping)
		if <-stopped; live {
			fmt.Fprint(a.stderr, clearLine)
		}
	}
}
