package apply

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Action is what became of one object. In a dry run it is what would have.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	// Recreated is an object that was deleted and created again; see [RecreateAnnotation].
	Recreated Action = "recreated"
	Pruned    Action = "pruned"
	// Skipped is an object that has left the set, and that was kept all the same.
	Skipped Action = "skipped"
	Failed  Action = "failed"
)

// Change is the outcome for one object.
type Change struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Action     Action `json:"action"`
	// File and Line are zero for an object that is not in the input.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Diff is the unified diff of the object's YAML, if [Options.Diff] asks for it. It is safe for a terminal, and has none of a Secret's values.
	Diff string `json:"diff,omitempty"`
	// Err is why it failed or was skipped, or why the wait for it did not succeed.
	Err error `json:"-"`

	_ struct{}
}

// String returns the change on one line, safe for a terminal.
func (c Change) String() string {
	line := strings.TrimSpace(fmt.Sprintf("%s %s", c.id(), c.Action))
	if c.Err != nil && c.File != "" {
		line += fmt.Sprintf(": %s:%d", c.File, c.Line)
	}
	if c.Err != nil {
		line += ": " + c.Err.Error()
	}
	return text.Line(line)
}

func (c Change) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(c.APIVersion, c.Kind)
}

func (c Change) id() kinds.ID {
	return kinds.ID{Kind: c.kind().GroupKind(), Namespace: c.Namespace, Name: c.Name}
}

// MarshalJSON writes Err as text, under the key "error".
func (c Change) MarshalJSON() ([]byte, error) {
	type fields Change
	written := struct {
		fields
		Error string `json:"error"`
	}{fields: fields(c)}
	if c.Err != nil {
		written.Error = c.Err.Error()
	}
	return json.Marshal(written)
}

// Result is what a run did.
type Result struct {
	// Changes has one for each document, in order, and then those of the prune.
	Changes  []Change      `json:"changes"`
	Warnings diag.Warnings `json:"warnings"`

	_ struct{}
}

// FailedError means that some objects failed. The others were applied.
type FailedError struct {
	Changes []Change

	_ struct{}
}

func (e *FailedError) Error() string {
	const shown = 10
	return listChanges(text.Count(len(e.Changes), "object")+" failed:", e.Changes, shown)
}

// Unwrap returns each object's error.
func (e *FailedError) Unwrap() []error {
	return errorsOf(e.Changes)
}

// WaitError means that some objects did not become ready, or that some pruned ones did not go.
// If the time ran out, it is also a [context.DeadlineExceeded].
type WaitError struct {
	// Changes are those objects. Each one's Err says why.
	Changes []Change

	// cause is nil if an object has failed.
	cause error
}

func (e *WaitError) Error() string {
	heading := text.Count(len(e.Changes), "object") + " will not become ready:"
	if e.cause != nil {
		heading = fmt.Sprintf("waiting for %s: %v:", text.Count(len(e.Changes), "object"), e.cause)
	}
	pending := slices.Clone(e.Changes)
	for i := range pending {
		pending[i].Action = "" // so that the text is the same in each reconcile
	}
	return listChanges(heading, pending, len(pending))
}

// Unwrap returns each object's error, and why the wait ended.
func (e *WaitError) Unwrap() []error {
	if e.cause == nil {
		return errorsOf(e.Changes)
	}
	return append(errorsOf(e.Changes), e.cause)
}

func listChanges(heading string, changes []Change, shown int) string {
	lines := []string{heading}
	for _, change := range changes[:min(len(changes), shown)] {
		lines = append(lines, "  "+change.String())
	}
	if len(changes) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more", len(changes)-shown))
	}
	return strings.Join(lines, "\n")
}

func errorsOf(changes []Change) []error {
	errs := make([]error, len(changes))
	for i, change := range changes {
		errs[i] = change.Err
	}
	return errs
}
