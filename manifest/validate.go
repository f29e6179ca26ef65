package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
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
	v := validator{cluster: cluster, definitions: map[schema.GroupKind]*crd.Definition{}, rules: map[schema.GroupVersionKind]*rules{}, constraints: constraintCache{}}
	decoded := make([]*crd.Definition, len(documents))
	for i, d := range documents {
		if decoded[i] = crd.From(d.Object); decoded[i] != nil {
			v.definitions[decoded[i].Defines()] = decoded[i]
		}
	}
	v.findAllRules(ctx, documents)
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
	rules       map[schema.GroupVersionKind]*rules
	constraints constraintCache
}

// rules is what is known of how the server treats one kind.
type rules struct {
	kind   schema.GroupVersionKind
	schema *openapi.Schema
	// refusal is why no object of the kind can be valid, and doubt is why none can be checked.
	refusal, doubt error

	custom bool // a CRD's, and not a Go type's
	// lossy marks a CRD's schema from /openapi/v2, which lacks its defaults and more.
	lossy         bool
	keepsUnknown  bool
	ignoresStatus bool
	namespaced    bool
	nameless      bool // such as a TokenReview
	release       uint
}

func (v *validator) validate(d *Document, definition *crd.Definition) Result {
	result := Result{File: d.File, Line: d.Line, Status: Invalid, Problems: append([]Problem{}, d.Problems...)}
	if d.Object == nil {
		return result
	}
	result.APIVersion, result.Kind, result.Name = d.Object.GetAPIVersion(), d.Object.GetKind(), d.Object.GetName()
	c := checker{rules: v.rules[d.Object.GroupVersionKind()], document: d, definition: definition, constraints: v.constraints, problems: result.Problems}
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

// findAllRules looks the kinds up concurrently, so that those that are missing share a rediscovery.
func (v *validator) findAllRules(ctx context.Context, documents []Document) {
	for _, d := range documents {
		if d.Object != nil {
			v.rules[d.Object.GroupVersionKind()] = nil
		}
	}
	kinds, found := slices.Collect(maps.Keys(v.rules)), make([]*rules, len(v.rules))
	parallel.Each(len(kinds), func(i int) { found[i] = v.findRules(ctx, kinds[i]) })
	for i, kind := range kinds {
		v.rules[kind] = found[i]
	}
}

func (v *validator) findRules(ctx context.Context, kind schema.GroupVersionKind) *rules {
	r := &rules{kind: kind, release: skew.Minor(v.cluster.Catalog().ServerVersion())}
	if definition := v.definitions[kind.GroupKind()]; definition != nil {
		r.takeFromDefinition(definition)
	} else {
		r.takeFromCluster(ctx, v.cluster)
	}
	if r.refusal == nil && r.doubt == nil && (r.schema == nil || len(r.schema.Properties) == 0 || r.custom && saysNothing(r.schema)) {
		r.schema, r.doubt = nil, fmt.Errorf("no schema says which fields %s has", kind.Kind)
	}
	return r
}

// saysNothing tells the schema that a server publishes for a CRD that leaves its content open.
func saysNothing(s *openapi.Schema) bool {
	for name := range s.Properties {
		if !isTypeOrMetadata(name) {
			return false
		}
	}
	return s.PreserveUnknownFields
}

func (r *rules) takeFromDefinition(definition *crd.Definition) {
	r.custom, r.namespaced, r.keepsUnknown = true, definition.Namespaced(), definition.KeepsUnknownFields()
	versions := definition.Versions()
	i := slices.IndexFunc(versions, func(v crd.Version) bool { return v.Name == r.kind.Version && v.Served })
	if i < 0 {
		r.refusal = fmt.Errorf("%s is not served: the CRD in this input serves %s", r.kind.Version, cmp.Or(strings.Join(definition.Served(), ", "), "no version"))
		return
	}
	r.ignoresStatus = versions[i].Subresources != nil && versions[i].Subresources.Status != nil
	if versions[i].Schema != nil && versions[i].Schema.OpenAPIV3Schema != nil {
		r.schema = parseSchema(versions[i].Schema.OpenAPIV3Schema)
	}
}

// parseSchema reads a lone schema, with the tolerance that one in a document gets.
func parseSchema(raw json.RawMessage) *openapi.Schema {
	doc, err := openapi.Parse(slices.Concat([]byte(`{"openapi":"3.0.0","components":{"schemas":{"it":`), raw, []byte(`}}}`)))
	if err != nil {
		return nil
	}
	return doc.Schema("it")
}

func (r *rules) takeFromCluster(ctx context.Context, cluster *discovery.Cluster) {
	resource, err := cluster.ResolveKind(ctx, r.kind)
	var absent *discovery.NotServedError
	fromFile := cluster.Catalog().Source() == discovery.SourceFile
	switch {
	case errors.As(err, &absent) && !fromFile:
		r.refusal = err
		return
	case err != nil && !fromFile:
		r.doubt = err
		return
	}
	doc, err := cluster.Document(ctx, r.kind.GroupVersion())
	if err != nil {
		r.doubt = err
		return
	}
	r.schema = doc.SchemaFor(openapi.GroupVersionKind(r.kind)).Target()
	if r.schema == nil {
		// A file may be of one API only, so it rules a kind out only if it knows the kind or its group.
		if absent != nil && (len(absent.Alternatives) > 0 && skew.IsBuiltIn(r.kind.Group) ||
			slices.ContainsFunc(cluster.Catalog().GroupVersions(), func(gv schema.GroupVersion) bool { return gv.Group == r.kind.Group })) {
			r.refusal = absent
		}
		return
	}
	r.custom = isCustom(r.kind, r.schema)
	r.lossy = r.custom && doc.Info().IsV2()
	r.namespaced, r.nameless = resource.Namespaced, absent == nil && !slices.Contains(resource.Verbs, "get")
	r.ignoresStatus = !r.custom || slices.ContainsFunc(resource.Subresources, func(sub discovery.Subresource) bool { return sub.Name == "status" })
}

// isCustom tells a CRD's schema by its name.
func isCustom(kind schema.GroupVersionKind, s *openapi.Schema) bool {
	metadata := s.Properties["metadata"].Target()
	return !skew.IsBuiltIn(kind.Group) && s.Name == crd.SchemaName(kind) &&
		(metadata == nil || typeName(metadata) == "ObjectMeta" || metadata.Properties != nil)
}
