package manifest

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
	"github.com/kubefluent/kubefluent/openapi"
)

// Status is the verdict on one document.
type Status string

// The verdicts.
const (
	Valid   Status = "valid"
	Invalid Status = "invalid"
	// Unchecked means that nothing was found wrong, but that something could not be checked, such as a kind with no schema.
	Unchecked Status = "unchecked"
	// Skipped is given only with [Validator.IgnoreMissingSchemas].
	Skipped Status = "skipped"
)

// Result is what [Validate] found in one document.
type Result struct {
	File       string `json:"file"`
	Line       int    `json:"line"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Status     Status `json:"status"`
	// Problems are in order of line. If the status is Unchecked or Skipped, they say why.
	// If there are more than 1,000, the last one says that the list is not complete.
	Problems []Problem `json:"problems"`

	_ struct{}
}

// Rules runs the CEL rules of CRDs, and the server's validation of a CRD itself. Only package manifest/cel implements it.
type Rules interface {
	rule.Compiler
}

// Validator is [Validate] with options.
type Validator struct {
	// Rules comes from cel.NewRules. If it is nil, CEL rules are not run, and a CRD is checked only against its schema.
	Rules Rules
	// Live judges a custom resource as an update if the cluster already has it.
	// Rules about oldSelf then run, and an invalid value is accepted if it does
	// not change, as on the server.
	// A CRD that would be refused as a new one is also
	// judged as an update. An object is read only if it could change the verdict.
	Live bool
	// Namespace is where Live looks for an object that has no namespace. The default is "default".
	Namespace string
	// IgnoreMissingSchemas makes an object [Skipped] if its kind is not served or has no schema, as kubeconform does.
	// If no OpenAPI document of a served API can be fetched, its objects stay [Unchecked].
	IgnoreMissingSchemas bool

	_ struct{}
}

// Validate checks each document against the cluster's schemas. A CRD among the
// documents is used in place of the cluster's CRD. Validate sends no object to the server.
// For CEL rules, use a [Validator].
//
// There is one result for each document, in order. The only error is the context's.
func Validate(ctx context.Context, cluster *discovery.Cluster, documents []Document) ([]Result, error) {
	return Validator{}.Validate(ctx, cluster, documents)
}

// Validate is the function [Validate], with the validator's options.
func (v Validator) Validate(ctx context.Context, cluster *discovery.Cluster, documents []Document) ([]Result, error) {
	r := &run{
		Validator: v, cluster: cluster, release: skew.Minor(cluster.Catalog().EffectiveVersion()),
		definitions: map[schema.GroupKind]*crd.Definition{}, kinds: map[schema.GroupVersionKind]*kindInfo{},
	}
	r.constraints = constraintCache{release: r.release, bySchema: map[*openapi.Schema]*constraints{}}
	r.defaults = crd.Defaulter{}
	decoded := make([]*crd.Definition, len(documents))
	for i, d := range documents {
		if decoded[i] = crd.From(d.Object); decoded[i] != nil {
			r.definitions[decoded[i].Defines()] = decoded[i]
		}
	}
	r.describeKinds(ctx, documents)
	found := make([]findings, len(documents))
	checkEach := func(areDefinitions bool) {
		for i := range documents {
			if d := &documents[i]; d.Object != nil && (decoded[i] != nil) == areDefinitions && ctx.Err() == nil {
				found[i] = r.check(ctx, d, decoded[i], d.Object.Object, nil)
			}
		}
	}
	checkEach(true)
	r.withholdCostlyRules(documents, decoded, found)
	checkEach(false)
	if v.Live {
		r.checkAsUpdates(ctx, documents, found)
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	results := make([]Result, len(documents))
	for i, d := range documents {
		results[i] = found[i].result(d)
	}
	return results, nil
}

// run is one call of Validate.
type run struct {
	Validator
	cluster     *discovery.Cluster
	release     uint // 0 if the server's release is unknown
	definitions map[schema.GroupKind]*crd.Definition
	kinds       map[schema.GroupVersionKind]*kindInfo
	constraints constraintCache
	defaults    crd.Defaulter
}

// check judges the content of a document as a create or, if old is not nil, as an update.
func (r *run) check(
	ctx context.Context,
	d *Document,
	definition *crd.Definition,
	content, old map[string]any,
) findings {
	c := checker{
		kindInfo:    r.kinds[d.Object.GroupVersionKind()],
		document:    d,
		definition:  definition,
		constraints: r.constraints,
		defaults:    r.defaults,
	}
	if r.IgnoreMissingSchemas && c.lacksSchema {
		c.doubt(nil, "%v", cmp.Or(c.refusal, c.kindInfo.doubt))
		c.isSkipped = true
		return c.findings
	}
	if !r.checksDefinition(d) {
		c.checkRoot(ctx, content, old)
		return c.findings
	}
	c.checkRoot(ctx, content, nil) // a server excuses unchanged values only in a custom resource
	if len(c.problems) == 0 {
		c.checkDefinition(ctx, r.Rules, content, old)
	}
	return c.findings
}

// findings holds the problems that make an object invalid, and the doubts that make it unchecked.
type findings struct {
	problems, doubts []Problem
	// omitsProblems and omitsDoubts are set if there are more than maxProblems.
	omitsProblems, omitsDoubts bool
	// isRefusedDefinition marks a CRD that the server's validation code refuses, whether or not that is certain.
	isRefusedDefinition bool
	isSkipped           bool
}

func (f findings) result(d Document) Result {
	result := Result{
		File:     d.File,
		Line:     d.Line,
		Status:   Invalid,
		Problems: append(append([]Problem{}, d.Problems...), f.problems...),
	}
	if d.Object == nil {
		return result
	}
	result.APIVersion, result.Kind, result.Name = d.Object.GetAPIVersion(), d.Object.GetKind(), d.Object.GetName()
	switch {
	case len(result.Problems) > 0:
	case f.isSkipped:
		result.Status, result.Problems = Skipped, f.doubts
	case len(f.doubts) > 0:
		result.Status, result.Problems = Unchecked, f.doubts
	default:
		result.Status = Valid
	}
	slices.SortStableFunc(result.Problems, func(a, b Problem) int {
		return cmp.Or(a.Line-b.Line, strings.Compare(a.Field, b.Field))
	})
	if f.omitsProblems || result.Status == Unchecked && f.omitsDoubts {
		result.Problems = append(result.Problems,
			d.problem(nil, "there are more problems; only %d are listed", maxProblems))
	}
	return result
}
