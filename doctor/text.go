package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

const (
	// shownSubjects is how many subjects the text names for one message.
	shownSubjects = 20
	// shownMessages is how many messages the text shows for one code.
	shownMessages = 12
)

// String returns the report for people, safe for a terminal. It has one paragraph for each cause. Its layout may change.
func (r *Report) String() string {
	var out strings.Builder
	actions := map[diag.Action]int{}
	for _, findings := range r.causes() {
		writeCause(&out, findings)
		actions[findings[0].Action]++
	}
	switch {
	case len(r.Findings) > 0:
	case len(r.Ignored) > 0:
		out.WriteString("Every finding is ignored.\n")
	case !slices.ContainsFunc(r.Examined, func(c Count) bool { return c.Count > 0 }):
		out.WriteString("There was nothing to examine.\n")
	default:
		out.WriteString("Nothing is wrong.\n")
	}
	out.WriteString(text.Line(r.examined()) + ".\n")
	if len(r.Findings)+len(r.Ignored) == 0 {
		return out.String()
	}
	fmt.Fprintf(&out, "%d broken, %d at risk, %d not checked", actions[diag.Broken], actions[diag.AtRisk],
		actions[diag.NotChecked])
	if len(r.Ignored) > 0 {
		fmt.Fprintf(&out, "; %s ignored", text.Count(len(r.Ignored), "finding"))
	}
	return out.String() + ".\n"
}

// Faults returns how many causes have a finding that is [diag.Broken]. A dead Service is one, however much it affects.
func (r *Report) Faults() int {
	isWorking := func(findings diag.Warnings) bool { return findings[0].Action != diag.Broken }
	return len(slices.DeleteFunc(r.causes(), isWorking))
}

func (r *Report) examined() string {
	var counts []string
	for _, c := range r.Examined {
		counts = append(counts, strings.Replace(text.Count(c.Count, c.Category.noun()), "policys", "policies", 1))
	}
	examined := "Examined " + cmp.Or(text.And(counts), "nothing")
	if r.Target != "" {
		examined += ", for Kubernetes " + r.Target
	}
	return examined
}

func causeOf(w diag.Warning) string {
	return cmp.Or(w.Culprit, w.APIService, w.Source, w.Subject)
}

// causes returns the findings of each cause. The most serious cause comes first, and so does
// the most serious finding of each cause.
func (r *Report) causes() []diag.Warnings {
	seriousFirst := []diag.Action{diag.Broken, diag.AtRisk, diag.NotChecked}
	isEffect := func(w diag.Warning) int {
		return slices.Index([]diag.Code{diag.NamespaceStuck, diag.CRDStuck}, w.Code)
	}
	findings := slices.Clone(r.Findings)
	slices.SortStableFunc(findings, func(a, b diag.Warning) int {
		return cmp.Or(
			slices.Index(seriousFirst, a.Action)-slices.Index(seriousFirst, b.Action),
			strings.Compare(causeOf(a), causeOf(b)),
			isEffect(a)-isEffect(b),
		)
	})
	return groupBy(findings, causeOf)
}

// groupBy groups the findings that have the same key, in the order in which the keys first appear.
func groupBy(findings diag.Warnings, keyOf func(diag.Warning) string) (groups []diag.Warnings) {
	index := map[string]int{}
	for _, w := range findings {
		key := keyOf(w)
		if _, isKnown := index[key]; !isKnown {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], w)
	}
	return groups
}

// writeCause writes one paragraph. For each code, the paragraph lists all the affected objects,
// and gives the evidence and the remedy only once.
func writeCause(out *strings.Builder, findings diag.Warnings) {
	line := func(label diag.Action, content string) {
		if content != "" {
			fmt.Fprintf(out, "  %-11s  %s\n", text.Line(string(label)), text.Line(content))
		}
	}
	heading := causeOf(findings[0])
	out.WriteString(text.Line(heading) + "\n")
	for _, ofCode := range groupBy(findings, func(w diag.Warning) string { return string(w.Code) }) {
		messages := groupBy(ofCode, func(w diag.Warning) string { return string(w.Action) + w.Message })
		for i, alike := range messages[:min(len(messages), shownMessages)] {
			first := alike[0]
			line(first.Action, fmt.Sprintf("%s [%s]", first.Message, first.Code))
			line("", affected(alike, heading))
			isLast := i == min(len(messages), shownMessages)-1
			if isLast && len(messages) > shownMessages {
				line("", fmt.Sprintf("and %d more with this code; -o json lists them all", len(messages)-shownMessages))
			}
			if first.Culprit != "" { // findings with one culprit share the evidence and the remedy of the first
				first = ofCode[0]
			}
			if first.Culprit != "" && !isLast {
				continue
			}
			if first.Evidence != "" {
				line("", "seen: "+first.Evidence)
			}
			if isLast || messages[i+1][0].Remedy != first.Remedy {
				line("", first.Remedy)
			}
		}
	}
	out.WriteString("\n")
}

// affected names the subjects of some findings, with their files and versions.
func affected(findings diag.Warnings, heading string) string {
	var names []string
	for _, w := range findings {
		var words []string
		if !strings.HasSuffix(" "+heading, " "+w.Subject) {
			words = append(words, w.Subject)
		}
		if isFile := strings.Contains(w.Source, ":"); isFile && w.Source != heading {
			words = append(words, "in "+w.Source)
		}
		if len(w.Versions) > 0 {
			words = append(words, "at "+text.And(w.Versions))
		}
		names = append(names, strings.TrimPrefix(strings.Join(words, " "), "at "))
	}
	if list := text.List(slices.Compact(names), shownSubjects); list != "" {
		return "affects " + list
	}
	return ""
}
