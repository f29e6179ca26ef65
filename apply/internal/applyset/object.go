package applyset

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// Object is what the verdicts need of a live object.
type Object struct {
	metav1.Object
	ID      kinds.ID
	Version string
	// holders take the object along when they are deleted, whatever its owners are.
	holders []kinds.ID
}

// Kind returns the object's kind, at the version at which it was read.
func (o *Object) Kind() schema.GroupVersionKind {
	return o.ID.Kind.WithVersion(o.Version)
}

// IsOwnedBy reports whether one of an object's owners has a UID.
func IsOwnedBy(object metav1.Object, uid types.UID) bool {
	isThatOwner := func(owner metav1.OwnerReference) bool { return owner.UID == uid }
	return slices.ContainsFunc(object.GetOwnerReferences(), isThatOwner)
}

// NeedsContent reports whether the metadata of a kind is not enough for [NewObject].
func NeedsContent(kind schema.GroupKind) bool {
	return kind == kinds.Volume
}

// NewObject wraps a live object. Its metadata is enough, unless [NeedsContent]. The resource is the plural of its kind.
func NewObject(kind schema.GroupVersionKind, resource string, live metav1.Object) *Object {
	id := kinds.ID{Kind: kind.GroupKind(), Namespace: live.GetNamespace(), Name: live.GetName()}
	o := &Object{Object: live, ID: id, Version: kind.Version}
	for _, holderOf := range holders {
		if holder := holderOf(o, resource); holder.Name != "" {
			o.holders = append(o.holders, holder)
		}
	}
	return o
}

// holders are the ways in which Kubernetes deletes an object with another that is not its owner.
// Each returns that other object, or an ID with no name.
var holders = []func(o *Object, resource string) kinds.ID{
	// A Namespace takes what is in it.
	func(o *Object, _ string) kinds.ID {
		return kinds.ID{Kind: kinds.Namespace, Name: o.ID.Namespace}
	},
	// A CRD takes its custom resources.
	func(o *Object, resource string) kinds.ID {
		if !kinds.IsCustom(o.ID.Kind) || resource == "" {
			return kinds.ID{}
		}
		return kinds.ID{Kind: kinds.CRD, Name: resource + "." + o.ID.Kind.Group}
	},
	// A Service takes the Endpoints of its name, even if it has no selector.
	func(o *Object, _ string) kinds.ID {
		if o.ID.Kind != kinds.Endpoints {
			return kinds.ID{}
		}
		return kinds.ID{Kind: kinds.Service, Namespace: o.ID.Namespace, Name: o.ID.Name}
	},
	// A ServiceAccount takes its tokens.
	func(o *Object, _ string) kinds.ID {
		if o.ID.Kind != kinds.Secret {
			return kinds.ID{}
		}
		account := o.GetAnnotations()["kubernetes.io/service-account.name"]
		return kinds.ID{Kind: kinds.ServiceAccount, Namespace: o.ID.Namespace, Name: account}
	},
	// A claim takes its volume, unless that is retained.
	func(o *Object, _ string) kinds.ID {
		volume, isWhole := o.Object.(*unstructured.Unstructured)
		if o.ID.Kind != kinds.Volume || !isWhole {
			return kinds.ID{}
		}
		spec := fields.MapAt(volume.Object, "spec")
		if policy := spec["persistentVolumeReclaimPolicy"]; policy != "Delete" && policy != "Recycle" {
			return kinds.ID{}
		}
		namespace, _ := fields.MapAt(spec, "claimRef")["namespace"].(string)
		name, _ := fields.MapAt(spec, "claimRef")["name"].(string)
		return kinds.ID{Kind: kinds.Claim, Namespace: namespace, Name: name}
	},
}
