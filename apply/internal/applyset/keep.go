package applyset

import (
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// KeepAnnotation is our own marker to keep.
const KeepAnnotation = "kubefluent/keep"

// keepMarkers are the annotations that forbid a deletion, ours and those of other tools.
// A value is matched without regard to case, and may be one item of a list.
var keepMarkers = []struct {
	key    string
	values []string
	// orLabel is set if the tool also reads the marker from a label.
	orLabel bool
}{
	{key: KeepAnnotation, values: []string{"true"}},
	// Helm, and Argo CD too
	{key: "helm.sh/resource-policy", values: []string{"keep"}},
	// Argo CD. We cannot ask anyone to confirm.
	{
		key:    "argocd.argoproj.io/sync-options",
		values: []string{"prune=false", "prune=confirm", "delete=false", "delete=confirm"},
	},
	// Flux
	{key: "kustomize.toolkit.fluxcd.io/prune", values: []string{"disabled"}, orLabel: true},
	{key: "kustomize.toolkit.fluxcd.io/reconcile", values: []string{"disabled"}, orLabel: true},
	{key: "kustomize.toolkit.fluxcd.io/ssa", values: []string{"ignore"}, orLabel: true},
	// cli-utils, and so kpt and Config Sync
	{key: "cli-utils.sigs.k8s.io/on-remove", values: []string{"keep"}},
	{key: "client.lifecycle.config.k8s.io/deletion", values: []string{"detach"}},
	// kapp
	{key: "kapp.k14s.io/delete-strategy", values: []string{"orphan"}},
}

// KeepMarker returns the key that asks for an object not to be deleted, or "".
func KeepMarker(object metav1.Object) string {
	annotations, labels := object.GetAnnotations(), object.GetLabels()
	for _, marker := range keepMarkers {
		written := annotations[marker.key]
		if marker.orLabel {
			written += "," + labels[marker.key]
		}
		if SplitList(strings.ToLower(written)).HasAny(marker.values...) {
			return marker.key
		}
	}
	return ""
}

// CopyKeepMarkers gives an object the markers that a manifest has, whatever their values.
func CopyKeepMarkers(object, manifest *unstructured.Unstructured) (err error) {
	for _, marker := range keepMarkers {
		if value, isSet := manifest.GetAnnotations()[marker.key]; isSet {
			err = errors.Join(err, SetMetadata(object, "annotations", marker.key, value))
		}
		if value, isSet := manifest.GetLabels()[marker.key]; isSet && marker.orLabel {
			err = errors.Join(err, SetMetadata(object, "labels", marker.key, value))
		}
	}
	return err
}
