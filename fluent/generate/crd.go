package generate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/types"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/openapi"
)

// FromCRDs generates the code for the served versions of the CRDs in some documents, and ignores other objects. If two
// CRDs define the same kind, the later CRD is used.
//
// A document that cannot be read causes a warning. That document might be a CRD, so [Output.Write] then removes no
// file.
func FromCRDs(ctx context.Context, documents []manifest.Document, options Options) (*Output, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	definitions, warnings, incomplete := findDefinitions(documents)
	versions := make([][]*api, len(definitions))
	if err := parallel.AtMost(ctx, runtime.GOMAXPROCS(0), len(definitions), func(i int) error {
		versions[i] = readDefinition(definitions[i].Object, definitions[i].File)
		definitions[i] = manifest.Document{} // so that the input and the output need not both be in memory
		return nil
	}); err != nil {
		return nil, err
	}
	byGV := map[schema.GroupVersion]*api{}
	for _, v := range slices.Concat(versions...) {
		if a := byGV[v.gv]; a != nil {
			a.resources = append(a.resources, v.resources...)
			a.kinds = append(a.kinds, v.kinds...)
			a.warnings = append(a.warnings, v.warnings...)
		} else {
			byGV[v.gv] = v
		}
	}
	if len(byGV) == 0 {
		return nil, errors.New(
			strings.TrimSpace(
				"the input has no CustomResourceDefinition with a version that is served\n" + warnings.String(),
			),
		)
	}
	chosen, err := options.choose(slices.SortedFunc(maps.Keys(byGV), byName))
	if err != nil {
		return nil, err
	}
	apis := make([]*api, len(chosen))
	for i, gv := range chosen {
		apis[i] = byGV[gv]
		if err := apis[i].keepChosenKinds(options); err != nil {
			return nil, err
		}
		warnings = append(warnings, apis[i].warnings...)
	}
	output, err := render(ctx, options, apis, nil)
	if err != nil {
		return nil, err
	}
	output.Warnings, output.incomplete = warnings, incomplete
	return output, nil
}

func byName(a, b schema.GroupVersion) int {
	return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Version, b.Version))
}

// findDefinitions returns one CRD for each kind.
func findDefinitions(
	documents []manifest.Document,
) (definitions []manifest.Document, warnings diag.Warnings, incomplete bool) {
	warn := func(d manifest.Document, code diag.Code, message, remedy string) {
		warnings = append(warnings, diag.Warning{
			Code:    code,
			Action:  diag.Skipped,
			Subject: fmt.Sprintf("%s:%d", d.File, d.Line),
			Source:  d.File,
			Message: message,
			Remedy:  remedy,
		})
	}
	const correctIt = "Correct it, and generate again. Until then no stale file is removed."
	places := map[schema.GroupKind]int{}
	for _, d := range documents {
		if d.Object == nil {
			warn(d, diag.InvalidSyntax, fmt.Sprint("the document cannot be read: ", cmp.Or(d.Problems...)), correctIt)
			incomplete = true
			continue
		}
		if d.Object.GroupVersionKind().GroupKind() != crd.GroupKind {
			continue
		}
		kind := schema.GroupKind{
			Group: textAt(d.Object, "spec", "group"),
			Kind:  textAt(d.Object, "spec", "names", "kind"),
		}
		i, repeated := places[kind]
		switch {
		case kind.Group == "" || kind.Kind == "" || textAt(d.Object, "spec", "names", "plural") == "" || !servesAVersion(d.Object):
			warn(
				d,
				diag.InvalidField,
				"a CRD needs spec.group, spec.names.kind, spec.names.plural and a version that is served",
				correctIt,
			)
			incomplete = true
		case !repeated:
			places[kind], definitions = len(definitions), append(definitions, d)
		case !reflect.DeepEqual(definitions[i].Object.Object["spec"], d.Object.Object["spec"]):
			warn(
				definitions[i],
				diag.DuplicateKey,
				fmt.Sprintf("%s is defined again at %s:%d, and that one counts", kind, d.File, d.Line),
				diag.DuplicateKey.Remedy(),
			)
			definitions[i] = d
		}
	}
	return definitions, warnings, incomplete
}

func textAt(object *unstructured.Unstructured, fields ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, fields...) // what is no string is missing
	return text
}

func versionsOf(object *unstructured.Unstructured) []any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
	versions, _ := value.([]any)
	return versions
}

func servesAVersion(object *unstructured.Unstructured) bool {
	versions := versionsOf(object)
	return len(versions) == 0 && textAt(object, "spec", "version") != "" ||
		slices.ContainsFunc(versions, func(version any) bool {
			fields, _ := version.(map[string]any)
			name, _ := fields["name"].(string)
			return fields["served"] == true && name != ""
		})
}

// hasScale reports whether a version of a CRD, or all of them, has the scale subresource.
func hasScale(object *unstructured.Unstructured, version string) bool {
	return slices.ContainsFunc(append(slices.Clip(versionsOf(object)), object.Object["spec"]), func(holder any) bool {
		fields, _ := holder.(map[string]any)
		scale, _, _ := unstructured.NestedFieldNoCopy(fields, "subresources", "scale")
		return scale != nil && (fields["name"] == nil || fields["name"] == version)
	})
}

// readDefinition returns each served version of a CRD, as a group-version with only that resource.
func readDefinition(object *unstructured.Unstructured, source string) (apis []*api) {
	d := crd.From(object)
	for _, v := range d.Versions() {
		gv := schema.GroupVersion{Group: d.Spec.Group, Version: v.Name}
		if !v.Served || v.Name == "" || slices.ContainsFunc(apis, func(a *api) bool { return a.gv == gv }) {
			continue
		}
		resource := discovery.Resource{
			Group:      gv.Group,
			Version:    gv.Version,
			Kind:       d.Spec.Names.Kind,
			Name:       d.Spec.Names.Plural,
			Namespaced: d.Namespaced(),
		}
		if v.Subresources != nil && v.Subresources.Status != nil {
			resource.Subresources = append(resource.Subresources,
				discovery.Subresource{Name: "status", Kind: resource.GroupVersionKind()})
		}
		if hasScale(object, v.Name) {
			resource.Subresources = append(resource.Subresources,
				discovery.Subresource{Name: "scale", Kind: schema.FromAPIVersionAndKind("autoscaling/v1", "Scale")})
		}
		a, kind := &api{
			gv:        gv,
			resources: []discovery.Resource{resource},
		}, types.Kind{
			Name:     resource.Kind,
			ListName: textAt(object, "spec", "names", "listKind"),
		}
		if v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
			kind.Schema, a.warnings = parseSchema(resource.GroupVersionKind(), v.Schema.OpenAPIV3Schema, source)
			kind.Pruned = kind.Schema != nil && len(a.warnings) == 0 && !d.KeepsUnknownFields()
		} else if !d.KeepsUnknownFields() {
			a.warnings = diag.Warnings{noSchema(resource.GroupVersionKind())}
			a.warnings[0].Source, a.warnings[0].Remedy = source, "Give that version of the CRD a schema.openAPIV3Schema."
		}
		a.kinds = []types.Kind{kind}
		apis = append(apis, a)
	}
	return apis
}

// parseSchema names the place of each fault as the CRD's author would.
func parseSchema(
	kind schema.GroupVersionKind,
	raw json.RawMessage,
	source string,
) (s *openapi.Schema, warnings diag.Warnings) {
	s, warnings, err := crd.CheckSchema(raw)
	if err != nil {
		warnings = diag.Warnings{warning(diag.InvalidSchema, diag.Skipped, kind.GroupVersion(), "", err.Error())}
	}
	for i := range warnings {
		warnings[i].Subject = kind.Kind + fieldPath(warnings[i].Pointer)
		warnings[i].Source, warnings[i].APIService = source, apiService(kind.GroupVersion())
	}
	return s, warnings
}

// fieldPath spells a pointer into a schema as its users would: .spec.ports.
func fieldPath(pointer string) (path string) {
	steps := strings.Split(pointer, "/")
	for i := 0; i+1 < len(steps); i++ {
		if steps[i] == "properties" {
			i++
			path += "." + strings.NewReplacer("~1", "/", "~0", "~").Replace(steps[i])
		}
	}
	return path
}

func noSchema(kind schema.GroupVersionKind) diag.Warning {
	return warning(
		diag.SpecMissing,
		diag.FellBack,
		kind.GroupVersion(),
		kind.Kind,
		"the kind has no schema, so all but its metadata is in OtherFields",
	)
}
