package exam

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/manifest"
)

// CRDResource is the resource of CRDs.
const CRDResource = "customresourcedefinitions.apiextensions.k8s.io"

// CRD is a CustomResourceDefinition, with the metadata that the doctor needs.
type CRD struct {
	crd.Definition
	Metadata Metadata `json:"metadata"`
}

// CRDIn returns the CRD that a manifest is, or nil.
func CRDIn(d manifest.Document) *CRD {
	if d.Object == nil || d.Object.GroupVersionKind().GroupKind() != crd.GroupKind {
		return nil
	}
	return partial.Decode[CRD](d.Object)
}

// Path returns the URL path of the CRD.
func (d *CRD) Path() string {
	return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + d.Metadata.Name
}

// Declared returns the names of all its versions, served or not.
func (d *CRD) Declared() (names []string) {
	for _, v := range d.Versions() {
		names = append(names, v.Name)
	}
	return names
}

// Readable returns the version at which its objects are likeliest to need no conversion, or "" if none is served.
func (d *CRD) Readable() string {
	served := d.Served()
	switch {
	case len(served) == 0:
		return ""
	case slices.Contains(served, d.Storage()):
		return d.Storage()
	}
	return served[0]
}

// HasObjects reports whether the server serves the custom resource, so that its objects can be listed.
func (d *CRD) HasObjects() bool {
	return d.Readable() != "" && d.Status.Conditions.Get("Established").Status == "True"
}

// At returns the custom resource at a version.
func (d *CRD) At(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Spec.Names.Plural}
}

// ListCRDs returns the installed CRDs without their schemas, or the finding that they could not be listed.
func (e *Exam) ListCRDs(ctx context.Context) (definitions []*CRD, unlisted diag.Warnings) {
	unlisted = ListAll(ctx, e, CRDResource, func(d *CRD) {
		d.Spec.BetaSchema, d.Metadata.Annotations = nil, nil // most of the memory, and not needed
		for i := range d.Spec.Versions {
			d.Spec.Versions[i].Schema = nil
		}
		definitions = append(definitions, d)
	})
	return definitions, unlisted
}
