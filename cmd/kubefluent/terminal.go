package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"golang.org/x/term"

	"github.com/kubefluent/kubefluent/internal/text"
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
	cautionWords = regexp.MustCompile(
		`(?m)(^  (?:repaired|kept|fell-back|at-risk|not-checked)\b| (?:pruned|unchecked)$)`,
	)
	removedLines = regexp.MustCompile(`(?m)^-.*$`)
	addedLines   = regexp.MustCompile(`(?m)^\+.*$`)
)

func takesColor(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == ""
}

// colorize marks the verdicts in a page that is bound for a terminal.
func colorize(w io.Writer, page string) string {
	if !takesColor(w) {
		return page
	}
	return cautionWords.ReplaceAllString(badWords.ReplaceAllString(page, "\x1b[31m${1}\x1b[0m"), "\x1b[33m${1}\x1b[0m")
}

func colorizeDiff(w io.Writer, diff string) string {
	if !takesColor(w) {
		return diff
	}
	return addedLines.ReplaceAllString(
		removedLines.ReplaceAllString(diff, "\x1b[31m${0}\x1b[0m"),
		"\x1b[32m${0}\x1b[0m",
	)
}

// showLine replaces the line of progress on a terminal. It is cut to fit, because a line that wraps cannot be cleared.
func (a *app) showLine(line string) {
	const narrowest, ellipsis = 20, 4
	width := 80
	if file, ok := a.stderr.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns >= narrowest {
			width = columns
		}
	}
	fmt.Fprint(a.stderr, clearLine+text.Clip(text.Line(line), width-ellipsis))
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
