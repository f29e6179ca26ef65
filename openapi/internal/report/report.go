// Package report keeps track of where a walk is in a document, and turns what it finds there into warnings that name the culprit.
package report

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/source"
)

// Log is where a walk is, and what it has found.
type Log struct {
	Doc *index.Document
	// Code is that of a fault at the current place.
	Code diag.Code
	// Faults are the publisher's. Losses are valid parts that OpenAPI 3.0 or a strict loader cannot take as they are.
	Faults, Losses diag.Warnings
	// Count counts faults, also those that are muted or past the limit.
	Count int
	Muted bool

	position []step
	lastPath struct{ path, methods string }
}

// step is a member's name or, if that is nil, an item's index.
type step struct {
	name  []byte
	index int
}

// Enter moves to a member.
func (l *Log) Enter(name []byte) { l.position = append(l.position, step{name: name}) }

// Children moves to each member or item of the current value in turn, and back.
func (l *Log) Children(n *jsontree.Node) iter.Seq[*jsontree.Node] {
	return func(yield func(*jsontree.Node) bool) {
		for i := range n.Children {
			if child := &n.Children[i]; child.Kind != jsontree.Dropped {
				l.position = append(l.position, step{child.Name, i})
				more := yield(child)
				if l.Leave(); !more {
					return
				}
			}
		}
	}
}

// Leave moves back to the parent.
func (l *Log) Leave() { l.position = l.position[:len(l.position)-1] }

// Truncate moves back to a depth.
func (l *Log) Truncate(depth int) { l.position = l.position[:depth] }

// Depth returns the number of steps from the root.
func (l *Log) Depth() int { return len(l.position) }

// MoveTo moves to a canonical reference.
func (l *Log) MoveTo(ref string) {
	l.position = l.position[:0]
	if steps, ok := strings.CutPrefix(ref, "#/"); ok {
		for name := range strings.SplitSeq(steps, "/") {
			l.Enter([]byte(index.Unescape(name)))
		}
	}
}

// Place returns the canonical reference of the current value.
func (l *Log) Place() string {
	return placeOf(l.position)
}

func placeOf(position []step) string {
	place := []byte("#")
	for _, s := range position {
		if place = append(place, '/'); s.name == nil {
			place = strconv.AppendInt(place, int64(s.index), 10)
		} else {
			place = append(place, index.Escape(string(s.name))...)
		}
	}
	return string(place)
}

// StepIs reports whether a step from the root has that name.
func (l *Log) StepIs(i int, name string) bool {
	return i < len(l.position) && string(l.position[i].name) == name
}

// Within reports whether a step to the current place has one of the names. Steps inside a schema do not count, because
// the publisher chooses the names of properties.
func (l *Log) Within(names ...string) bool {
	for _, s := range l.position {
		if name := string(s.name); slices.Contains(names, name) {
			return true
		} else if name == "schema" || name == "schemas" {
			break
		}
	}
	return false
}

// Here names the current value for a message.
func (l *Log) Here() string {
	if last := l.position[len(l.position)-1]; last.name != nil {
		return strconv.Quote(string(last.name))
	}
	return "an item"
}

// Repaired reports a fault whose meaning is certain.
func (l *Log) Repaired(format string, args ...any) {
	l.Warn(l.Code, diag.Repaired, format, args...)
}

// Skipped reports a fault that cannot be repaired. It returns false, which is what a rule returns for a node that it
// skips.
func (l *Log) Skipped(format string, args ...any) bool {
	l.Warn(l.Code, diag.Skipped, format, args...)
	return false
}

// PastLimit reports that a limit was exceeded. It returns false, as [Log.Skipped] does.
func (l *Log) PastLimit(what, limit string, value int) bool {
	l.Warn(diag.LimitExceeded, diag.Skipped, "%s is %v", what, &diag.LimitError{Limit: limit, Value: value})
	return false
}

// Warn reports a fault.
func (l *Log) Warn(code diag.Code, action diag.Action, format string, args ...any) {
	l.Count++
	l.add(&l.Faults, code, action, format, args)
}

// Lose reports a loss, and returns false.
func (l *Log) Lose(format string, args ...any) bool {
	l.add(&l.Losses, diag.NotConvertible, diag.Skipped, format, args)
	return false
}

// Adjust reports a valid part that is written in another way, with the same meaning.
func (l *Log) Adjust(format string, args ...any) {
	l.add(&l.Losses, diag.NotConvertible, diag.Repaired, format, args)
}

func (l *Log) add(list *diag.Warnings, code diag.Code, action diag.Action, format string, args []any) {
	limit := l.Doc.Limits.Warnings
	if l.Muted || len(*list) > limit {
		return
	}
	if len(*list) == limit {
		if list == &l.Faults { // many losses are no fault of the document, so that notice keeps their code
			code = diag.LimitExceeded
		}
		past := &diag.LimitError{Limit: "Warnings", Value: limit}
		*list = append(*list, l.Doc.Warning(code, diag.Skipped, "", "further warnings are %v", past))
		return
	}
	warning := l.Doc.Warning(code, action, l.Place()[1:], format, args...)
	subject, owner := l.culprit()
	warning.Subject, warning.APIService = text.Clip(subject, source.MaxMessage), owner
	*list = append(*list, warning)
}
