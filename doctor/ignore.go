package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
)

// Ignore moves the findings that you have accepted from Findings to Ignored. An entry is CODE, or CODE:NAME for only
// the findings with that subject or culprit, as in "service-missing:monitoring/metrics-server".
// If an entry is malformed, the report does not change.
func (r *Report) Ignore(entries ...string) error {
	list, err := parseIgnoreList(entries)
	if err != nil {
		return err
	}
	kept, ignored := list.split(r.Findings)
	r.Findings, r.Ignored = kept, append(r.Ignored, ignored...)
	return nil
}

type ignoreList []ignoreRule

type ignoreRule struct {
	code diag.Code
	// name is "" for every finding with the code.
	name string
}

func parseIgnoreList(entries []string) (list ignoreList, _ error) {
	for _, entry := range entries {
		code, name, hasName := strings.Cut(entry, ":")
		switch {
		case diag.Code(code).Remedy() == "":
			return nil, fmt.Errorf("cannot ignore %q: %q is not a finding's code, such as %s", entry, code,
				diag.ServiceMissing)
		case hasName && name == "":
			return nil, fmt.Errorf("cannot ignore %q: the name after the colon is empty", entry)
		}
		list = append(list, ignoreRule{diag.Code(code), name})
	}
	return list, nil
}

func (r ignoreRule) matches(w diag.Warning) bool {
	_, culpritName, _ := strings.Cut(w.Culprit, " ") // a culprit is a kind, a space and a name
	return w.Code == r.code && slices.Contains([]string{"", w.Subject, culpritName}, r.name)
}

func (l ignoreList) split(findings diag.Warnings) (kept, ignored diag.Warnings) {
	kept = diag.Warnings{}
	for _, w := range findings {
		if slices.ContainsFunc(l, func(r ignoreRule) bool { return r.matches(w) }) {
			ignored = append(ignored, w)
		} else {
			kept = append(kept, w)
		}
	}
	return kept, ignored
}
