package owners

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
)

// LastAppliedAnnotation is where a client-side apply keeps its manifest.
const LastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"

// unknownManager is the name that a server gives to whoever wrote an object before it had managedFields.
const unknownManager = "before-first-apply"

var lastAppliedPath = fieldpath.MakePathOrDie("metadata", "annotations", LastAppliedAnnotation)

// makers are the managers under which kubectl writes a whole object. Its other commands, such as label and edit, change one.
var makers = []string{
	"kubectl",
	"kubectl-client-side-apply",
	"kubectl-last-applied",
	"kubectl-create",
	"kubectl-replace",
	"kubectl-run",
	"kubectl-expose",
	"kubectl-autoscale",
}

func (m Manager) isMaker() bool {
	return m.Subresource == "" && slices.Contains(makers, m.Manager)
}

// isClientSideApplier reports whether an entry is that of kubectl's client-side apply, under any --field-manager.
func (m Manager) isClientSideApplier() bool {
	return m.Operation == metav1.ManagedFieldsOperationUpdate && m.Fields.Has(lastAppliedPath)
}

func (m Manager) isEditor() bool {
	return m.Subresource == "" && strings.HasPrefix(m.Manager, "kubectl-") || m.Manager == unknownManager
}

// succeedKubectl makes ours what kubectl's manifest had. While kubectl owns a field too, it stays when it leaves our manifest.
// What people have added by hand remains theirs.
func (h Handover) succeedKubectl(m Managers, object *unstructured.Unstructured) Managers {
	before := m
	if applied := lastApplied(object, m); applied != nil {
		emptied := h.nullsStoredAsText(applied, object)
		h.Normalize(&unstructured.Unstructured{Object: applied})
		// The entry of a client-side apply also has the server's defaults, which should stay as they are.
		inherited := fields.Within(m.inherit(Manager.isClientSideApplier).Ours.Fields, applied)
		if !slices.ContainsFunc(m.Others, Manager.isClientSideApplier) {
			inherited = fields.Within(fields.Of(fields.Ownable(applied), h.Shape()), object.Object)
		}
		inherited = inherited.Union(emptied)
		inherited.Insert(lastAppliedPath)
		m = m.without(Manager.isClientSideApplier)
		m.Ours.Fields = m.Ours.Fields.Union(inherited)
	}
	m = m.inherit(func(other Manager) bool { return other.isMaker() || other.isClientSideApplier() })
	for i, other := range m.Others {
		if other.isEditor() {
			m.Others[i].Fields = other.Fields.Difference(m.Ours.Fields)
		}
	}
	if !m.Ours.equal(before.Ours) {
		m = m.shelterMetadata(object)
	}
	return m
}

// nullsStoredAsText finds the nulls of a manifest that kubectl create has stored as "".
func (h Handover) nullsStoredAsText(manifest map[string]any, object *unstructured.Unstructured) *fieldpath.Set {
	found := fieldpath.NewSet()
	if !fields.HasNull(manifest) { // as is usual, so the schema is not fetched
		return found
	}
	for path := range fields.Of(fields.Ownable(manifest), h.Shape()).All() {
		written, _ := fields.Get(manifest, path)
		if stored, _ := fields.Get(object.Object, path); written == nil && stored == "" {
			found.Insert(path)
		}
	}
	return found
}

// shelterMetadata gives an owner to the labels and annotations that have none. A server removes them along with the last one that had.
func (m Managers) shelterMetadata(object *unstructured.Unstructured) Managers {
	unowned := fieldpath.NewSet()
	for _, field := range []string{"labels", "annotations"} {
		for key := range fields.MapAt(object.Object, "metadata", field) {
			unowned.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	if unowned = unowned.Difference(m.Ours.Fields).Difference(m.Theirs()); unowned.Empty() {
		return m
	}
	shelter := Manager{m.Ours.ManagedFieldsEntry, unowned}
	shelter.Manager, shelter.Operation = unknownManager, metav1.ManagedFieldsOperationUpdate
	return m.with(shelter)
}

// lastApplied returns the manifest of the last client-side apply, or nil.
func lastApplied(object *unstructured.Unstructured, m Managers) (applied map[string]any) {
	annotation, _ := fields.MapAt(object.Object, "metadata", "annotations")[LastAppliedAnnotation].(string)
	isCopied := slices.ContainsFunc(m.Others, func(other Manager) bool {
		return other.Fields.Has(lastAppliedPath) && !other.isClientSideApplier() && !other.isMaker()
	})
	if isCopied || json.Unmarshal([]byte(annotation), &applied) != nil || applied["kind"] != object.GetKind() {
		return nil
	}
	return applied
}
