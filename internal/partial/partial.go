// Package partial reads the parts that several kinds of objects have, without linking their API types.
package partial

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Decode reads as much of an object as fits T. Validation reports the rest.
func Decode[T any](object *unstructured.Unstructured) *T {
	decoded := new(T)
	if data, err := json.Marshal(object.Object); err == nil {
		_ = json.Unmarshal(data, decoded)
	}
	return decoded
}

// Condition is one entry of status.conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Conditions is status.conditions.
type Conditions []Condition

// Get returns a condition, whose status is "" if it is absent.
func (cs Conditions) Get(conditionType string) Condition {
	if i := slices.IndexFunc(cs, func(c Condition) bool { return c.Type == conditionType }); i >= 0 {
		return cs[i]
	}
	return Condition{Type: conditionType}
}

func (c Condition) String() string {
	if c.Status == "" {
		return "no " + c.Type + " condition"
	}
	return c.Type + "=" + c.Status + ", " + c.Reason + ": " + c.Message
}

// ClientConfig says how the API server reaches a backend. CRDs, APIServices and webhooks have these fields.
type ClientConfig struct {
	URL     string   `json:"url"`
	Service *Service `json:"service"`
	// CABundle is left in base64, which a manifest may have got wrong.
	CABundle string `json:"caBundle"`
}

// Service names a Service and a port.
type Service struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int    `json:"port"`
}

// injectors are the annotations that ask a controller to fill in caBundle.
var injectors = []string{
	"cert-manager.io/inject-ca-from",
	"cert-manager.io/inject-ca-from-secret",
	"cert-manager.io/inject-apiserver-ca",
	"certmanager.k8s.io/inject-ca-from",
	"certmanager.k8s.io/inject-ca-from-secret",
	"certmanager.k8s.io/inject-apiserver-ca",
	"service.beta.openshift.io/inject-cabundle",
	"service.alpha.openshift.io/inject-cabundle",
}

// IsInjected reports whether an object's annotations ask a controller to fill in its caBundle.
func IsInjected(annotations map[string]string) bool {
	return slices.ContainsFunc(injectors, func(key string) bool {
		return annotations[key] != "" && annotations[key] != "false"
	})
}
