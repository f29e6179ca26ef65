package documents

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/text"
)

const healIt = "Report it to whoever publishes this API. Until then, heal cures it: `kubefluent heal -- COMMAND` runs kubectl, Helm " +
	"or any client with the repaired document, and package heal does the same within a Go program."

var (
	// beyondRepair are the faults that heal cannot repair, because they are not within an OpenAPI document.
	beyondRepair = []diag.Code{diag.SpecMissing, diag.DiscoveryFailed, diag.InvalidDiscovery}
	unavailable  = []diag.Code{diag.FetchFailed, diag.ParseFailed, diag.LimitExceeded}
)

// group is one owner's faults of one code.
type group struct {
	faults diag.Warnings
	stops  clients
}

func groupOf(fault diag.Warning) *group {
	return &group{faults: diag.Warnings{fault}, stops: stoppedBy(fault.Code)}
}

func groupFaults(faults diag.Warnings) (groups []*group) {
	type key struct {
		owner string
		code  diag.Code
	}
	byKey := map[key]*group{}
	for _, w := range faults {
		k := key{cmp.Or(w.APIService, w.Source), w.Code}
		if g := byKey[k]; g != nil {
			g.faults = append(g.faults, w)
			continue
		}
		byKey[k] = groupOf(w)
		groups = append(groups, byKey[k])
	}
	return groups
}

// blameForV2 marks the groups that stop the readers of /openapi/v2. The error is what reading the whole document gave.
// If no group explains that error, it becomes a group of its own.
func blameForV2(groups []*group, whole *wholeV2, readErr error) []*group {
	isExplained := false
	for _, g := range groups {
		if g.faults[0].Source != v2Path {
			continue
		}
		excerpt := whole.excerpt(g.faults)
		g.stops.v2Readers = readErr != nil && readExcerptAsKubectl(excerpt) != nil
		g.stops.strictLoaders = g.stops.strictLoaders ||
			g.faults[0].Code == diag.NotConvertible && refersToNameWithSlash(excerpt)
		isExplained = isExplained || g.stops.v2Readers
	}
	if readErr == nil || isExplained || errors.Is(readErr, errNotAsked) {
		return groups
	}
	unexplained := groupOf(diag.Warning{Code: diag.NotConvertible, Source: v2Path, Message: exam.Evidence(readErr)})
	unexplained.stops.v2Readers = true
	return append(groups, unexplained)
}

// blameForV3 marks the groups that stop client-go's type converter, given its error for each APIService.
// An error that no group explains becomes a group of its own.
func blameForV3(groups []*group, converterErrors map[string]error) []*group {
	explained := map[string]bool{}
	for _, g := range groups {
		first := g.faults[0]
		isInSchema := strings.HasPrefix(first.Pointer, "/definitions/") ||
			strings.HasPrefix(first.Pointer, "/components/schemas/")
		switch {
		case slices.Contains(unavailable, first.Code):
			g.stops.typeConverter = strings.HasPrefix(first.Source, v3Path)
			g.stops.explain = g.stops.typeConverter && first.APIService != ""
			g.stops.v2Readers = first.Source == v2Path && first.Code != diag.LimitExceeded
		case isInSchema && converterErrors[first.APIService] != nil:
			g.stops.typeConverter, explained[first.APIService] = true, true
		}
	}
	for _, owner := range exam.SortedKeys(converterErrors) {
		if !explained[owner] {
			source := v3Path + "/apis/" + servedBy(owner).String()
			g := groupOf(diag.Warning{
				Code:       diag.NotConvertible,
				APIService: owner,
				Source:     source,
				Message:    exam.Evidence(converterErrors[owner]),
			})
			g.stops.typeConverter = true
			groups = append(groups, g)
		}
	}
	return groups
}

// finding reports the group. The release is the server's.
func (g *group) finding(release uint) diag.Warning {
	first := g.faults[0]
	finding := first
	finding.Subject, finding.Action = cmp.Or(first.APIService, first.Source), diag.Broken
	finding.Message = symptomOf(first.Code) + g.stops.sentence(release)
	finding.Evidence = strings.TrimPrefix(first.Subject+": "+first.Message, ": ")
	if len(g.faults) > 1 {
		finding.Evidence += fmt.Sprintf(" (and %s)", text.Count(len(g.faults)-1, "other place"))
	}
	if first.APIService != "" {
		finding.Versions = []string{servedBy(first.APIService).String()}
	}
	ownRemedy := text.WithCommand(
		cmp.Or(first.Remedy, first.Code.Remedy()),
		"kubectl get --raw "+text.ShellWord(first.Source),
	)
	switch {
	case first.Code == diag.GroupUnavailable:
		command := "kubectl get apiservice " + text.ShellWord(finding.Subject) + " -o yaml"
		finding.Remedy = text.WithCommand("Ask someone who may read APIServices to find the cause.", command)
	case first.Code == diag.GroupForbidden:
		finding.Action, finding.Remedy = diag.NotChecked, ownRemedy
	case slices.Contains(beyondRepair, first.Code) || first.APIService == "" && slices.Contains(unavailable, first.Code):
		finding.Remedy = ownRemedy
	case g.stops.explain: // heal can only serve an empty document instead
		finding.Remedy = text.WithCommand(
			healIt+" It does not help kubectl explain here.",
			"kubectl get --raw "+text.ShellWord(first.Source),
		)
	case first.Code == diag.NotConvertible: // kubefluent load does not list this code
		finding.Remedy = text.WithCommand(healIt, "kubectl get --raw "+text.ShellWord(first.Source))
	default:
		finding.Remedy = text.WithCommand(healIt, "kubefluent load") // that command lists each place
	}
	if first.Code == diag.NotConvertible && g.stops == (clients{}) {
		finding.Action = diag.AtRisk // the parts of client-go that the doctor runs can read it, but another part cannot
	}
	return finding
}

func symptomOf(code diag.Code) string {
	switch code { //nolint:exhaustive // the rest are faults within a document
	case diag.SpecMissing:
		return "it publishes no usable OpenAPI document, so clients cannot validate its kinds"
	case diag.FetchFailed, diag.ParseFailed, diag.LimitExceeded:
		return "an OpenAPI document is unavailable"
	case diag.GroupUnavailable, diag.DiscoveryFailed, diag.InvalidDiscovery:
		return "its discovery fails"
	case diag.GroupForbidden:
		return "this user may not ask what it serves"
	case diag.NotConvertible:
		return "its OpenAPI document has a part that client-go cannot read"
	}
	return "its OpenAPI document is damaged"
}
