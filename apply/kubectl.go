package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/text"
)

// lastAppliedAnnotation is where a client-side apply keeps its manifest.
const lastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"

// unknownManager is the name that a server gives to whoever wrote an object before it had managedFields.
const unknownManager = "before-first-apply"

var lastAppliedPath = fieldpath.MakePathOrDie("metadata", "annotations", lastAppliedAnnotation)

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

func (m manager) isMaker() bool {
	return m.Subresource == "" && slices.Contains(makers, m.Manager)
}

// isClientSideApplier holds whatever --field-manager was.
func (m manager) isClientSideApplier() bool {
	return m.Operation == metav1.ManagedFieldsOperationUpdate && m.fields.Has(lastAppliedPath)
}

func (m manager) isEditor() bool {
	return m.Subresource == "" && strings.HasPrefix(m.Manager, "kubectl-") || m.Manager == unknownManager
}

// succeedKubectl makes ours what kubectl's manifest had. While kubectl owns a field too, it stays when it leaves our manifest.
// What people have added by hand remains theirs.
func (w *write) succeedKubectl(ctx context.Context, m managers, object *unstructured.Unstructured) managers {
	before := m
	if applied := lastApplied(object, m); applied != nil {
		emptied := w.nullsStoredAsText(ctx, applied, object)
		w.normalize(ctx, &unstructured.Unstructured{Object: applied})
		// The entry of a client-side apply also has the server's defaults, which should stay as they are.
		inherited := fields.Within(m.inherit(manager.isClientSideApplier).ours.fields, applied)
		if !slices.ContainsFunc(m.others, manager.isClientSideApplier) {
			inherited = fields.Within(fields.Of(ownable(applied), w.shape(ctx)), object.Object)
		}
		inherited = inherited.Union(emptied)
		inherited.Insert(lastAppliedPath)
		m = m.without(manager.isClientSideApplier)
		m.ours.fields = m.ours.fields.Union(inherited)
	}
	m = m.inherit(func(other manager) bool { return other.isMaker() || other.isClientSideApplier() })
	for i, other := range m.others {
		if other.isEditor() {
			m.others[i].fields = other.fields.Difference(m.ours.fields)
		}
	}
	if !m.ours.equal(before.ours) {
		m = m.shelterMetadata(object)
	}
	return m
}

// nullsStoredAsText finds the nulls of a manifest that kubectl create has stored as "".
func (w *write) nullsStoredAsText(
	ctx context.Context,
	manifest map[string]any,
	object *unstructured.Unstructured,
) *fieldpath.Set {
	found := fieldpath.NewSet()
	if !fields.HasNull(manifest) { // as is usual, so the schema is not fetched
		return found
	}
	for path := range fields.Of(ownable(manifest), w.shape(ctx)).All() {
		written, _ := fields.Get(manifest, path)
		if stored, _ := fields.Get(object.Object, path); written == nil && stored == "" {
			found.Insert(path)
		}
	}
	return found
}

// shelterMetadata gives an owner to the labels and annotations that have none. A server removes them along with the last one that had.
func (m managers) shelterMetadata(object *unstructured.Unstructured) managers {
	unowned := fieldpath.NewSet()
	for _, field := range []string{"labels", "annotations"} {
		for key := range mapAt(object.Object, "metadata", field) {
			unowned.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	if unowned = unowned.Difference(m.ours.fields).Difference(m.theirs()); unowned.Empty() {
		return m
	}
	shelter := manager{m.ours.ManagedFieldsEntry, unowned}
	shelter.Manager, shelter.Operation = unknownManager, metav1.ManagedFieldsOperationUpdate
	return m.with(shelter)
}

// lastApplied returns the manifest of the last client-side apply, or nil.
func lastApplied(object *unstructured.Unstructured, m managers) (applied map[string]any) {
	annotation, _ := mapAt(object.Object, "metadata", "annotations")[lastAppliedAnnotation].(string)
	isCopied := slices.ContainsFunc(m.others, func(other manager) bool {
		return other.fields.Has(lastAppliedPath) && !other.isClientSideApplier() && !other.isMaker()
	})
	if isCopied || json.Unmarshal([]byte(annotation), &applied) != nil || applied["kind"] != object.GetKind() {
		return nil
	}
	return applied
}

// warnOfLeftovers names the fields that stay only because this run does not take the object over from kubectl.
func (w *write) warnOfLeftovers(ctx context.Context, applied *unstructured.Unstructured) {
	forced := w.succeedKubectl(ctx, w.managers, w.live)
	if forced.equal(w.managers) {
		return
	}
	forced = forced.inheritStringData(w.live)
	left := fields.Abandoned(forced.ours.fields, forced.theirs(), w.object.Object, applied.Object)
	without := applied.DeepCopy()
	fields.Delete(without.Object, lastAppliedPath)
	left = slices.DeleteFunc(left, func(path fieldpath.Path) bool {
		value, found := fields.Get(without.Object, path)
		return !found || isBlank(value)
	})
	if len(left) == 0 {
		return
	}
	// kubectl may own defaults. They are no leftovers, and a dry run shows that they come back.
	for _, path := range left {
		fields.Delete(without.Object, path)
	}
	if defaulted, err := w.patch(ctx, applied, without.Object, nil, quiet(), fluent.DryRun()); err == nil {
		left = slices.DeleteFunc(
			left,
			func(path fieldpath.Path) bool { return fields.Equal(applied.Object, defaulted.Object, path) },
		)
	}
	if len(left) > 0 {
		w.warnAbout(
			diag.FieldLeftBehind,
			diag.Kept,
			fmt.Sprintf(
				"kubectl set what the manifest does not have, and that stays: %s",
				text.List(spellPaths(left), 10),
			),
		)
	}
}

func spellPaths(paths []fieldpath.Path) (spelled []string) {
	for _, path := range paths {
		spelled = append(spelled, strings.TrimPrefix(path.String(), "."))
	}
	slices.Sort(spelled)
	return spelled
}
