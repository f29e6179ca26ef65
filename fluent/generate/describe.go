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
	var attempt *discovery.Attempt
	switch {
	case errors.As(err, &attempt) && attempt.Status != http.StatusNotFound:
		a.unsure = true
		a.warnings = append(a.warnings, warning(diag.FetchFailed, diag.FellBack, a.gv, a.gv.String(), err.Error()+"; any code that was generated for the group before is kept"))
	case err == nil:
		a.operations = slices.DeleteFunc(doc.Operations(), func(o *openapi.Operation) bool { return groupVersionOf(o) != a.gv })
		if doc.Info().IsV2() || isFile {
			a.warnings = append(a.warnings, concerning(doc.Check(), []schema.GroupVersion{a.gv})...)
		}
	}
	damaged := len(a.warnings) > 0
	for _, name := range wanted {
		kind, found := types.Kind{Name: name}, false
		if (doc == nil || doc.Info().IsV2()) && !isFile && !skew.IsBuiltIn(a.gv.Group) {
			kind, found = a.kindFromCRD(ctx, cluster, name)
		}
		if !found && doc != nil {
			kind = a.kindFromDocument(doc, name)
			kind.Pruned = kind.Schema != nil && !damaged && !doc.Info().IsV2() && doc.Info().Title == crdDocumentTitle
		}
		if !found && kind.Schema == nil {
			a.warnings = append(a.warnings, noSchema(a.gv.WithKind(name)))
		}
		a.kinds = append(a.kinds, kind)
	}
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
	if list := a.responseOf(collection); list != nil && len(list.Kinds) == 1 && list.Properties["items"] != nil && list.Kinds[0].Kind != name {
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

// kindFromCRD reads a kind's CRD from the cluster, if it has one.
func (a *api) kindFromCRD(ctx context.Context, cluster *discovery.Cluster, name string) (types.Kind, bool) {
	resource, isResource := a.resourceOf(name)
	if _, err := cluster.Catalog().ResolveKind(crd.GroupKind.WithVersion("")); err != nil || !isResource {
		return types.Kind{Name: name}, false
	}
	crdName := resource.Name + "." + resource.Group
	object, err := fluent.FromCluster(cluster).Kind(crd.GroupKind.WithVersion("")).Get(ctx, crdName, fluent.OnWarning(func(diag.Warning) {}))
	if err == nil && object.GroupVersionKind().GroupKind() == crd.GroupKind {
		for _, version := range readDefinition(object, crdName) {
			if version.gv == a.gv && version.kinds[0].Name == name {
				a.warnings = append(a.warnings, version.warnings...)
				return version.kinds[0], true
			}
		}
	}
	var status *apierrors.StatusError
	isSnapshot := errors.As(err, &status) && status.Status().Code == http.StatusNotImplemented
	if err != nil && !apierrors.IsNotFound(err) && !isSnapshot {
		w := warning(diag.FetchFailed, diag.FellBack, a.gv, name, "the type comes from /openapi/v2, which omits much of a CRD's schema: "+err.Error())
		w.Remedy = "Generate as a user who may get customresourcedefinitions, or from the CRD's file."
		a.warnings = append(a.warnings, w)
	}
	return types.Kind{Name: name}, false
}
