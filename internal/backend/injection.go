package backend

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/partial"
)

type clusterRole struct {
	Rules []struct {
		Resources []string `json:"resources"`
		Verbs     []string `json:"verbs"`
	} `json:"rules"`
}

// mayInject reports whether the input grants the right to change a resource, which an add-on needs in order to fill in its own caBundle.
func mayInject(input []*unstructured.Unstructured, resource string) bool {
	changes := func(verb string) bool { return verb == "update" || verb == "patch" || verb == "*" }
	for _, object := range input {
		if object == nil || object.GetKind() != "ClusterRole" {
			continue
		}
		for _, rule := range partial.Decode[clusterRole](object).Rules {
			if slices.Contains(rule.Resources, resource) && slices.ContainsFunc(rule.Verbs, changes) {
				return true
			}
		}
	}
	return false
}
