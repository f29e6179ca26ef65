// Package crd reads the parts of a CustomResourceDefinition that kubefluent
// needs, from v1 or v1beta1, without linking the API server's packages.
package crd

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/partial"
)

// GroupKind is that of a CRD itself.
var GroupKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// Definition is a CRD.
type Definition struct {
	APIVersion string   `json:"apiVersion"`
	Metadata   Metadata `json:"metadata"`
	Spec       struct {
		Group string `json:"group"`
		Scope string `json:"scope"`
		Names struct {
			Kind       string   `json:"kind"`
			Plural     string   `json:"plural"`
			Singular   string   `json:"singular"`
			ShortNames []string `json:"shortNames"`
		} `json:"names"`
		Versions   []Version `json:"versions"`
		Conversion struct {
			Strategy string `json:"strategy"`
			Webhook  struct {
				ClientConfig *partial.ClientConfig `json:"clientConfig"`
			} `json:"webhook"`
			BetaClientConfig *partial.ClientConfig `json:"webhookClientConfig"`
		} `json:"conversion"`

		PreserveUnknownFields *bool         `json:"preserveUnknownFields"`
		BetaVersion           string        `json:"version"`
		BetaSchema            *Validation   `json:"validation"`
		BetaSubresources      *Subresources `json:"subresources"`
	} `json:"spec"`
	Status struct {
		Conditions     partial.Conditions `json:"conditions"`
		StoredVersions []string           `json:"storedVersions"`
	} `json:"status"`
}

// Metadata is the part of a CRD's metadata that matters here.
type Metadata struct {
	Name        string            `json:"name"`
	Annotations map[string]string `json:"annotations"`
}

// Version is one version of the custom resource.
type Version struct {
	Name               string        `json:"name"`
	Served             bool          `json:"served"`
	Storage            bool          `json:"storage"`
	Deprecated         bool          `json:"deprecated"`
	DeprecationWarning string        `json:"deprecationWarning"`
	Schema             *Validation   `json:"schema"`
	Subresources       *Subresources `json:"subresources"`
}

// Validation holds a schema, undecoded.
type Validation struct {
	OpenAPIV3Schema json.RawMessage `json:"openAPIV3Schema"`
}

// Subresources says whether there is a status subresource.
type Subresources struct {
	Status *struct{} `json:"status"`
}

// From returns the CRD that an object is, or nil if it is something else.
func From(object *unstructured.Unstructured) *Definition {
	if object == nil || object.GroupVersionKind().GroupKind() != GroupKind {
		return nil
	}
	return partial.Decode[Definition](object)
}

// Defines returns the group and kind of the custom resource.
func (d *Definition) Defines() schema.GroupKind {
	return schema.GroupKind{Group: d.Spec.Group, Kind: d.Spec.Names.Kind}
}

// SchemaName returns the name under which a server publishes a custom resource's schema: the reversed group, the version and the kind.
func SchemaName(kind schema.GroupVersionKind) string {
	parts := strings.Split(kind.Group, ".")
	slices.Reverse(parts)
	return strings.Join(append(parts, kind.Version, kind.Kind), ".")
}

// Namespaced reports the scope of the custom resource.
func (d *Definition) Namespaced() bool {
	return d.Spec.Scope != "Cluster"
}

// Versions returns each version, with what v1beta1 says once for all of them filled in.
func (d *Definition) Versions() []Version {
	versions := slices.Clone(d.Spec.Versions)
	if len(versions) == 0 && d.Spec.BetaVersion != "" {
		versions = []Version{{Name: d.Spec.BetaVersion, Served: true, Storage: true}}
	}
	for i, v := range versions {
		versions[i].Schema, versions[i].Subresources = cmp.Or(v.Schema, d.Spec.BetaSchema), cmp.Or(
			v.Subresources,
			d.Spec.BetaSubresources,
		)
	}
	return versions
}

// Served returns the names of the versions that are served.
func (d *Definition) Served() (names []string) {
	for _, v := range d.Versions() {
		if v.Served {
			names = append(names, v.Name)
		}
	}
	return names
}

// Storage returns the name of the version that objects are written at.
func (d *Definition) Storage() string {
	for _, v := range d.Versions() {
		if v.Storage {
			return v.Name
		}
	}
	return ""
}

// KeepsUnknownFields reports whether the server leaves undeclared fields alone, as v1beta1 does by default.
func (d *Definition) KeepsUnknownFields() bool {
	if d.Spec.PreserveUnknownFields != nil {
		return *d.Spec.PreserveUnknownFields
	}
	return d.APIVersion == GroupKind.Group+"/v1beta1"
}

// Webhook returns how the conversion webhook is reached, or nil if there is none.
func (d *Definition) Webhook() *partial.ClientConfig {
	if d.Spec.Conversion.Strategy != "Webhook" {
		return nil
	}
	return cmp.Or(d.Spec.Conversion.Webhook.ClientConfig, d.Spec.Conversion.BetaClientConfig, &partial.ClientConfig{})
}

// Refusal returns the condition that keeps the CRD from being served. It is
// false if the CRD is established, and while the server is still at work on it.
func (d *Definition) Refusal() (partial.Condition, bool) {
	names, established := d.Status.Conditions.Get("NamesAccepted"), d.Status.Conditions.Get("Established")
	if names.Status == "False" && established.Status != "True" {
		return names, true
	}
	return established, established.Status == "False" && established.Reason != "Installing"
}

// APIVersions returns some versions of the custom resource, each with its group.
func (d *Definition) APIVersions(versions []string) (apiVersions []string) {
	for _, version := range versions {
		apiVersions = append(apiVersions, d.Spec.Group+"/"+version)
	}
	return apiVersions
}

// Version returns the version that has a name, and reports whether there is one.
func (d *Definition) Version(name string) (Version, bool) {
	for _, v := range d.Versions() {
		if v.Name == name {
			return v, true
		}
	}
	return Version{}, false
}
