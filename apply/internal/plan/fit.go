package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// fit works out who must own the live object's fields, and fits the object that is sent to that.
func (p *planner) fit(recorded owners.Managers) {
	p.managers = recorded
	p.migrate(p.isRemoved, "its CRD no longer has") // while they name such a version, every server-side apply fails
	p.managers = p.handover().Next(p.managers, p.live)
	for _, ignored := range p.desired.Ignored {
		p.ignore(ignored)
	}
}

// migrate records at the manifest's version the entries whose version is unusable.
func (p *planner) migrate(isUnusable func(apiVersion string) bool, why string) {
	unusable := slices.DeleteFunc(p.managers.Versions(), func(apiVersion string) bool {
		return !isUnusable(apiVersion)
	})
	if len(unusable) == 0 {
		return
	}
	own := p.object.GetAPIVersion()
	p.managers = p.managers.Migrate(own, unusable)
	message := fmt.Sprintf("its managedFields named %s, which %s, so they were migrated to %s", text.And(unusable), why,
		own)
	p.warn(diag.ManagersMigrated, diag.Repaired, message)
}

func (p *planner) isRemoved(apiVersion string) bool {
	if apiVersion == p.object.GetAPIVersion() || p.CRD() == nil {
		return false
	}
	_, isDeclared := p.CRD().Version(schema.FromAPIVersionAndKind(apiVersion, "").Version)
	return !isDeclared
}

// isTooNarrow reports whether the server converts the object to a version by its name alone, and that version lacks a field of it.
func (p *planner) isTooNarrow(apiVersion string) bool {
	if apiVersion == p.object.GetAPIVersion() || p.CRD() == nil || p.CRD().Webhook() != nil {
		return false
	}
	version, _ := p.CRD().Version(schema.FromAPIVersionAndKind(apiVersion, "").Version)
	content := fields.Ownable(p.object.Object)
	delete(content, "metadata")
	return fields.ShapeOfCustomResource(version.ParsedSchema()).Lacks(content)
}

func (p *planner) handover() owners.Handover {
	return owners.Handover{
		FromKubectl: p.Force,
		From:        p.TakeOver,
		Shape:       p.shape,
		Normalize:   func(manifest *unstructured.Unstructured) { prepare.Normalize(manifest, p.Kind) },
	}
}

// ignore leaves out a field that another manager owns. One that is still ours
// is sent with its live value, because the server would remove it if it were left out.
func (p *planner) ignore(path fieldpath.Path) {
	isOurs := fields.ShareOf(p.managers.Ours.Fields, p.live.Object, path) != fields.None
	isEnclosed := fields.ShareOf(p.managers.Theirs(), p.live.Object, path) == fields.Enclosing
	if value, _ := fields.Get(p.live.Object, path); value != nil && (isOurs || isEnclosed) {
		fields.Put(p.object.Object, path, runtime.DeepCopyJSONValue(value))
	} else {
		fields.Delete(p.object.Object, path)
	}
}

// isApplied reports whether a write is certain to change nothing, so that a reconcile loop need not send it.
func (p *planner) isApplied() bool {
	ours, isBuiltIn := p.managers.Ours, !kinds.IsCustom(p.desired.ID.Kind)
	return ours.APIVersion == p.object.GetAPIVersion() &&
		fields.IsApplied(ours.Fields, fields.Ownable(p.object.Object), p.live.Object, isBuiltIn)
}

// guard makes the write fail if the object has changed since it was read, wherever that read matters:
// for membership, for ignored fields and for the diff. Without the UID, an apply would create again an object that was deleted.
func (p *planner) guard() {
	matters := p.SetID != "" || setOf(p.live) != "" || len(p.desired.Ignored) > 0 || p.Diff
	if !matters && p.object.GetResourceVersion() == "" {
		return
	}
	p.object = p.object.DeepCopy()
	p.object.SetResourceVersion(p.live.GetResourceVersion())
	if p.object.GetUID() == "" {
		p.object.SetUID(p.live.GetUID())
	}
}

// shape returns the kind's schema, or else infers one from managedFields.
// Without the keys of its lists, a merge would drop the items of other managers.
func (p *planner) shape() fields.Shape {
	if shape := p.Kind.Shape(); shape.IsKnown() {
		return shape
	}
	owned := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name"))
	if p.desired.ID.Kind == kinds.Service { // nobody owns the node port that a server allocates
		anyPort := fieldpath.KeyByFields("port", 0, "protocol", "TCP")
		owned.Insert(fieldpath.MakePathOrDie("spec", "ports", anyPort, "port"))
	}
	if p.live != nil {
		recorded := p.managersOf(p.live)
		owned = owned.Union(recorded.Ours.Fields).Union(recorded.Theirs())
	}
	return fields.ShapeFrom(owned)
}
