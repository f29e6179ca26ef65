package diag

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/text"
)

// Action is what kubefluent did about a fault.
type Action string

// The actions.
const (
	Repaired   Action = "repaired"    // the meaning was certain, so the piece was repaired
	Skipped    Action = "skipped"     // the piece was left out
	Kept       Action = "kept"        // the piece stays as it is
	FellBack   Action = "fell-back"   // another source or method was used
	Broken     Action = "broken"      // the doctor found a fault
	AtRisk     Action = "at-risk"     // the doctor found something that may become one
	NotChecked Action = "not-checked" // the doctor could not tell
)

// Warning describes one fault, and what kubefluent did about it.
//
// Its fields may hold text from a server. [Warning.String] and
// [Warnings.String] make that text safe for a terminal.
type Warning struct {
	Code   Code   `json:"code"`
	Action Action `json:"action"`
	// Subject is the endpoint, schema or object.
	Subject string `json:"subject"`
	// Source is the URL path or the file in which the fault was seen.
	Source string `json:"source"`
	// Pointer is the place within Source, as an RFC 6901 JSON pointer.
	Pointer string `json:"pointer"`
	// APIService is the owner, such as "v1alpha1.tap.example.com", when known.
	APIService string `json:"apiService"`
	Message    string `json:"message"`
	Remedy     string `json:"remedy"`
	// Evidence is what the doctor saw, often in the server's own words.
	Evidence string `json:"evidence,omitempty"`
	// Versions are the API versions that a doctor's finding affects.
	Versions []string `json:"versions,omitempty"`
	// Culprit names the cause that several findings of the doctor can share, such as "Service shop/webhook". It is ""
	// if the cause is the subject itself.
	Culprit string `json:"culprit,omitempty"`

	_ struct{} // forbids unkeyed literals, so that the struct can grow
}

// String returns the warning on one line.
func (w Warning) String() string {
	parts := slices.Compact([]string{w.APIService, cmp.Or(w.Subject, w.Source), w.Message})
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	line := fmt.Sprintf("%s (%s, %s). %s", strings.Join(parts, ": "), w.label(), w.Code, w.Remedy)
	return text.Line(strings.TrimSpace(line))
}

// label returns the word that introduces the warning to people.
func (w Warning) label() Action {
	if w.Code == ServerWarning { // kubefluent did nothing about it, so "kept" would mislead
		return "warning"
	}
	return w.Action
}

// LogValue implements [slog.LogValuer]. It returns the fields that are set, under their JSON names.
func (w Warning) LogValue() slog.Value {
	attrs := []slog.Attr{
		slog.String("code", string(w.Code)),
		slog.String("action", string(w.Action)),
		slog.String("subject", w.Subject),
		slog.String("source", w.Source),
		slog.String("pointer", w.Pointer),
		slog.String("apiService", w.APIService),
		slog.String("message", w.Message),
		slog.String("remedy", w.Remedy),
		slog.String("evidence", w.Evidence),
		slog.String("versions", strings.Join(w.Versions, ",")),
		slog.String("culprit", w.Culprit),
	}
	return slog.GroupValue(slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.String() == "" })...)
}

// Warnings is a list of warnings. It is not an error; see [Warnings.Err].
type Warnings []Warning

// Only returns the warnings that have one of the codes.
func (ws Warnings) Only(codes ...Code) Warnings {
	return slices.DeleteFunc(slices.Clone(ws), func(w Warning) bool { return !slices.Contains(codes, w.Code) })
}

// Without returns the warnings that have none of the codes.
func (ws Warnings) Without(codes ...Code) Warnings {
	return slices.DeleteFunc(slices.Clone(ws), func(w Warning) bool { return slices.Contains(codes, w.Code) })
}

// Err returns the warnings as a [*StrictError], or nil if there are none.
func (ws Warnings) Err() error {
	if len(ws) == 0 {
		return nil
	}
	return &StrictError{Warnings: ws}
}

// StrictError holds the warnings that the caller chose not to tolerate.
type StrictError struct {
	Warnings Warnings

	_ struct{}
}

func (e *StrictError) Error() string {
	return fmt.Sprintf("strict mode refuses %s:\n%s", text.Count(len(e.Warnings), "warning"),
		strings.TrimSpace(e.Warnings.String()))
}
