package apply

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/diag"
)

// Override gives some objects of the input an annotation such as [RecreateAnnotation], for manifests that are not one's own.
type Override struct {
	// Kind is as the manifests write it, in any case. It may have its group, as in "Image.caching.internal.knative.dev".
	Kind string
	// Name is "" for every object of the kind.
	Name string
	// Option is the annotation without "kubefluent/", such as "recreate".
	Option, Value string

	_ struct{}
}

// ParseOverride reads KIND[/NAME]:OPTION=VALUE, such as "Job:recreate=true".
func ParseOverride(text string) (Override, error) {
	var o Override
	subject, value, hasValue := strings.Cut(text, "=")
	colon := strings.LastIndex(subject, ":") // a name may have colons too
	if !hasValue || colon <= 0 || strings.HasPrefix(subject, "/") || strings.Contains(subject, "/:") {
		return o, fmt.Errorf("%q is not KIND[/NAME]:OPTION=VALUE, such as Job:recreate=true", text)
	}
	o.Kind, o.Name, _ = strings.Cut(subject[:colon], "/")
	o.Option, o.Value = subject[colon+1:], value
	return o, prepare.CheckOption(o.annotation(), o.Value)
}

// String returns the override as [ParseOverride] reads it.
func (o Override) String() string {
	return strings.TrimSuffix(o.Kind+"/"+o.Name, "/") + ":" + o.Option + "=" + o.Value
}

func (o Override) annotation() string {
	return prepare.OptionPrefix + o.Option
}

func (o Override) matches(object *unstructured.Unstructured) bool {
	if object == nil || o.Name != "" && o.Name != object.GetName() {
		return false
	}
	kind := object.GroupVersionKind().GroupKind()
	return strings.EqualFold(o.Kind, kind.Kind) || strings.EqualFold(o.Kind, kind.String())
}

// override annotates a copy of a manifest. An override replaces the manifest's value, and that of an earlier override.
func (r *run) override(object *unstructured.Unstructured) error {
	for _, o := range r.Overrides {
		if !o.matches(object) || object.GetName() == "" { // an object with no name fails later
			continue
		}
		if err := applyset.SetMetadata(object, "annotations", o.annotation(), o.Value); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) warnOfUnusedOverrides() {
	for _, o := range r.Overrides {
		if !slices.ContainsFunc(r.items, func(it *item) bool { return o.matches(it.document.Object) }) {
			const message = "no object of the input has this kind and name"
			r.warnOfSet(diag.OverrideUnused, diag.Skipped, o.String(), message)
		}
	}
}
