package apply

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// normalize rewrites a manifest so that server-side apply stores what kubectl would, and claims no field that is not the manifest's.
func (r *run) normalize(ctx context.Context, object *unstructured.Unstructured) {
	for _, name := range []string{"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation", "managedFields", "selfLink"} {
		delete(mapAt(object.Object, "metadata"), name) // as in a manifest that was exported from a cluster
	}
	annotations := mapAt(object.Object, "metadata", "annotations")
	for key, value := range annotations {
		if value == nil {
			annotations[key] = ""
		}
	}
	dropFrom(object.Object, []string{"metadata", "annotations"}, isAnything, lastAppliedAnnotation)
	kind := object.GroupVersionKind()
	if r.ignoresStatus(kind) && kind.Kind != "Node" { // a Node is created with its status
		delete(object.Object, "status")
	}
	if fields.HasNull(object.Object) {
		var shape fields.Shape
		if !skew.IsBuiltIn(kind.Group) {
			shape = r.shapeOf(ctx, kind)
		}
		// A CRD's own schema may hold null as a value, in a default or an example.
		if fields.DropNulls(object.Object["metadata"], fields.Shape{}); kind.Kind != "CustomResourceDefinition" {
			fields.DropNulls(object.Object, shape)
		}
	}
	if isSecret(object.Object) {
		encodeStringData(object.Object)
	}
	leaveToControllers(object)
}

// encodeStringData does what the server would. The server keeps no record of which
// keys came from stringData, so it would never remove one that leaves the manifest.
func encodeStringData(secret map[string]any) {
	plain, data := mapAt(secret, "stringData"), maps.Clone(mapAt(secret, "data"))
	if plain == nil || data == nil && secret["data"] != nil {
		return
	}
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		text, isText := value.(string)
		if !isText {
			return // for the server to refuse
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	if delete(secret, "stringData"); len(data) > 0 {
		secret["data"] = data
	}
}

// leaveToControllers removes what the server or a built-in controller is there to fill in. Applied, it would undo their work each time.
func leaveToControllers(object *unstructured.Unstructured) {
	content, annotations, spec := object.Object, []string{"metadata", "annotations"}, []string{"spec"}
	switch object.GroupVersionKind().GroupKind().String() {
	case "ClusterRole.rbac.authorization.k8s.io":
		if content["aggregationRule"] != nil {
			delete(content, "rules")
		}
	case "Deployment.apps", "DaemonSet.apps":
		dropFrom(
			content,
			annotations,
			isAnything,
			"deployment.kubernetes.io/revision",
			"deprecated.daemonset.template.generation",
		)
	case "Endpoints":
		dropFrom(content, nil, isBlank, "subsets")
	case "Node":
		dropFrom(content, spec, isBlank, "podCIDR", "podCIDRs", "providerID")
	case "PersistentVolume":
		dropFrom(content, []string{"spec", "claimRef"}, isBlank, "uid", "resourceVersion", "name", "namespace")
		dropFrom(content, spec, isBlank, "claimRef")
	case "PersistentVolumeClaim":
		dropFrom(content, spec, isBlank, "volumeName")
	case "Pod":
		dropFrom(content, spec, isBlank, "nodeName")
	case "Secret":
		if content["type"] == "kubernetes.io/service-account-token" {
			dropFrom(content, []string{"data"}, isBlank, "token")
			dropFrom(content, []string{"data"}, isAnything, "ca.crt", "namespace")
			dropFrom(content, annotations, isBlank, "kubernetes.io/service-account.uid")
		}
	case "Service":
		dropFrom(content, spec, isBlank, "clusterIP", "clusterIPs", "healthCheckNodePort")
		ports, _ := mapAt(content, "spec")["ports"].([]any)
		for _, port := range ports {
			fields, _ := port.(map[string]any)
			dropFrom(fields, nil, isBlank, "nodePort")
		}
	case "ServiceAccount":
		dropFrom(content, nil, isBlank, "secrets")
	}
}

// dropFrom removes some fields of the map at a path, and that map too if nothing else is in it.
func dropFrom(content map[string]any, path []string, when func(any) bool, names ...string) {
	parent := mapAt(content, path...)
	before := len(parent)
	maps.DeleteFunc(parent, func(name string, value any) bool { return slices.Contains(names, name) && when(value) })
	if before > 0 && len(parent) == 0 && len(path) > 0 {
		unstructured.RemoveNestedField(content, path...)
	}
}

func isAnything(any) bool { return true }
