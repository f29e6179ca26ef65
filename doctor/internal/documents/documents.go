// Package documents examines the OpenAPI and discovery documents that a cluster and its add-ons publish.
package documents

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// parameterPlace matches the pointer to a parameter of a path or of an operation.
var parameterPlace = regexp.MustCompile(`^/paths/[^/]+(/[a-z]+)?/parameters/\d+(/\$ref)?$`)

const healIt = "Report it to whoever publishes this API. Until then, `kubefluent heal -- COMMAND` runs kubectl, Helm or any client " +
	"with the repaired document, and package heal does the same within a Go program."

// Examine returns one finding for each owner's faults of one code. The add-ons are the aggregated APIs.
// If they could not be listed, pass false for areKnown, and each group that is not built in is taken for one.
func Examine(ctx context.Context, e *exam.Exam, addOns []schema.GroupVersion, areKnown bool) diag.Warnings {
	if areKnown {
		return allowForLag(ctx, e, summarize(descriptionFaults(ctx, e, addOns)), addOns)
	}
	isBuiltIn := func(gv schema.GroupVersion) bool { return skew.IsBuiltIn(gv.Group) }
	return summarize(descriptionFaults(ctx, e, slices.DeleteFunc(e.Client.Catalog().GroupVersions(), isBuiltIn)))
}

// descriptionFaults returns what is wrong with the documents that the cluster and its add-ons publish.
func descriptionFaults(ctx context.Context, e *exam.Exam, addOns []schema.GroupVersion) diag.Warnings {
	catalog := e.Client.Catalog()
	known := catalog.Check().Without(diag.CacheUnusable)
	faults := slices.Clone(known)
	for _, w := range e.Client.Cluster().CheckV3(ctx, addOns...) {
		// The API server leaves these dangling itself, when it converts an add-on's v2 document.
		serversOwn := w.Code == diag.DanglingReference && parameterPlace.MatchString(w.Pointer)
		// Damage that is known from v2 shows again in v3, in other words.
		echo := w.Action != diag.FellBack &&
			slices.ContainsFunc(known, func(k diag.Warning) bool { return k.APIService == w.APIService })
		if !serversOwn && !echo {
			faults = append(faults, w)
		}
	}
	if len(catalog.Documents()) > 0 {
		return faults
	}
	for _, gv := range addOns { // a client that loads on demand has not looked for gaps
		owner := gv.Version + "." + gv.Group
		hasResources := slices.ContainsFunc(
			catalog.Resources(),
			func(r discovery.Resource) bool { return r.Group == gv.Group && r.Version == gv.Version },
		)
		if !hasResources || slices.ContainsFunc(faults, func(w diag.Warning) bool { return w.APIService == owner }) {
			continue
		}
		if _, err := e.Client.Cluster().Document(ctx, gv); err != nil {
			faults = append(
				faults,
				diag.Warning{
					Code:       diag.SpecMissing,
					APIService: owner,
					Source:     "/openapi/v2",
					Message:    err.Error(),
					Remedy:     diag.SpecMissing.Remedy(),
				},
			)
		}
	}
	return faults
}

var (
	// beyondRepair are the faults that are in no OpenAPI document.
	beyondRepair = []diag.Code{diag.SpecMissing, diag.DiscoveryFailed, diag.InvalidDiscovery}
	unreadable   = []diag.Code{diag.FetchFailed, diag.ParseFailed, diag.LimitExceeded}
)

// summarize makes one finding of each owner's faults of one kind.
func summarize(faults diag.Warnings) (findings diag.Warnings) {
	type kind struct {
		subject string
		code    diag.Code
	}
	groups := map[kind]diag.Warnings{}
	for _, w := range faults {
		key := kind{cmp.Or(w.APIService, w.Source), w.Code}
		groups[key] = append(groups[key], w)
	}
	for key, alike := range groups {
		finding := alike[0]
		finding.Subject, finding.Action, finding.Message = key.subject, diag.Broken, impactOf(finding)
		finding.Evidence = strings.TrimPrefix(alike[0].Subject+": "+alike[0].Message, ": ")
		if len(alike) > 1 {
			finding.Evidence += fmt.Sprintf(" (and %s)", text.Count(len(alike)-1, "other place"))
		}
		command := "kubectl get --raw " + text.ShellWord(finding.Source)
		if finding.APIService != "" {
			finding.Versions = []string{servedBy(finding.APIService).String()}
		}
		switch {
		case key.code == diag.GroupUnavailable:
			finding.Remedy = text.WithCommand(
				"Ask someone who may read APIServices to find the cause.",
				"kubectl get apiservice "+text.ShellWord(key.subject)+" -o yaml",
			)
		case key.code == diag.GroupForbidden:
			finding.Action, finding.Remedy = diag.NotChecked, text.WithCommand(finding.Remedy, command)
		case slices.Contains(beyondRepair, key.code) || finding.APIService == "" && slices.Contains(unreadable, key.code):
			finding.Remedy = text.WithCommand(finding.Remedy, command)
		default:
			finding.Remedy = text.WithCommand(healIt, "kubefluent load") // which lists each place
		}
		findings = append(findings, finding)
	}
	return findings
}

func servedBy(apiService string) schema.GroupVersion {
	version, group, _ := strings.Cut(apiService, ".")
	return schema.GroupVersion{Group: group, Version: version}
}

// allowForLag softens the findings about a CRD that /openapi/v2 lacks. The API server
// publishes those itself, and takes a while over it after any CRD has changed.
func allowForLag(ctx context.Context, e *exam.Exam, findings diag.Warnings,
	addOns []schema.GroupVersion,
) (kept diag.Warnings) {
	for _, finding := range findings {
		gv := servedBy(finding.APIService)
		if finding.Code == diag.SpecMissing && !skew.IsBuiltIn(gv.Group) && !slices.Contains(addOns, gv) {
			if _, err := e.Client.Cluster().Document(ctx, gv); err == nil {
				continue
			}
			finding.Action = diag.AtRisk
		}
		kept = append(kept, finding)
	}
	return kept
}

// impactOf says what a fault does to other clients, for kubefluent works in spite of it.
func impactOf(w diag.Warning) string {
	const damaged = "its OpenAPI document is damaged: "
	switch w.Code { //nolint:exhaustive // the rest fail only strict loaders
	case diag.DanglingReference, diag.ExternalReference, diag.ReferenceLoop:
		return damaged + "one bad reference fails client-go's models of the whole cluster, and kin-openapi"
	case diag.InvalidSchema:
		return damaged + "one bad schema can fail client-go's models and its type converter for the whole cluster"
	case diag.InvalidParameter, diag.InvalidResponse, diag.InvalidOperation:
		return damaged + "the server may be unable to make the protobuf /openapi/v2 that client-go and kubectl ask for"
	case diag.SpecMissing:
		return "it publishes no usable OpenAPI document, so clients cannot explain or validate its kinds"
	case diag.FetchFailed, diag.ParseFailed, diag.LimitExceeded:
		return "an OpenAPI document is unavailable: a client that reads them all, as client-go's type converter does, fails or hangs"
	case diag.GroupUnavailable, diag.DiscoveryFailed, diag.InvalidDiscovery:
		return `its discovery fails: clients say "unable to retrieve the complete list of server APIs", and namespaces cannot finish deleting`
	case diag.GroupForbidden:
		return "this user may not ask what it serves"
	}
	return damaged + "strict loaders, such as kin-openapi, and client generators refuse the whole cluster's"
}
