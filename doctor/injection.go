package doctor

import (
	"slices"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/manifest"
)

// injectors are the annotations that ask a controller to fill in caBundle.
var injectors = []string{
	"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca",
	"certmanager.k8s.io/inject-ca-from", "certmanager.k8s.io/inject-ca-from-secret", "certmanager.k8s.io/inject-apiserver-ca",
	"service.beta.openshift.io/inject-cabundle", "service.alpha.openshift.io/inject-cabundle",
}

// isInjected reports whether the object asks a controller to fill in its caBundle.
func (m metadata) isInjected() bool {
	return slices.ContainsFunc(injectors, func(key string) bool { return m.Annotations[key] != "" && m.Annotations[key] != "false" })
}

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
		for _, rule := range crd.Decode[clusterRole](d.Object).Rules {
			if slices.Contains(rule.Resources, resource) && slices.ContainsFunc(rule.Verbs, changes) {
				return true
			}
		}
	}
	return false
}
