package backend

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/partial"
)

// APIServiceKind is the kind of an [APIService].
var APIServiceKind = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}

// APIService registers an aggregated API.
type APIService struct {
	Metadata crd.Metadata `json:"metadata"`
	Spec     struct {
		partial.ClientConfig
		Group                 string `json:"group"`
		Version               string `json:"version"`
		InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions partial.Conditions `json:"conditions"`
	} `json:"status"`
}

// GroupVersion returns what the API serves.
func (s *APIService) GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: s.Spec.Group, Version: s.Spec.Version}
}

// Backend returns the API's server.
func (s *APIService) Backend() *Backend {
	return &Backend{
		ClientConfig: s.Spec.ClientConfig,
		role:         "the aggregated API server",
		resource:     "apiservice",
		Name:         s.Metadata.Name,
		pointer:      "/spec",
		Source:       "/apis/apiregistration.k8s.io/v1/apiservices/" + s.Metadata.Name,
		apiService:   s.Metadata.Name,
		Versions:     []string{s.GroupVersion().String()},
		unverified:   s.Spec.InsecureSkipTLSVerify,
	}
}

// OfConversion returns the conversion webhook of a CRD.
func OfConversion(d *crd.Definition, name, source string) *Backend {
	converted := slices.DeleteFunc(d.Served(), func(v string) bool { return v == d.Storage() })
	b := &Backend{
		role: "the conversion webhook", resource: "crd", Name: name, Source: source,
		pointer: "/spec/conversion/webhook/clientConfig", Versions: d.APIVersions(converted),
	}
	if d.Spec.Conversion.BetaClientConfig != nil {
		b.pointer = "/spec/conversion/webhookClientConfig"
	}
	if config := d.Webhook(); config != nil {
		b.ClientConfig = *config
	}
	return b
}
