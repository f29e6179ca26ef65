package manifest

import (
	"cmp"
	"context"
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
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
	"github.com/kubefluent/kubefluent/openapi"
)

// kindInfo is what is known of how the server treats one kind.
type kindInfo struct {
	kind   schema.GroupVersionKind
	schema *openapi.Schema
	// refusal says why no object of the kind can be valid. doubt says why no object of the kind can be checked.
	refusal, doubt error
	// lacksSchema is set if the kind is known to have no schema. It is not set if the download of a schema failed.
	lacksSchema bool

	custom bool // the kind is defined by a CRD, and not by a Go type
	// lossy marks a CRD's schema from /openapi/v2, which lacks its defaults and more.
	lossy         bool
	keepsUnknown  bool
	ignoresStatus bool
	namespaced    bool
	nameless      bool // such as a TokenReview
	release       uint // 0 if the server's release is unknown
	// rules is nil if the kind has no CEL rules, or if they are not to be run.
	rules *rule.Program
	// rulesWithheld marks a kind whose rules are too costly to run.
	rulesWithheld bool
}

// describeKinds looks the kinds up concurrently, so that all the missing kinds share one refresh of discovery.
func (r *run) describeKinds(ctx context.Context, documents []Document) {
	for _, d := range documents {
		if d.Object != nil {
			r.kinds[d.Object.GroupVersionKind()] = nil
		}
	}
	kinds, found := slices.Collect(maps.Keys(r.kinds)), make([]*kindInfo, len(r.kinds))
	parallel.Each(len(kinds), func(i int) { found[i] = r.describe(ctx, kinds[i]) })
	for i, kind := range kinds {
		r.kinds[kind] = found[i]
	}
}

func (r *run) describe(ctx context.Context, kind schema.GroupVersionKind) *kindInfo {
	k := &kindInfo{kind: kind, release: r.release}
	definition := r.definitions[kind.GroupKind()]
	if definition != nil {
		k.takeFromDefinition(definition)
	} else {
		k.takeFromCluster(ctx, r.cluster)
	}
	if r.Rules != nil && k.custom && k.schema != nil && (definition == nil || skew.ValidationRules.MayBeIn(r.release)) {
		k.rules = rule.Compile(r.Rules, k.schema)
	}
	if k.refusal == nil && k.doubt == nil &&
		(k.schema == nil || len(k.schema.Properties) == 0 || k.custom && saysNothing(k.schema)) {
		k.schema, k.doubt = nil, fmt.Errorf("no schema says which fields %s has", kind.Kind)
		k.lacksSchema = true
	}
	k.lacksSchema = k.lacksSchema || k.refusal != nil
	return k
}

// saysNothing reports whether a schema is the one that a server publishes for a CRD that allows any content.
func saysNothing(s *openapi.Schema) bool {
	for name := range s.Properties {
		if !isTypeOrMetadata(name) {
			return false
		}
	}
	return s.PreserveUnknownFields
}

func (k *kindInfo) takeFromDefinition(definition *crd.Definition) {
	k.custom, k.namespaced, k.keepsUnknown = true, definition.Namespaced(), definition.KeepsUnknownFields()
	versions := definition.Versions()
	i := slices.IndexFunc(versions, func(v crd.Version) bool { return v.Name == k.kind.Version && v.Served })
	if i < 0 {
		k.refusal = fmt.Errorf("%s is not served: the CRD in this input serves %s", k.kind.Version,
			cmp.Or(strings.Join(definition.Served(), ", "), "no version"))
		return
	}
	k.ignoresStatus = versions[i].Subresources != nil && versions[i].Subresources.Status != nil
	k.schema = versions[i].ParsedSchema()
}

func (k *kindInfo) takeFromCluster(ctx context.Context, cluster *discovery.Cluster) {
	resource, err := cluster.ResolveKind(ctx, k.kind)
	var absent *discovery.NotServedError
	fromFile := cluster.Catalog().Source() == discovery.SourceFile
	switch {
	case errors.As(err, &absent) && !fromFile:
		k.refusal = err
		return
	case err != nil && !fromFile:
		k.doubt = err
		return
	}
	doc, err := cluster.Document(ctx, k.kind.GroupVersion())
	if err != nil {
		k.doubt = err
		return
	}
	k.schema = doc.SchemaFor(openapi.GroupVersionKind(k.kind)).Target()
	if k.schema == nil {
		// A file may describe only one API. So a missing kind is invalid only if the file has
		// the kind's group, or has the kind at another version.
		if absent != nil && (len(absent.Alternatives) > 0 && skew.IsBuiltIn(k.kind.Group) ||
			slices.ContainsFunc(cluster.Catalog().GroupVersions(), func(gv schema.GroupVersion) bool { return gv.Group == k.kind.Group })) {
			k.refusal = absent
		}
		return
	}
	k.custom = isCustom(k.kind, k.schema)
	k.lossy = k.custom && doc.Info().IsV2()
	k.namespaced, k.nameless = resource.Namespaced, absent == nil && !slices.Contains(resource.Verbs, "get")
	k.ignoresStatus = !k.custom ||
		slices.ContainsFunc(resource.Subresources, func(sub discovery.Subresource) bool { return sub.Name == "status" })
}

// isCustom reports whether a schema is that of a CRD. Its name shows that.
func isCustom(kind schema.GroupVersionKind, s *openapi.Schema) bool {
	metadata := s.Properties["metadata"].Target()
	return !skew.IsBuiltIn(kind.Group) && s.Name == crd.SchemaName(kind) &&
		(metadata == nil || typeName(metadata) == "ObjectMeta" || metadata.Properties != nil)
}
