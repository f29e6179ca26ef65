package apply

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/fluent"
)

// nextManagers returns the managedFields that an object needs, so that an apply works and removes what has left the manifest.
func (w *write) nextManagers(ctx context.Context, m managers, object *unstructured.Unstructured) managers {
	m = m.migrate(w.it.APIVersion, func(apiVersion string) bool {
		return apiVersion != w.it.APIVersion && (w.oneVersion || w.isRemoved(ctx, apiVersion))
	})
	if m = m.inherit(w.isMerger); w.Force {
		m = w.succeedKubectl(ctx, m, object)
	}
	if isSecret(object.Object) {
		m = m.inheritStringData(object)
	}
	return m
}

// isRemoved reports whether the kind's CRD no longer has a version. While managedFields name one, every server-side apply fails.
func (w *write) isRemoved(ctx context.Context, apiVersion string) bool {
	definition := w.definitionOf(ctx, w.it.identity().kind)
	return definition != nil && versionIn(definition, schema.FromAPIVersionAndKind(apiVersion, "").Version) == nil
}

// failsToConvert reports whether an apply failed over another version in managedFields: one that
// is gone, that lacks a field of the manifest, or that needs a conversion webhook which is broken.
func (w *write) failsToConvert(err error) bool {
	if !w.sent || w.live == nil || isRefusal(err) ||
		isUndecodable(err) && strings.Contains(err.Error(), undecodablePatch) {
		return false
	}
	isOther := func(apiVersion string) bool { return apiVersion != w.it.APIVersion }
	return serverSays(err, "convert", "conversion", undeclaredField) &&
		!w.managers.migrate(w.it.APIVersion, isOther).equal(w.managers)
}

// recordManagers writes an object's managedFields, and nothing else.
func (w *write) recordManagers(
	ctx context.Context,
	object *unstructured.Unstructured,
	m managers,
) (*unstructured.Unstructured, error) {
	recorded, err := w.patch(ctx, object, object.Object, &m, quiet(), fluent.FieldManager(w.merger()))
	if err != nil {
		return object, err
	}
	return recorded, nil
}

// settleManagers comes after a write, which can leave managers of its own making.
// If the write was merged on the client, it records the fields that an apply would have.
func (w *write) settleManagers(
	ctx context.Context,
	object *unstructured.Unstructured,
	merged bool,
) (_ *unstructured.Unstructured, err error) {
	isTracked := mapAt(object.Object, "metadata")["managedFields"] != nil ||
		w.live != nil && !w.managers.ours.fields.Empty() ||
		w.isOlderThan(reliableApplySince)
	if w.DryRun || !isTracked || !merged && (!w.Force || w.live == nil) {
		return object, nil
	}
	for current, tries := object, 0; ; tries++ {
		recorded := w.managersOf(current)
		next := recorded
		if merged {
			next = next.without(w.isMerger)
			next.ours.APIVersion, next.ours.fields = w.it.APIVersion, fields.Of(ownable(w.object.Object), w.shape(ctx))
		}
		if next = w.nextManagers(ctx, next, current); next.equal(recorded) {
			return object, nil
		}
		if _, err = w.recordManagers(ctx, current, next); !apierrors.IsConflict(err) || tries == maxConflicts {
			break
		}
		if current, err = w.objects().Get(ctx, w.it.Name, quiet()); err != nil || current.GetUID() != object.GetUID() {
			break
		}
	}
	if apierrors.IsNotFound(err) { // it was deleted after the write
		err = nil
	}
	return object, err
}
