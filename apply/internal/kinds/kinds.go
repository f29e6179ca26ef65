// Package kinds names objects, and knows in which order their kinds depend on each other.
package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// The kinds that have special cases.
var (
	APIService     = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	Claim          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	ConfigMap      = schema.GroupKind{Kind: "ConfigMap"}
	CRD            = crd.GroupKind
	Endpoints      = schema.GroupKind{Kind: "Endpoints"}
	Job            = schema.GroupKind{Group: "batch", Kind: "Job"}
	Namespace      = schema.GroupKind{Kind: "Namespace"}
	Pod            = schema.GroupKind{Kind: "Pod"}
	Secret         = schema.GroupKind{Kind: "Secret"}
	Service        = schema.GroupKind{Kind: "Service"}
	ServiceAccount = schema.GroupKind{Kind: "ServiceAccount"}
	StatefulSet    = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	Volume         = schema.GroupKind{Kind: "PersistentVolume"}
)

// ID names an object, whatever its version.
type ID struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// IDOf returns the ID of an object.
func IDOf(object *unstructured.Unstructured) ID {
	return ID{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

// String returns the kind and the name, as in "Deployment shop/web".
func (id ID) String() string {
	return strings.TrimSpace(id.Kind.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/"))
}

// IsCustom reports whether a CRD or an aggregated API serves a kind.
func IsCustom(kind schema.GroupKind) bool {
	return !skew.IsBuiltIn(kind.Group)
}

// MayOwnClaims reports whether controllers give claims an owner of a kind, so that data can go with such an object.
func MayOwnClaims(kind schema.GroupKind) bool {
	return IsCustom(kind) || kind.Kind == StatefulSet.Kind || kind == Pod
}

// Stage is a place in the order in which objects are applied. Within one stage they are applied concurrently.
type Stage int

// The stages, in order.
const (
	// Definitions are Namespaces and CRDs, which hold other objects.
	Definitions Stage = iota
	// Prerequisites are what admission looks up when it sees other objects.
	Prerequisites
	Ordinary
	// Interceptors go last, because until their pods run they would fail the requests that they intercept.
	Interceptors
	StageCount
)

var builtInStages = map[string]Stage{
	Namespace.Kind:                   Definitions,
	CRD.Kind:                         Definitions,
	ConfigMap.Kind:                   Prerequisites,
	ServiceAccount.Kind:              Prerequisites,
	"Role":                           Prerequisites,
	"ClusterRole":                    Prerequisites,
	"PriorityClass":                  Prerequisites,
	"RuntimeClass":                   Prerequisites,
	"StorageClass":                   Prerequisites,
	"IngressClass":                   Prerequisites,
	"LimitRange":                     Prerequisites,
	APIService.Kind:                  Interceptors,
	"MutatingWebhookConfiguration":   Interceptors,
	"ValidatingWebhookConfiguration": Interceptors,
}

// StageOf returns the stage in which a kind is applied.
func StageOf(kind schema.GroupKind) Stage {
	if stage, isListed := builtInStages[kind.Kind]; isListed && !IsCustom(kind) {
		return stage
	}
	return Ordinary
}
