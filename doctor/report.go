package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
)

// Report is the result of an examination.
type Report struct {
	// Findings are in order of subject.
	Findings diag.Warnings `json:"findings"`
	// Ignored holds the findings that [Report.Ignore] has moved here. They are not among Findings.
	Ignored diag.Warnings `json:"ignored,omitempty"`
	// Examined counts what was looked at, healthy or not. A category that was not looked at has no entry.
	Examined []Count `json:"examined"`
	// Target is the release that was given as [Options.Target], such as "1.38", or "".
	Target string `json:"target,omitempty"`

	_ struct{}
}

// Count is how many things of one category were examined.
type Count struct {
	Category Category `json:"category"`
	Count    int      `json:"count"`

	_ struct{}
}

// Category is a sort of thing that the doctor examines. A later release may add more.
type Category string

// The categories.
const (
	CategoryManifests          Category = "manifests"
	CategoryAggregatedAPIs     Category = "aggregated-apis"
	CategoryCRDs               Category = "crds"
	CategoryConversionWebhooks Category = "conversion-webhooks"
	CategoryAdmissionWebhooks  Category = "admission-webhooks"
	CategoryAdmissionPolicies  Category = "admission-policies"
	CategoryNamespaces         Category = "namespaces"
	CategoryLiveObjects        Category = "live-objects"
)

// categories gives each category its noun, in the order in which a report lists them.
var categories = []struct {
	Category
	noun string
}{
	{CategoryManifests, "manifest"},
	{CategoryAggregatedAPIs, "aggregated API"},
	{CategoryCRDs, "CRD"},
	{CategoryConversionWebhooks, "conversion webhook"},
	{CategoryAdmissionWebhooks, "admission webhook"},
	{CategoryAdmissionPolicies, "admission policy"},
	{CategoryNamespaces, "Namespace"},
	{CategoryLiveObjects, "live object"},
}

func (c Category) noun() string {
	for _, known := range categories {
		if known.Category == c {
			return known.noun
		}
	}
	return string(c)
}

func (e *examination) hasCounted(what Category) bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	_, counted := e.counts[what]
	return counted
}

func (e *examination) report(ctx context.Context) (*Report, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	r := &Report{Findings: append(diag.Warnings{}, e.findings...), Examined: []Count{}}
	slices.SortStableFunc(r.Findings, func(a, b diag.Warning) int {
		return cmp.Or(
			strings.Compare(a.Subject, b.Subject),
			strings.Compare(string(a.Code), string(b.Code)),
			strings.Compare(a.Message, b.Message),
		)
	})
	if n, scanned := e.LiveObjects(); scanned {
		e.count(CategoryLiveObjects, n, nil)
	}
	for _, known := range categories {
		if n, examined := e.counts[known.Category]; examined {
			r.Examined = append(r.Examined, Count{Category: known.Category, Count: n})
		}
	}
	if e.target > 0 {
		r.Target = e.target.String()
	}
	return r, nil
}
