package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/openapi"
)

// FromCluster generates the code for what a cluster serves. The cluster may also
// be a snapshot, or a document; see [discovery.OpenSnapshot] and [discovery.FromDocument].
//
// It fetches each group's own document, so the cluster may be loaded with [discovery.OnDemand].
// For a custom resource it reads the CRD itself, if this user may.
//
// A group that is unavailable is a warning, and [Output.Write] leaves its files as they are.
// A group or a kind that the options name, and that the cluster does not list, is a [*discovery.NotServedError].
func FromCluster(ctx context.Context, cluster *discovery.Cluster, options Options) (*Output, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	catalog := cluster.Catalog()
	known := listAPIs(catalog)
	chosen, err := options.choose(known.order)
	if err != nil && known.doubt != nil {
		return nil, fmt.Errorf("cannot tell whether each of the groups %q is served: %w", options.Groups, known.doubt)
	}
	if err != nil {
		return nil, err
	}
	apis := make([]*api, len(chosen))
	for i, gv := range chosen {
		apis[i] = known.byGV[gv]
		if err := apis[i].keepChosenKinds(options); err != nil {
			return nil, err
		}
	}
	parallel.Each(len(apis), func(i int) { apis[i].describe(ctx, cluster) })
	warnings := concerning(catalog.Warnings(), chosen)
	for _, a := range apis {
		warnings = append(warnings, a.warnings...)
	}
	var operations []*openapi.Operation
	if len(options.Groups) == 0 {
		operations = outsideOfGroups(ctx, cluster)
	}
	warnings = withoutRepeats(warnings)
	if len(operations) == 0 &&
		!slices.ContainsFunc(apis, func(a *api) bool { return !a.unavailable }) {
		return nil, cmp.Or(
			context.Cause(ctx),
			errors.New(
				strings.TrimSpace("there is nothing to generate: no resource or path is available\n"+warnings.String()),
			),
		)
	}
	output, err := render(ctx, options, apis, operations)
	if err != nil {
		return nil, err
	}
	output.Warnings, output.incomplete = warnings, known.doubt != nil
	return output, nil
}

// apiList is a catalog's group-versions.
type apiList struct {
	order []schema.GroupVersion
	byGV  map[schema.GroupVersion]*api
	// doubt is the error because of which the list may be incomplete, or nil.
	doubt error
}

func (l *apiList) at(gv schema.GroupVersion) *api {
	if l.byGV[gv] == nil {
		l.order, l.byGV[gv] = append(l.order, gv), &api{gv: gv}
	}
	return l.byGV[gv]
}

func listAPIs(catalog *discovery.Catalog) *apiList {
	l := &apiList{byGV: map[schema.GroupVersion]*api{}}
	for _, gv := range catalog.GroupVersions() {
		culprit, err := couldNotAsk(catalog, gv)
		l.at(gv).unavailable = err != nil && culprit == gv
	}
	for _, root := range []schema.GroupVersion{{Version: "*"}, {Group: "*", Version: "*"}} {
		_, err := couldNotAsk(catalog, root)
		l.doubt = cmp.Or(l.doubt, err)
	}
	for _, resource := range catalog.Resources() {
		a := l.at(resource.GroupVersionKind().GroupVersion())
		// Custom metrics are listed as subresources of resources that are not there.
		if resource.Kind != "" || len(resource.Verbs) > 0 || len(resource.Subresources) == 0 {
			a.resources = append(a.resources, resource)
		}
	}
	if catalog.Source() == discovery.SourceFile {
		doc := catalog.Documents()[0]
		if l.addUnlisted(doc); doc.Info().Partial {
			l.doubt = errors.New("the document breaks off")
		}
	}
	return l
}

// couldNotAsk returns why it is unknown what a group-version serves, or nil. The culprit is zero if discovery as a whole failed.
func couldNotAsk(catalog *discovery.Catalog, gv schema.GroupVersion) (culprit schema.GroupVersion, _ error) {
	_, err := catalog.ResolveKind(gv.WithKind("*")) // no kind has that name
	var unavailable *discovery.UnavailableError
	var forbidden *discovery.ForbiddenError
	switch {
	case errors.As(err, &unavailable):
		return unavailable.GroupVersion, unavailable.Err
	case errors.As(err, &forbidden):
		return forbidden.GroupVersion, forbidden.Err
	}
	return culprit, nil
}

// addUnlisted adds the group-versions and the kinds of a document whose operations lack Kubernetes' extensions, and so
// give no resources.
func (l *apiList) addUnlisted(doc *openapi.Document) {
	for _, operation := range doc.Operations() {
		if gv := groupVersionOf(operation); !gv.Empty() {
			l.at(gv)
		}
	}
	for _, name := range doc.SchemaNames() {
		s := doc.Schema(name)
		if s == nil || len(s.Kinds) != 1 || s.Kinds[0].Version == "" || s.Properties["metadata"] == nil ||
			s.Properties["items"] != nil {
			continue
		}
		if kind := schema.GroupVersionKind(s.Kinds[0]); needsType(kind) && kind.Group != "" {
			l.at(kind.GroupVersion()).unlisted = append(l.at(kind.GroupVersion()).unlisted, kind.Kind)
		}
	}
}

func groupVersionOf(operation *openapi.Operation) schema.GroupVersion {
	group, version, _ := pathtemplate.GroupVersion(operation.Path)
	if version == "" {
		return schema.GroupVersion{}
	}
	return schema.GroupVersion{Group: group, Version: version}
}

// outsideOfGroups returns the operations such as /version, less those of discovery.
func outsideOfGroups(ctx context.Context, cluster *discovery.Cluster) []*openapi.Operation {
	operations := cluster.Catalog().Operations()
	if doc, err := cluster.Document(ctx, schema.GroupVersion{}); err == nil {
		operations = doc.Operations()
	}
	return slices.DeleteFunc(operations, func(operation *openapi.Operation) bool {
		segments := strings.Split(strings.Trim(operation.Path, "/"), "/")
		return !groupVersionOf(operation).Empty() || segments[0] == "api" && len(segments) == 1 ||
			segments[0] == "apis" && len(segments) <= 2
	})
}

// concerning returns the warnings that belong to some group-versions, or to none in particular.
func concerning(warnings diag.Warnings, gvs []schema.GroupVersion) diag.Warnings {
	owners := map[string]bool{"": true}
	for _, gv := range gvs {
		owners[apiService(gv)] = true
	}
	return slices.DeleteFunc(warnings, func(w diag.Warning) bool { return !owners[w.APIService] })
}

// withoutRepeats drops a fault that both /openapi/v2 and /openapi/v3 have.
func withoutRepeats(warnings diag.Warnings) diag.Warnings {
	type fault struct {
		code                diag.Code
		owner, subject, end string
	}
	seen := map[fault]bool{}
	return slices.DeleteFunc(warnings, func(w diag.Warning) bool {
		key := fault{w.Code, w.APIService, w.Subject, w.Pointer[strings.LastIndex(w.Pointer, "/")+1:]}
		defer func() { seen[key] = true }()
		return seen[key]
	})
}
