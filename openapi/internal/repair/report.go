package repair

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/text"
)

// maxMessage keeps a huge key or value from making a huge warning.
const maxMessage = 400

// report is where a walk is, and what it has found.
type report struct {
	position   []step
	code       diag.Code // of the nearest enclosing shape that has one
	faults     diag.Warnings
	faultCount int // also counts those that are muted or past the limit
	muted      bool
}

// step is a member's name or, if index is not negative, an item's index.
type step struct {
	name  []byte
	index int
}

func (r *report) moveTo(ref string) {
	r.position = r.position[:0]
	for name := range strings.SplitSeq(strings.TrimPrefix(ref, "#/"), "/") {
		r.position = append(r.position, step{[]byte(pointerUnescaper.Replace(name)), -1})
	}
}

func pointerTo(position []step) string {
	var out strings.Builder
	for _, s := range position {
		out.WriteByte('/')
		if s.index >= 0 {
			out.WriteString(strconv.Itoa(s.index))
		} else {
			out.WriteString(pointerEscaper.Replace(string(s.name)))
		}
	}
	return out.String()
}

// here names the current value for a message.
func (r *report) here() string {
	if last := r.position[len(r.position)-1]; last.index < 0 {
		return strconv.Quote(string(last.name))
	}
	return "an item"
}

func (r *report) hereOr(noun string) string {
	if noun != "" {
		return "the " + noun
	}
	return r.here()
}

func (w *walker) repaired(format string, args ...any) {
	w.warn(w.code, diag.Repaired, format, args...)
}

// skipped returns false, which is what a rule returns for a node that it skips.
func (w *walker) skipped(format string, args ...any) bool {
	w.warn(w.code, diag.Skipped, format, args...)
	return false
}

func (w *walker) pastLimit(what, limit string, value int) bool {
	w.warn(diag.LimitExceeded, diag.Skipped, "%s is %v", what, &diag.LimitError{Limit: limit, Value: value})
	return false
}

// lose reports something sound that an export cannot carry as it is.
func (w *walker) lose(format string, args ...any) {
	if w.purpose == exporting {
		w.warn(diag.NotConvertible, diag.Skipped, format, args...)
		w.faultCount--
	}
}

func (w *walker) warn(code diag.Code, action diag.Action, format string, args ...any) {
	w.faultCount++
	if w.muted || len(w.faults) > w.limits.Warnings {
		return
	}
	fault := diag.Warning{
		Code: code, Action: action, Source: w.Name, Remedy: code.Remedy(),
		Pointer: text.Clip(pointerTo(w.position), 8*maxMessage), Message: text.Clip(fmt.Sprintf(format, args...), maxMessage),
	}
	fault.Subject, fault.APIService = w.culprit()
	w.adopt(diag.Warnings{fault})
}

// adopt adds faults, up to the limit on them.
func (w *walker) adopt(faults diag.Warnings) {
	if w.faults = append(w.faults, faults...); len(w.faults) > w.limits.Warnings {
		w.faults = append(w.faults[:w.limits.Warnings], diag.Warning{
			Code: diag.LimitExceeded, Action: diag.Skipped, Source: w.Name, Remedy: diag.LimitExceeded.Remedy(),
			Message: fmt.Sprintf("further warnings are %v", &diag.LimitError{Limit: "Warnings", Value: w.limits.Warnings}),
		})
	}
}

// culprit returns the endpoint or component that the walk is in, and its owner.
func (w *walker) culprit() (subject, owner string) {
	position := w.position
	if len(position) > 1 && string(position[0].name) == "paths" {
		path := string(position[1].name)
		subject = path
		if len(position) > 2 && httpMethods[string(position[2].name)] != "" {
			subject = httpMethods[string(position[2].name)] + " " + path
		} else if methods := w.route.methods(); len(position) == 2 && methods != "" {
			subject = methods + " " + path
		}
		return text.Clip(subject, maxMessage), pathtemplate.APIService(path)
	}
	if depth := w.componentDepth(); len(position) >= depth {
		if c := w.components["#"+pointerTo(position[:depth])]; c != nil {
			return text.Clip(c.Name+fieldPath(position[depth:]), maxMessage), w.componentOwner(c)
		}
	}
	return "", ""
}

func (w *walker) componentDepth() int {
	return strings.Count(w.grammar.schema.section, "/")
}

// fieldPath spells a position within a schema as its users would: .spec.ports.
func fieldPath(position []step) (path string) {
	for i := 0; i+1 < len(position); i++ {
		if string(position[i].name) == "properties" {
			i++
			path += "." + string(position[i].name)
		}
	}
	return path
}
