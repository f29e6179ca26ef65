package prepare

import (
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
)

var (
	inAnnotations = []string{"metadata", "annotations"}
	inSpec        = []string{"spec"}
	// exported is the server's metadata in a manifest that was exported from a cluster.
	exported = []string{
		"creationTimestamp",
		"deletionTimestamp",
		"deletionGracePeriodSeconds",
		"generation",
		"managedFields",
		"selfLink",
	}
)

// Normalize rewrites a manifest so that server-side apply stores what kubectl would, and claims no field that is not the manifest's.
func Normalize(object *unstructured.Unstructured, kind Kind) {
	content, groupKind := object.Object, object.GroupVersionKind().GroupKind()
	for _, name := range exported {
		delete(fields.MapAt(content, "metadata"), name)
	}
	annotations := fields.MapAt(content, inAnnotations...)
	for key, value := range annotations {
		if value == nil {
			annotations[key] = ""
		}
	}
	dropFrom(content, inAnnotations, isAnything, owners.LastAppliedAnnotation)
	if kind.IgnoresStatus && groupKind.Kind != "Node" { // a Node is created with its status
		delete(content, "status")
	}
	if fields.HasNull(content) {
		dropNulls(object, kind)
	}
	if groupKind == kinds.Secret {
		encodeStringData(content)
	}
	if leave := leftToControllers[groupKind.String()]; leave != nil {
		leave(content)
	}
}

func dropNulls(object *unstructured.Unstructured, kind Kind) {
	fields.DropNulls(object.Object["metadata"], fields.Shape{})
	switch groupKind := object.GroupVersionKind().GroupKind(); {
	case groupKind == kinds.CRD: // its schema may hold null as a value, in a default or an example
	case kinds.IsCustom(groupKind):
		fields.DropNulls(object.Object, kind.Shape())
	default:
		fields.DropNulls(object.Object, fields.Shape{})
	}
}

// leftToControllers removes, by kind, what the server or a built-in controller is there to fill in.
// Applied, it would undo their work each time.
var leftToControllers = map[string]func(content map[string]any){
	"ClusterRole.rbac.authorization.k8s.io": func(content map[string]any) {
		if content["aggregationRule"] != nil {
			delete(content, "rules")
		}
	},
	"DaemonSet.apps":  dropRevision,
	"Deployment.apps": dropRevision,
	"Endpoints":       func(content map[string]any) { dropFrom(content, nil, fields.IsBlank, "subsets") },
	"Node": func(content map[string]any) {
		dropFrom(content, inSpec, fields.IsBlank, "podCIDR", "podCIDRs", "providerID")
	},
	"PersistentVolume": func(content map[string]any) {
		dropFrom(content, []string{"spec", "claimRef"}, fields.IsBlank, "uid", "resourceVersion", "name", "namespace")
		dropFrom(content, inSpec, fields.IsBlank, "claimRef")
	},
	"PersistentVolumeClaim": func(content map[string]any) { dropFrom(content, inSpec, fields.IsBlank, "volumeName") },
	"Pod":                   func(content map[string]any) { dropFrom(content, inSpec, fields.IsBlank, "nodeName") },
	"Secret": func(content map[string]any) {
		if content["type"] == "kubernetes.io/service-account-token" {
			dropFrom(content, []string{"data"}, fields.IsBlank, "token")
			dropFrom(content, []string{"data"}, isAnything, "ca.crt", "namespace")
			dropFrom(content, inAnnotations, fields.IsBlank, "kubernetes.io/service-account.uid")
		}
	},
	"Service": func(content map[string]any) {
		dropFrom(content, inSpec, fields.IsBlank, "clusterIP", "clusterIPs", "healthCheckNodePort")
		for _, port := range fields.MapsIn(fields.MapAt(content, "spec")["ports"]) {
			dropFrom(port, nil, fields.IsBlank, "nodePort")
		}
	},
	"ServiceAccount": func(content map[string]any) { dropFrom(content, nil, fields.IsBlank, "secrets") },
}

func dropRevision(content map[string]any) {
	dropFrom(
		content,
		inAnnotations,
		isAnything,
		"deployment.kubernetes.io/revision",
		"deprecated.daemonset.template.generation",
	)
}

// encodeStringData does what the server would. The server keeps no record of which
// keys came from stringData, so it would never remove one that leaves the manifest.
func encodeStringData(secret map[string]any) {
	plain, data := fields.MapAt(secret, "stringData"), maps.Clone(fields.MapAt(secret, "data"))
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
	delete(secret, "stringData")
	if len(data) > 0 {
		secret["data"] = data
	}
}

// dropFrom removes some fields of the map at a path, and that map too if nothing else is in it.
func dropFrom(content map[string]any, path []string, when func(any) bool, names ...string) {
	parent := fields.MapAt(content, path...)
	before := len(parent)
	maps.DeleteFunc(parent, func(name string, value any) bool { return slices.Contains(names, name) && when(value) })
	if before > 0 && len(parent) == 0 && len(path) > 0 {
		unstructured.RemoveNestedField(content, path...)
	}
}

func isAnything(any) bool { return true }
