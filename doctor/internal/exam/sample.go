package exam

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// SampleName is the name of what the doctor creates in a dry run.
const SampleName = "kubefluent-doctor"

const (
	// podFields meet the restricted Pod Security Standard, which is checked before a validating webhook is called.
	podFields = `"containers": [{"name": "none", "image": "example.invalid/none:1", "securityContext": {"runAsNonRoot": true,
		"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]`
	selector = `"selector": {"matchLabels": {"app": "kubefluent-doctor"}}`
	workload = `{"spec": {` + selector + `, "template": {"metadata": {"labels": {"app": "kubefluent-doctor"}}, "spec": {` + podFields + `}}}}`
	job      = `{"spec": {"template": {"spec": {"restartPolicy": "Never", ` + podFields + `}}}}`
	binding  = `{"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}}`
)

// samples are valid objects of the built-in kinds that webhooks most often cover. Their schemas do not say what makes an object valid.
var samples = map[string]string{
	"ConfigMap":          `{}`,
	"Namespace":          `{}`,
	"Node":               `{}`,
	"ServiceAccount":     `{}`,
	"Role":               `{}`,
	"ClusterRole":        `{}`,
	"RoleBinding":        binding,
	"ClusterRoleBinding": binding,
	"Deployment":         workload,
	"ReplicaSet":         workload,
	"StatefulSet":        workload,
	"DaemonSet":          workload,
	"Job":                job,

	"CronJob":                 `{"spec": {"schedule": "@yearly", "jobTemplate": ` + job + `}}`,
	"Pod":                     `{"spec": {` + podFields + `}}`,
	"Service":                 `{"spec": {"clusterIP": "None", "ports": [{"port": 80}]}}`,
	"Ingress":                 `{"spec": {"rules": [{"host": "example.invalid"}]}}`,
	"NetworkPolicy":           `{"spec": {"podSelector": {}}}`,
	"PersistentVolumeClaim":   `{"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}}`,
	"PodDisruptionBudget":     `{"spec": {"maxUnavailable": 1, ` + selector + `}}`,
	"HorizontalPodAutoscaler": `{"spec": {"maxReplicas": 1, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"}}}`,
	"CustomResourceDefinition": `{"metadata": {"name": "samples.kubefluent-doctor.invalid"}, "spec": {"group": "kubefluent-doctor.invalid",
		"scope": "Cluster", "names": {"plural": "samples", "kind": "Sample"},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`,
}

// HasSample reports whether a made-up object of a kind is known to be valid.
func HasSample(kind schema.GroupVersionKind) bool {
	return skew.IsBuiltIn(kind.Group) && samples[kind.Kind] != ""
}

// Sample makes up an object for a dry run.
func (e *Exam) Sample(ctx context.Context, kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if HasSample(kind) {
		_ = json.Unmarshal([]byte(samples[kind.Kind]), &object.Object) // constants, which a test sends to a server
	} else if doc, err := e.Client.Cluster().Document(ctx, kind.GroupVersion()); err == nil {
		object.Object, _ = leastValue(doc.SchemaFor(openapi.GroupVersionKind(kind)), 0).(map[string]any)
		unstructured.RemoveNestedField(object.Object, "metadata")
	}
	object.SetGroupVersionKind(kind)
	if object.GetName() == "" {
		object.SetName(SampleName)
	}
	return object
}

// maxFill bounds the depth and the length of a made-up value.
const maxFill = 20

// leastValue makes up the smallest value that a schema is likely to accept, since validation comes before conversion.
func leastValue(s *openapi.Schema, depth int) (value any) {
	if s = s.Target(); s == nil || depth > maxFill {
		return map[string]any{}
	}
	if len(s.Enum) > 0 && json.Unmarshal(s.Enum[0], &value) == nil {
		return value
	}
	atLeast := func(bound *int64, fallback int) int {
		if bound == nil {
			return fallback
		}
		return int(min(*bound, maxFill))
	}
	switch {
	case s.Type == "string":
		return strings.Repeat("a", atLeast(s.MinLength, 1))
	case s.Type == "boolean":
		return false
	case s.Type == "array":
		return slices.Repeat([]any{leastValue(s.Items, depth+1)}, atLeast(s.MinItems, 0))
	case s.Minimum != nil:
		return int64(math.Ceil(*s.Minimum))
	case s.Type == "integer" || s.Type == "number" || s.IntOrString:
		return int64(1)
	}
	fields := map[string]any{}
	for _, name := range s.Required {
		if property := s.Properties[name]; property == nil || property.Default == nil {
			fields[name] = leastValue(property, depth+1)
		}
	}
	return fields
}
