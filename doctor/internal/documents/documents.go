// Package documents examines the OpenAPI and discovery documents that a cluster
// and its add-ons publish, and says which clients each fault stops.
package documents

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/readable"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// Examine returns one finding for each owner's faults of one code. The add-ons are the aggregated APIs.
// If the APIServices could not be listed, pass false for areKnown. Each group that is not built in then counts as an add-on.
func Examine(ctx context.Context, e *exam.Exam, addOns []schema.GroupVersion, areKnown bool) diag.Warnings {
	if !areKnown {
		isBuiltIn := func(gv schema.GroupVersion) bool { return skew.IsBuiltIn(gv.Group) }
		addOns = slices.DeleteFunc(e.Client.Catalog().GroupVersions(), isBuiltIn)
	}
	s := &survey{Exam: e, converterErrors: map[string]error{}}
	s.checkLoaded(ctx)
	s.checkV3(ctx, addOns)
	s.findUndescribed(ctx, addOns)

	groups := groupFaults(s.faults)
	if s.v2 != nil && (len(addOns) > 0 || len(groups) > 0) {
		groups = blameForV2(groups, s.v2, s.readV2AsKubectl(ctx))
	}
	groups = blameForV3(groups, s.converterErrors)
	var findings diag.Warnings
	for _, g := range groups {
		findings = append(findings, g.finding(e.Release()))
	}
	if !areKnown {
		addOns = nil
	}
	return append(allowForLag(ctx, e, findings, addOns), s.findings...)
}

// survey gathers the faults of a cluster's documents.
type survey struct {
	*exam.Exam
	faults diag.Warnings
	// v2 is nil if /openapi/v2 was not read.
	v2 *wholeV2
	// converterErrors holds, by APIService, why client-go's type converter fails on its v3 document.
	converterErrors map[string]error
	// findings are ready for the report, unlike the faults, which are still to be grouped.
	findings diag.Warnings
}

func (s *survey) resourcesOf(gv schema.GroupVersion) []discovery.Resource {
	return slices.DeleteFunc(s.Client.Catalog().Resources(), func(r discovery.Resource) bool {
		return r.GroupVersionResource().GroupVersion() != gv
	})
}

// checkLoaded checks the documents that the client has loaded. A client that
// loads on demand has none, so /openapi/v2 is downloaded for it.
func (s *survey) checkLoaded(ctx context.Context) {
	catalog := s.Client.Catalog()
	s.faults = catalog.Check().Without(diag.CacheUnusable)
	loaded := catalog.Documents()
	hasTriedV2 := slices.ContainsFunc(s.faults, func(w diag.Warning) bool { return w.Source == v2Path })
	if len(loaded) == 0 && !hasTriedV2 {
		whole, err := s.downloadV2(ctx)
		if err != nil {
			s.faults = append(s.faults,
				diag.Warning{Code: diag.FetchFailed, Source: v2Path, Message: exam.Evidence(err)})
			return
		}
		s.faults, loaded = append(s.faults, whole.Check()...), []*openapi.Document{whole}
	}
	for _, doc := range loaded {
		s.faults = append(s.faults, unreadableParts(doc)...)
		if doc.Info().IsV2() {
			s.v2 = splitV2(readable.TextOf(doc))
		}
	}
}

func (s *survey) downloadV2(ctx context.Context) (*openapi.Document, error) {
	body, _, err := download(ctx, s.Exam, v2Path, "application/json")
	if err != nil {
		return nil, err
	}
	return openapi.Parse(body, openapi.WithSource(v2Path))
}

// unreadableParts returns what heal would repair in a document besides its faults.
func unreadableParts(doc *openapi.Document) diag.Warnings {
	unreadable := readable.Faults(doc.Info().Source, doc.Info().IsV2(), readable.TextOf(doc))
	return readable.Unexplained(unreadable, doc.Check())
}

// parameterPlace matches the pointer to a parameter of a path or of an operation.
var parameterPlace = regexp.MustCompile(`^/paths/[^/]+(/[a-z]+)?/parameters/\d+(/\$ref)?$`)

// checkV3 checks the add-ons' own documents under /openapi/v3.
func (s *survey) checkV3(ctx context.Context, addOns []schema.GroupVersion) {
	faults := s.Client.Cluster().CheckV3(ctx, addOns...)
	for _, gv := range addOns {
		owner := apiServiceOf(gv)
		isUnavailable := func(w diag.Warning) bool {
			return w.Action == diag.FellBack && (w.APIService == owner || w.APIService == "")
		}
		if slices.ContainsFunc(faults, isUnavailable) {
			continue
		}
		doc, err := s.Client.Cluster().Document(ctx, gv)
		if err != nil || doc.Info().IsV2() {
			continue
		}
		faults = append(faults, unreadableParts(doc)...)
		if err := buildTypeConverter(readable.TextOf(doc)); err != nil {
			s.converterErrors[owner] = err
		}
		if names := unexplainable(readable.TextOf(doc), s.resourcesOf(gv)); len(names) > 0 {
			s.findings = append(s.findings, unexplainableFinding(gv, names))
		}
	}
	hasFaults := map[string]bool{}
	for _, w := range s.faults {
		hasFaults[w.APIService] = true
	}
	for _, w := range faults {
		// The API server itself leaves references to parameters dangling when it converts an add-on's v2 document.
		isServersOwn := w.Code == diag.DanglingReference && parameterPlace.MatchString(w.Pointer)
		// A fault that was found in v2 appears again in v3, with another message.
		isRepeat := w.Action != diag.FellBack && hasFaults[w.APIService]
		if !isServersOwn && !isRepeat {
			s.faults = append(s.faults, w)
		}
	}
}

// findUndescribed finds the add-ons that no document describes. A client that loads on demand has not looked for them.
func (s *survey) findUndescribed(ctx context.Context, addOns []schema.GroupVersion) {
	if len(s.Client.Catalog().Documents()) > 0 {
		return
	}
	for _, gv := range addOns {
		owner := apiServiceOf(gv)
		isOwn := func(w diag.Warning) bool { return w.APIService == owner }
		if len(s.resourcesOf(gv)) == 0 || slices.ContainsFunc(s.faults, isOwn) {
			continue
		}
		if _, err := s.Client.Cluster().Document(ctx, gv); err != nil {
			missing := diag.Warning{Code: diag.SpecMissing, APIService: owner, Source: v2Path, Message: err.Error()}
			s.faults = append(s.faults, missing)
		}
	}
}

// allowForLag makes a missing document at-risk instead of broken, unless its API is known to be aggregated.
// The API server publishes the schemas of CRDs itself, and takes a while to do so after any CRD has changed.
func allowForLag(
	ctx context.Context,
	e *exam.Exam,
	findings diag.Warnings,
	aggregated []schema.GroupVersion,
) (kept diag.Warnings) {
	for _, finding := range findings {
		gv := servedBy(finding.APIService)
		if finding.Code == diag.SpecMissing && !skew.IsBuiltIn(gv.Group) && !slices.Contains(aggregated, gv) {
			if _, err := e.Client.Cluster().Document(ctx, gv); err == nil {
				continue
			}
			finding.Action = diag.AtRisk
		}
		kept = append(kept, finding)
	}
	return kept
}

func apiServiceOf(gv schema.GroupVersion) string {
	return gv.Version + "." + gv.Group
}

func servedBy(apiService string) schema.GroupVersion {
	version, group, _ := strings.Cut(apiService, ".")
	return schema.GroupVersion{Group: group, Version: version}
}
