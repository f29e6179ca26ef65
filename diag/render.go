package diag

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/text"
)

const (
	shownSubjects = 3  // of one fault that repeats
	shownFaults   = 12 // of one owner
)

// String returns a report for people. It groups the warnings by their owner, and summarises similar warnings. Its
// layout may change.
func (ws Warnings) String() string {
	byOwner := map[string]Warnings{}
	for _, w := range ws {
		owner := cmp.Or(w.APIService, w.Source, w.Subject)
		byOwner[owner] = append(byOwner[owner], w)
	}
	var out strings.Builder
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		if owner != "" {
			out.WriteString(text.Line(owner) + "\n")
		}
		faults := fold(byOwner[owner])
		shown := faults[:min(len(faults), shownFaults)]
		for i, repeats := range shown {
			remedyFollows := i+1 < len(shown) && shown[i+1][0].Remedy == repeats[0].Remedy
			writeFault(&out, owner, repeats, !remedyFollows)
		}
		if hidden := len(faults) - len(shown); hidden > 0 {
			fmt.Fprintf(&out, "  and %s\n", text.Count(hidden, "other fault"))
		}
	}
	return out.String()
}

// fold gathers the warnings that differ only in where they were seen.
func fold(ws Warnings) []Warnings {
	var faults []Warnings
	index := map[[4]string]int{}
	for _, w := range ws {
		key := [4]string{string(w.Code), string(w.Action), w.Message, w.Remedy}
		if _, seen := index[key]; !seen {
			index[key] = len(faults)
			faults = append(faults, nil)
		}
		faults[index[key]] = append(faults[index[key]], w)
	}
	return faults
}

func writeFault(out *strings.Builder, owner string, repeats Warnings, withRemedy bool) {
	line := func(label Action, content string) {
		if content != "" {
			fmt.Fprintf(out, "  %-11s  %s\n", text.Line(string(label)), text.Line(content))
		}
	}
	first, times := repeats[0], ""
	if len(repeats) > 1 {
		times = fmt.Sprintf(", %d times", len(repeats))
	}
	line(first.label(), fmt.Sprintf("%s [%s%s]", first.Message, first.Code, times))
	for _, w := range repeats[:min(len(repeats), shownSubjects)] {
		if place := cmp.Or(w.Subject, w.Pointer); place != owner && place != "" {
			line("", "at "+place)
		}
	}
	if hidden := len(repeats) - shownSubjects; hidden > 0 {
		line("", fmt.Sprintf("and %d more", hidden))
	}
	if len(first.Versions) > 0 {
		line("", "affects "+strings.Join(first.Versions, ", "))
	}
	if first.Evidence != "" {
		line("", "seen: "+first.Evidence)
	}
	if withRemedy {
		line("", first.Remedy)
	}
}
