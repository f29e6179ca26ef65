package apply

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/text"
)

// These annotations of a manifest adjust what [Apply] does with that one object. All but the last take "true" or "false".
const (
	// KeepAnnotation keeps the object when it leaves the set. It also keeps it from being recreated, and from getting [Options.Owner].
	KeepAnnotation = "kubefluent/keep"
	// CreateOnlyAnnotation leaves the object as it is, once it exists.
	CreateOnlyAnnotation = "kubefluent/create-only"
	// RecreateAnnotation lets a change to an immutable field delete the object and create it again, unless data would go with it.
	RecreateAnnotation = "kubefluent/recreate"
	// NoOwnerAnnotation leaves [Options.Owner] out of the object.
	NoOwnerAnnotation = "kubefluent/no-owner"
	// IgnoreFieldsAnnotation lists the fields that are set when the object is created, and then left to others:
	// "spec.replicas, spec.template.spec.containers[name=web].resources, metadata.labels[example.com/tier]".
	IgnoreFieldsAnnotation = "kubefluent/ignore-fields"
)

// policy is what an object's annotations ask for.
type policy struct {
	createOnly, recreate, noOwner bool
	ignored                       []fieldpath.Path
}

// policyOf refuses an annotation that it does not understand, since a misspelled "keep" would cost the object.
func policyOf(object *unstructured.Unstructured) (p policy, _ error) {
	switches := map[string]*bool{
		KeepAnnotation:       new(false),
		CreateOnlyAnnotation: &p.createOnly,
		RecreateAnnotation:   &p.recreate,
		NoOwnerAnnotation:    &p.noOwner,
	}
	annotations := mapAt(object.Object, "metadata", "annotations")
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		value, _ := annotations[key].(string)
		switch {
		case !strings.HasPrefix(key, "kubefluent/"), key == markAnnotation, key == revisionAnnotation:
		case key == IgnoreFieldsAnnotation:
			for _, written := range splitList(strings.Join(strings.Fields(value), " ")).UnsortedList() {
				path, err := fields.Parse(written)
				if err != nil {
					return p, fmt.Errorf("the annotation %s: %w", key, err)
				}
				p.ignored = append(p.ignored, path)
			}
		case switches[key] == nil:
			known := append(slices.Sorted(maps.Keys(switches)), IgnoreFieldsAnnotation)
			return p, fmt.Errorf(
				"the annotation %s is unknown; use %s",
				key,
				cmp.Or(text.Nearest(key, slices.Values(known)), strings.Join(known, ", ")),
			)
		case value != "true" && value != "false":
			return p, fmt.Errorf(`the annotation %s must be "true" or "false", in quotes`, key)
		default:
			*switches[key] = value == "true"
		}
	}
	return p, nil
}

const (
	helmKeep = "helm.sh/resource-policy"
	argoKeep = "argocd.argoproj.io/sync-options"
	fluxKeep = "kustomize.toolkit.fluxcd.io/prune"
)

// keepMarker returns the key that asks for an object not to be deleted, in our words or another tool's, or "".
func keepMarker(object metav1.Object) string {
	annotations := object.GetAnnotations()
	for _, marker := range []struct {
		key, value string
		keeps      []string
	}{
		{KeepAnnotation, annotations[KeepAnnotation], []string{"true"}},
		{helmKeep, annotations[helmKeep], []string{"keep"}},
		{argoKeep, annotations[argoKeep], []string{"prune=false", "prune=confirm", "delete=false"}},
		{fluxKeep, annotations[fluxKeep], []string{"disabled"}},
		{fluxKeep, object.GetLabels()[fluxKeep], []string{"disabled"}},
	} {
		if splitList(strings.ToLower(strings.TrimSpace(marker.value))).HasAny(marker.keeps...) {
			return marker.key
		}
	}
	return ""
}
