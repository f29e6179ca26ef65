package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// changeReport shows a run that changes a cluster: the findings about its input, its progress, and its result.
type changeReport struct {
	*app
	isDryRun bool
	// findings are those that were not shown yet.
	findings diag.Warnings
	// shownAt is when the run began, or when a log last got a line of progress.
	shownAt time.Time
}

// follow sets the callbacks that show a run. The total is the number of documents, or 0 if the run only deletes.
func (a *app) follow(options *apply.Options, total int) *changeReport {
	r := &changeReport{app: a, isDryRun: options.DryRun, shownAt: time.Now()}
	options.OnWarning = func(w diag.Warning) {
		if isFinding(w) {
			r.findings = append(r.findings, w)
		}
	}
	done := 0
	options.OnChange = func(change apply.Change) {
		r.showFindings()
		if done++; done <= total {
			r.showProgress(fmt.Sprintf("[%d/%d] %s", done, total, change))
		} else {
			r.showProgress(change.String())
		}
	}
	options.OnWait = func(pending []apply.Change) {
		if len(pending) > 0 {
			first, count := pending[0], text.Count(len(pending), "object")
			r.showProgress(fmt.Sprintf("waiting for %s: %s %s is %v", count, first.Kind, first.Name, first.Err))
		}
	}
	return r
}

func isFinding(w diag.Warning) bool {
	return w.Action == diag.Broken || w.Action == diag.AtRisk
}

// showFindings makes one note of several missing CA bundles, which an add-on usually fills in itself when it starts.
func (r *changeReport) showFindings() {
	if missing := r.findings.Only(diag.CABundleMissing); len(missing) > 1 {
		var names []string
		for _, w := range missing {
			names = append(names, w.Subject)
		}
		const format = "note: %s have no caBundle, and fail until one is injected: %s. For details, run `kubefluent doctor -f`."
		note := fmt.Sprintf(format, text.Count(len(missing), "backend"), text.List(slices.Compact(names), 3))
		fmt.Fprintln(r.stderr, text.Line(note))
		r.findings = r.findings.Without(diag.CABundleMissing)
	}
	r.printWarnings(r.findings)
	r.findings = nil
}

// showProgress gives a log a plain line now and then, and none if the work is short.
func (r *changeReport) showProgress(line string) {
	const longest = 300
	switch {
	case isTerminal(r.stderr):
		r.showLine(line)
	case time.Since(r.shownAt) >= logPatience:
		fmt.Fprintln(r.stderr, text.Clip(text.Line(line), longest))
		r.shownAt = time.Now()
	}
}

var actionOrder = []apply.Action{
	apply.Created, apply.Configured, apply.Recreated, apply.Unchanged, apply.Pruned, apply.Skipped, apply.Failed,
}

// end prints the result, and returns the command's error.
func (r *changeReport) end(result *apply.Result, runErr error) error {
	if isTerminal(r.stderr) {
		fmt.Fprint(r.stderr, clearLine)
	}
	r.showFindings()
	err := r.print(result, func(w io.Writer) {
		r.printWarnings(slices.DeleteFunc(slices.Clone(result.Warnings), isFinding))
		counts := map[apply.Action]int{}
		for _, change := range result.Changes {
			fmt.Fprintln(w, change)
			fmt.Fprint(w, colorizeDiff(r.stdout, change.Diff))
			counts[change.Action]++
		}
		var totals []string
		for _, action := range actionOrder {
			if counts[action] > 0 {
				totals = append(totals, fmt.Sprintf("%d %s", counts[action], action))
			}
		}
		if len(totals) == 0 && runErr != nil {
			return
		}
		fmt.Fprintf(w, "%s.\n", cmp.Or(strings.Join(totals, ", "), "No changes"))
		if r.isDryRun {
			fmt.Fprintln(w, "This was a dry run; nothing was stored.")
		}
	})
	some, hasFailures := errors.AsType[*apply.FailedError](runErr)
	if hasFailures && !errors.As(runErr, new(*apply.WaitError)) { // each is listed above
		runErr = fmt.Errorf("%s failed", text.Count(len(some.Changes), "object"))
	}
	return cmp.Or(failed(runErr), err, r.tolerate(result.Warnings))
}
