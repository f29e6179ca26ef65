// Package prepare turns a document into the object that is to be applied, and its options. It sends no request.
package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// Desired is an object as it should be.
type Desired struct {
	ID kinds.ID
	// Object is a normalized copy of the manifest, with its namespace, its owner and its set's label. Nothing changes it.
	Object *unstructured.Unstructured
	Policy
}

// SetsStatus holds for the few kinds whose status is a field like any other.
func (d Desired) SetsStatus() bool {
	return d.Object.Object["status"] != nil && kinds.IsCustom(d.ID.Kind)
}

// Kind is what the cluster says of an object's kind, or what the input's CRD is about to make it say.
type Kind struct {
	Namespaced bool
	// IgnoresStatus is set if the status is written only through its subresource.
	IgnoresStatus bool
	// Shape returns the kind's schema, as far as it is available. It may cost a request.
	Shape func() fields.Shape
}

// Settings are the same for all the objects of a run.
type Settings struct {
	// Namespace is for the objects that name none.
	Namespace string
	Set       applyset.Set
	// Owner is nil if there is none, and OwnerID names it otherwise.
	Owner   *metav1.OwnerReference
	OwnerID kinds.ID
}

// Copy returns a manifest as JSON decodes it. DeepCopy would panic on content that was made by hand with a Go int.
func Copy(manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(manifest.Object)
	if err != nil {
		return nil, err
	}
	copied := &unstructured.Unstructured{}
	if err := json.Unmarshal(data, &copied.Object); err != nil {
		return nil, err
	}
	if copied.GetAPIVersion() == "" || copied.GetKind() == "" {
		return nil, errors.New("it has no apiVersion or kind; manifest.FromObjects gives a Go object its own")
	}
	return copied, nil
}

// IDOf returns the ID that a manifest's object has in the cluster.
func IDOf(manifest *unstructured.Unstructured, kind Kind, settings Settings) kinds.ID {
	id := kinds.IDOf(manifest)
	id.Namespace = cmp.Or(id.Namespace, settings.Namespace)
	if !kind.Namespaced {
		id.Namespace = ""
	}
	return id
}

// Object rewrites a [Copy] of a manifest. With an error, the result still has the ID.
func Object(object *unstructured.Unstructured, kind Kind, settings Settings) (Desired, error) {
	d := Desired{ID: kinds.IDOf(object)}
	// Left alone, a namespace such as 123 or no would read as none, and the object would land in the default one.
	if written := fields.MapAt(object.Object, "metadata")["namespace"]; written != nil && written != d.ID.Namespace {
		return d, errors.New("metadata.namespace must be a string; put it in quotes")
	}
	if d.ID.Name == "" {
		return d, errors.New("metadata.name must be a string that is not empty; apply cannot use generateName")
	}
	d.ID = IDOf(object, kind, settings)
	object.SetNamespace(d.ID.Namespace)
	Normalize(object, kind)

	var err error
	if d.Policy, err = policyOf(object); err != nil {
		return d, err
	}
	if !d.NoOwner {
		if err := settings.addOwner(object, d.ID); err != nil {
			return d, err
		}
	}
	if err := settings.addToSet(object, d.ID); err != nil {
		return d, err
	}
	d.Object = object
	return d, nil
}

func (s Settings) addOwner(object *unstructured.Unstructured, id kinds.ID) error {
	if s.Owner == nil || id == s.OwnerID || applyset.KeepMarker(object) != "" {
		return nil
	}
	if home := s.OwnerID.Namespace; home != "" && id.Namespace != home {
		const remedy = "annotate the object with " + noOwnerAnnotation + `: "true"`
		return fmt.Errorf("an owner in the namespace %s cannot own what is outside it; %s", home, remedy)
	}
	metadata := fields.MapAt(object.Object, "metadata")
	owners, isList := metadata["ownerReferences"].([]any)
	if !isList && metadata["ownerReferences"] != nil {
		return errors.New("metadata.ownerReferences must be a list")
	}
	owner, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s.Owner)
	owners = slices.DeleteFunc(owners, func(other any) bool {
		reference, _ := other.(map[string]any)
		return reference["uid"] == owner["uid"]
	})
	metadata["ownerReferences"] = append(owners, owner)
	return err
}

func (s Settings) addToSet(object *unstructured.Unstructured, id kinds.ID) error {
	switch {
	case s.Set.ID == "":
		return nil
	case fields.MapAt(object.Object, "metadata", "labels")[applyset.MemberLabel] != nil:
		return fmt.Errorf("the label %s is set by apply; remove it from the manifest", applyset.MemberLabel)
	}
	return applyset.Enroll(object, s.Set.ID, id)
}
