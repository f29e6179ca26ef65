package manifest

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/crd"
)

// Status is the verdict on one document.
type Status string

// The verdicts.
const (
	Valid   Status = "valid"
	Invalid Status = "invalid"
	// Unchecked means that nothing was found wrong, but that there was no schema to be sure with.
	Unchecked Status = "unchecked"
)

// Result is what [Validate] found in one document.
type Result struct {
	File       string `json:"file"`
	Line       int    `json:"line"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Status     Status `json:"status"`
	// Problems are in order of line. If the status is Unchecked, they say why.
	Problems []Problem `json:"problems"`

	_ struct{}
}

// Validate checks each document against the cluster's schemas, or against a
// CRD among the documents, which goes first. It sends no object to the server.
//
// There is one result for each document, in order. The only error is the context's.
func Validate(ctx context.Context, cluster *discovery.Cluster, documents []Document) ([]Result, error) {
	v := validator{cluster: cluster, definitions: map[schema.GroupKind]*crd.Definition{}, kinds: map[schema.GroupVersionKind]*kindInfo{}, constraints: constraintCache{}}
	decoded := make([]*crd.Definition, len(documents))
	for i, d := range documents {
		if decoded[i] = crd.From(d.Object); decoded[i] != nil {
			v.definitions[decoded[i].Defines()] = decoded[i]
		}
	}
	v.describeKinds(ctx, documents)
	results := make([]Result, len(documents))
	for i := range documents {
		results[i] = v.validate(&documents[i], decoded[i])
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
	return results, nil
}

type validator struct {
	cluster     *discovery.Cluster
	definitions map[schema.GroupKind]*crd.Definition
	kinds       map[schema.GroupVersionKind]*kindInfo
	constraints constraintCache
}

func (v *validator) validate(d *Document, definition *crd.Definition) Result {
	result := Result{File: d.File, Line: d.Line, Status: Invalid, Problems: append([]Problem{}, d.Problems...)}
	if d.Object == nil {
		return result
	}
	result.APIVersion, result.Kind, result.Name = d.Object.GetAPIVersion(), d.Object.GetKind(), d.Object.GetName()
	c := checker{kindInfo: v.kinds[d.Object.GroupVersionKind()], document: d, definition: definition, constraints: v.constraints, problems: result.Problems}
	c.checkRoot()

	switch result.Problems = c.problems; {
	case len(c.problems) > 0:
	case len(c.doubts) > 0:
		result.Status, result.Problems = Unchecked, c.doubts
	default:
		result.Status = Valid
	}
	slices.SortStableFunc(result.Problems, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Field, b.Field)) })
	return result
}
