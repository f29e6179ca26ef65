package doctor

import (
	"slices"

	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/manifest"
)

type clusterRole struct {
	Rules []struct {
		Resources []string `json:"resources"`
		Verbs     []string `json:"verbs"`
	} `json:"rules"`
}

// mayInject reports whether the documents grant the right to change a resource, as an add-on needs that fills in its own caBundle.
func mayInject(documents []manifest.Document, resource string) bool {
	changes := func(verb string) bool { return verb == "update" || verb == "patch" || verb == "*" }
	for _, d := range documents {
		if d.Object == nil || d.Object.GetKind() != "ClusterRole" {
			continue
		}
		for _, rule := range partial.Decode[clusterRole](d.Object).Rules {
			if slices.Contains(rule.Resources, resource) && slices.ContainsFunc(rule.Verbs, changes) {
				return true
			}
		}
	}
	return false
}
