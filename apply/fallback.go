package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// reliableApplySince is the first release known to apply ordinary manifests server-side.
const reliableApplySince = 21

// These are the server's words.
const (
	undecodablePatch = "failed to create typed patch object"
	undeclaredField  = "field not declared in schema"
)

func (r *run) isOlderThan(minor uint) bool {
	release := skew.Minor(r.client.Catalog().ServerVersion())
	return release > 0 && release < minor
}

// lacksApply says why server-side apply must not even be tried, or returns "".
func (w *write) lacksApply() string {
	if w.isOlderThan(reliableApplySince) && w.it.identity().kind.String() == "APIService.apiregistration.k8s.io" {
		return "this release panics on the server-side apply of an APIService"
	}
	return ""
}

// cannotApply says why a failure may be server-side apply's and not the object's, or returns "".
func cannotApply(err error) string {
	switch {
	case apierrors.IsUnsupportedMediaType(err), serverSays(err, "no serializer defined", "no corresponding type for"):
		return "this API has no server-side apply"
	case serverSays(err, "is of the type float64, expected int64"):
		return "this release's server-side apply misreads the replicas of a custom resource"
	case !isUndecodable(err), serverSays(err, undeclaredField):
		return ""
	case serverSays(err, "duplicate entries"):
		return "server-side apply refuses a list that repeats a key, such as a port or the name of a variable"
	}
	return "this release's server-side apply refuses some valid manifests, such as one with a port that names no protocol"
}

// isUndecodable tells a server-side apply that could not fit the manifest, or the live object, to its schema.
func isUndecodable(err error) bool {
	return serverSays(
		err,
		undecodablePatch,
		"failed to create typed live object",
		"failed to create manager for existing fields",
	)
}

func (w *write) fallBack(
	ctx context.Context,
	reason string,
	removed []fieldpath.Path,
) (*unstructured.Unstructured, error) {
	applied, err := w.mergeOnClient(ctx, removed)
	if err != nil {
		return nil, err
	}
	message := reason + ", so the object was merged on the client"
	if w.live != nil && w.managers.ours.fields.Empty() {
		message += "; there is no record of what was applied before, so fields that have left the manifest stay"
	}
	w.warnAbout(diag.ApplyFallback, diag.FellBack, message)
	return applied, nil
}

// merger is the manager of a write that was merged on the client, until its fields are recorded as applied.
// It cannot be the run's own name: a program may update other fields under that.
func (r *run) merger() string {
	const longest, suffix = 128, "-merge"
	return strings.ToValidUTF8(r.FieldManager[:min(len(r.FieldManager), longest-len(suffix))], "") + suffix
}

func (r *run) isMerger(m manager) bool {
	return m.Manager == r.merger() && m.Operation == metav1.ManagedFieldsOperationUpdate
}

// mergeOnClient does what server-side apply would, with a create or one merge patch. It also removes some fields.
// It validates first, because old servers and add-ons drop unknown fields without a word.
func (w *write) mergeOnClient(
	ctx context.Context,
	removed []fieldpath.Path,
) (applied *unstructured.Unstructured, err error) {
	if err := w.validate(ctx, w.it, w.live); err != nil {
		return nil, err
	}
	w.sent = true
	always := []fluent.Option{fluent.FieldManager(w.merger()), fluent.Query("fieldValidation", "Strict")}
	if w.live == nil {
		applied, err = w.objects().Create(ctx, w.object, append(w.options(), always...)...)
	} else {
		applied, err = w.patchUnlessContested(ctx, w.merged(ctx, removed), always)
	}
	if err != nil || applied == w.live {
		return applied, err
	}
	w.it.mayBeMember = true
	return w.settleManagers(ctx, applied, true)
}

// merged returns the live object with the manifest applied to it.
func (w *write) merged(ctx context.Context, removed []fieldpath.Path) map[string]any {
	content := w.live.DeepCopy().Object
	for _, path := range append(fields.Abandoned(w.managers.ours.fields, w.managers.theirs(), w.object.Object, content), removed...) {
		fields.Delete(content, path)
	}
	content, _ = fields.Merge(content, w.object.Object, w.shape(ctx)).(map[string]any)
	return content
}

func (w *write) patchUnlessContested(
	ctx context.Context,
	merged map[string]any,
	options []fluent.Option,
) (*unstructured.Unstructured, error) {
	var handover *managers
	if w.DryRun && !w.managers.equal(w.managersOf(w.live)) {
		handover = &w.managers
	}
	// Only the server knows whether a value that is spelled differently is a different one.
	isContested := !w.Force && len(w.conflictsWith(&unstructured.Unstructured{Object: merged})) > 0
	mayBeUnchanged := !w.DryRun && w.ownsTheManifest(ctx)
	if isContested || mayBeUnchanged {
		tried, err := w.patch(
			ctx,
			w.live,
			merged,
			handover,
			slices.Concat(options, []fluent.Option{quiet(), fluent.DryRun()})...)
		if err == nil && isContested {
			err = conflictError(w.conflictsWith(tried))
		}
		switch {
		case err != nil && isContested:
			return nil, err
		case err == nil && mayBeUnchanged && reflect.DeepEqual(w.it.substance(w.live), w.it.substance(tried)):
			return w.live, nil
		}
	}
	return w.patch(ctx, w.live, merged, handover, append(w.options(), options...)...)
}

// ownsTheManifest reports whether the fields that are recorded as ours are those of the manifest, as far as they have values.
func (w *write) ownsTheManifest(ctx context.Context) bool {
	stored := func(set *fieldpath.Set) *fieldpath.Set {
		filled := fieldpath.NewSet()
		for path := range set.Leaves().All() {
			if value, _ := fields.Get(w.live.Object, path); value != nil && !isBlank(value) {
				filled.Insert(path)
			}
		}
		return filled
	}
	return !w.managers.ours.fields.Empty() &&
		stored(w.managers.ours.fields).Equals(stored(fields.Of(ownable(w.object.Object), w.shape(ctx))))
}

// conflictError returns what a server would for some conflicts, or nil if there are none.
func conflictError(causes []metav1.StatusCause) error {
	if len(causes) == 0 {
		return nil
	}
	messages := make([]string, len(causes))
	for i, cause := range causes {
		messages[i] = cause.Message + ": " + cause.Field
	}
	return apierrors.NewApplyConflict(causes, "Apply failed: "+strings.Join(messages, "; "))
}

// conflictsWith finds the fields of other managers to which an object gives another value.
func (w *write) conflictsWith(object *unstructured.Unstructured) (causes []metav1.StatusCause) {
	for _, other := range w.managers.others {
		for path := range other.fields.Leaves().All() {
			before, wasSet := fields.Get(w.live.Object, path)
			after, isSet := fields.Get(object.Object, path)
			if other.Manager != w.FieldManager && wasSet && isSet && !reflect.DeepEqual(before, after) &&
				!w.isShared(path) {
				causes = append(
					causes,
					metav1.StatusCause{
						Type:    metav1.CauseTypeFieldManagerConflict,
						Message: fmt.Sprintf("conflict with %q", other.Manager),
						Field:   path.String(),
					},
				)
			}
		}
	}
	return causes
}

// isShared tells a map or a list whose parts have owners of their own from one that is owned as a whole.
func (w *write) isShared(path fieldpath.Path) bool {
	inside := w.managers.ours.fields.Union(w.managers.theirs())
	for _, step := range path {
		inside = inside.WithPrefix(step)
	}
	value, _ := fields.Get(w.live.Object, path)
	_, isMap := value.(map[string]any)
	return !inside.Empty() || isMap && isBlank(value)
}

// patch turns an object into other content, on the condition that it is unchanged. With managers, it sets those too.
func (w *write) patch(
	ctx context.Context,
	from *unstructured.Unstructured,
	to map[string]any,
	m *managers,
	options ...fluent.Option,
) (_ *unstructured.Unstructured, err error) {
	patch := fields.MergePatch(from.Object, to)
	metadata := map[string]any{}
	maps.Copy(metadata, mapAt(patch, "metadata"))
	if patch["metadata"] = metadata; from.GetResourceVersion() != "" {
		metadata["resourceVersion"] = from.GetResourceVersion()
	}
	if m != nil {
		if metadata["managedFields"], err = m.encode(); err != nil {
			return nil, err
		}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return w.objects().Patch(ctx, w.it.Name, types.MergePatchType, body, options...)
}
