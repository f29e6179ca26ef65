package generate

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/tree"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/types"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// crdDocumentTitle is that of the /openapi/v3 documents that an API server makes from CRDs.
const crdDocumentTitle = "Kubernetes CRD Swagger"

// describe finds a group-version's schemas and operations.
func (a *api) describe(ctx context.Context, cluster *discovery.Cluster) {
	if a.unsure = a.unavailable; a.unavailable {
		return
	}
	wanted, isFile := a.wantedKinds(), cluster.Catalog().Source() == discovery.SourceFile
	if len(wanted) == 0 && skew.IsBuiltIn(a.gv.Group) && !isFile {
		return
	}
	a.warnings = cluster.CheckV3(ctx, a.gv)
	doc, err := cluster.Document(ctx, a.gv)
	if err == nil {
		a.operations = slices.DeleteFunc(doc.Operations(), func(o *openapi.Operation) bool {
			return groupVersionOf(o) != a.gv
		})
		if doc.Info().IsV2() || isFile {
			a.warnings = append(a.warnings, concerning(doc.Check(), []schema.GroupVersion{a.gv})...)
		}
	}
	for _, name := range wanted {
		a.kinds = append(a.kinds, a.findKind(ctx, cluster, doc, name))
	}
	if err != nil && (a.unsure || len(wanted) == 0) {
		a.unsure = true
		a.warnings = append(a.warnings, warning(
			diag.SpecMissing,
			diag.FellBack,
			a.gv,
			a.gv.String(),
			err.Error()+"; code that was generated from one before is kept",
		))
	}
	a.unsure = a.unsure && !isFile
}

// findKind prefers a kind's CRD to the document, which may be nil. /openapi/v2 omits much
// of a schema; /openapi/v3 lags behind a change, and does not say if pruning is turned off.
func (a *api) findKind(ctx context.Context, cluster *discovery.Cluster, doc *openapi.Document, name string) types.Kind {
	kind, isV3 := types.Kind{Name: name}, doc != nil && !doc.Info().IsV2()
	isOfCRDs := isV3 && doc.Info().Title == crdDocumentTitle
	if (isOfCRDs || !isV3) && !skew.IsBuiltIn(a.gv.Group) && cluster.Catalog().Source() != discovery.SourceFile {
		defined, err := a.readCRD(ctx, cluster, name)
		if len(defined.kinds) > 0 {
			a.warnings = append(a.warnings, defined.warnings...)
			return defined.kinds[0]
		}
		if err != nil && !isV3 {
			w := warning(
				diag.FetchFailed,
				diag.FellBack,
				a.gv,
				name,
				"the type comes from /openapi/v2, which omits much of a CRD's schema: "+err.Error(),
			)
			w.Remedy = "Generate as a user who may get customresourcedefinitions, or from the CRD's file."
			a.warnings, a.unsure = append(a.warnings, w), true
		}
	}
	if doc != nil {
		kind = a.kindFromDocument(doc, name)
	}
	if kind.Schema == nil {
		a.warnings, a.unsure = append(a.warnings, noSchema(a.gv.WithKind(name))), true
		return kind
	}
	kind.Pruned = isOfCRDs && len(kind.Schema.Properties) > 0 && len(doc.Check()) == 0
	return kind
}

// wantedKinds returns the kinds of the resources and subresources that k8s.io/api has no type for.
func (a *api) wantedKinds() []string {
	wanted := slices.Clone(a.unlisted)
	want := func(kind schema.GroupVersionKind) {
		if kind.GroupVersion() == a.gv && needsType(kind) {
			wanted = append(wanted, kind.Kind)
		}
	}
	for _, resource := range a.resources {
		want(resource.GroupVersionKind())
		for _, sub := range resource.Subresources {
			if tree.HoldsObjects(resource, sub) {
				want(sub.Kind)
			}
		}
	}
	slices.Sort(wanted)
	return slices.Compact(wanted)
}

func needsType(kind schema.GroupVersionKind) bool {
	return kind.Kind != "" && builtInType(kind) == tree.Type{}
}

func (a *api) resourceOf(kind string) (discovery.Resource, bool) {
	i := slices.IndexFunc(a.resources, func(r discovery.Resource) bool { return r.Kind == kind })
	if i < 0 {
		return discovery.Resource{}, false
	}
	return a.resources[i], true
}

// kindFromDocument also looks at what the resource's operations return, since an add-on may not mark its schemas with their kinds.
func (a *api) kindFromDocument(doc *openapi.Document, name string) types.Kind {
	kind := types.Kind{Name: name, Schema: doc.SchemaFor(openapi.GroupVersionKind(a.gv.WithKind(name)))}
	resource, found := a.resourceOf(name)
	if !found {
		return kind
	}
	collection := pathtemplate.Root(a.gv.Group, a.gv.Version) + "/" + resource.Name
	if resource.Namespaced {
		collection = pathtemplate.Root(a.gv.Group, a.gv.Version) + "/namespaces/{namespace}/" + resource.Name
	}
	if kind.Schema == nil {
		kind.Schema = a.responseOf(collection + "/{name}")
	}
	list := a.responseOf(collection)
	if list != nil && len(list.Kinds) == 1 && list.Properties["items"] != nil && list.Kinds[0].Kind != name {
		kind.ListName = list.Kinds[0].Kind
	}
	return kind
}

// responseOf returns the schema of what a GET of a path returns, or nil.
func (a *api) responseOf(path string) *openapi.Schema {
	for _, operation := range a.operations {
		if operation.Method != http.MethodGet || strings.TrimSuffix(operation.Path, "/") != path {
			continue
		}
		for _, response := range operation.Details().Responses {
			if s := response.Schema.Target(); response.Status == "200" && s != nil && len(s.Properties) > 0 {
				return s
			}
		}
	}
	return nil
}

// readCRD returns the definition of this version from a kind's CRD. The result is empty if there is no such CRD.
func (a *api) readCRD(ctx context.Context, cluster *discovery.Cluster, kind string) (defined api, _ error) {
	resource, isResource := a.resourceOf(kind)
	_, err := cluster.Catalog().ResolveKind(crd.GroupKind.WithVersion(""))
	if servesCRDs := err == nil; !servesCRDs || !isResource {
		return defined, nil
	}
	name := resource.Name + "." + resource.Group
	object, err := fluent.FromCluster(cluster).
		Kind(crd.GroupKind.WithVersion("")).
		Get(ctx, name, fluent.OnWarning(func(diag.Warning) {}))
	var status *apierrors.StatusError
	switch {
	case apierrors.IsNotFound(err),
		errors.As(err, &status) && status.Status().Code == http.StatusNotImplemented: // a snapshot has no objects
		return defined, nil
	case err != nil:
		return defined, err
	case object.GroupVersionKind().GroupKind() != crd.GroupKind:
		return defined, errors.New("the response is not a CRD")
	}
	for _, version := range readDefinition(object, name) {
		if version.gv == a.gv && version.kinds[0].Name == kind {
			defined = *version
		}
	}
	return defined, nil
}
