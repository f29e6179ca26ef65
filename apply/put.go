package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
)

type objects = fluent.Resource[unstructured.Unstructured]

func (r *run) objectsOf(it *item) objects {
	return r.client.Kind(it.object.GroupVersionKind()).Namespace(it.Namespace)
}

// read returns the object as it is in the cluster, or nil if it is not there.
func (r *run) read(
	ctx context.Context,
	it *item,
	in objects,
	onWarning fluent.Option,
) (*unstructured.Unstructured, error) {
	live, err := in.Get(ctx, it.Name, onWarning)
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // absence is a result
	}
	if err != nil {
		return nil, err
	}
	it.uid = live.GetUID()
	if owner := live.GetLabels()[memberLabel]; owner != "" && r.set != nil && owner != r.set.id && !r.Adopt {
		return nil, fmt.Errorf(
			"it belongs to another set, which would lose it; remove it there first, or adopt it. To find that set: kubectl get configmaps -A -l %s=%s",
			idLabel,
			owner,
		)
	}
	return live, nil
}

// maxConflicts is how often an object may change between a read and the write that rests on it.
const maxConflicts = 10

// outcome is what became of one object. Before is nil if it did not exist.
type outcome struct {
	action        Action
	before, after *unstructured.Unstructured
}

// write is one attempt to make an object as its item says.
type write struct {
	*run
	it *item
	// object is what is sent: the item's, fitted to the live one.
	object *unstructured.Unstructured
	live   *unstructured.Unstructured // nil if there is none
	// managers are the live object's, as they must be for this write. In a dry run the server may know them otherwise.
	managers managers
	// oneVersion asks for all managedFields to be migrated to the manifest's version.
	oneVersion bool
	// sent is set once a write was tried.
	sent bool
	// unguarded is set after a server-side apply with no resourceVersion, whose result may hold another's change since the read.
	unguarded bool
}

// put makes one object as the item says.
func (r *run) put(ctx context.Context, it *item) (done outcome, err error) {
	oneVersion := false
	for range maxConflicts {
		w := &write{run: r, it: it, object: it.object.DeepCopy(), oneVersion: oneVersion}
		done, err = w.attempt(ctx)
		switch {
		case !oneVersion && w.failsToConvert(err):
			oneVersion = true
		case w.live != nil && apierrors.IsNotFound(err): // it was deleted meanwhile
		case !isRace(err) || w.live != nil && it.object.GetResourceVersion() != "":
			return done, err
		}
	}
	return done, err
}

// isRace reports whether a write failed because the object changed after it was read.
func isRace(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)) && len(rivalsIn(err)) == 0 &&
		!errors.Is(err, errOtherRun)
}

func (w *write) attempt(ctx context.Context) (_ outcome, err error) {
	var heard diag.Warnings
	w.live, err = w.read(
		ctx,
		w.it,
		w.objects(),
		fluent.OnWarning(func(warning diag.Warning) { heard = append(heard, warning) }),
	)
	if err != nil {
		return outcome{}, err
	}
	before := w.live
	after, err := w.converge(ctx)
	if w.it.mayBeMember = w.it.mayBeMember || w.sent && !isRefusal(err); err != nil {
		if before != nil && isSecret(before.Object) { // a server may quote all that it has patched
			err = redact(err, redactor(before.Object))
		}
		return outcome{}, w.explain(ctx, err)
	}
	if after.GetName() != w.it.Name {
		return outcome{}, errors.New(
			"the response is not the object; something other than the API server may have sent it",
		)
	}
	if !w.sent { // a write repeats them
		for _, warning := range heard {
			w.warnOfServer(w.it.Change, warning)
		}
	}
	if after.GetDeletionTimestamp() != nil && w.it.identity().kind != namespaceKind {
		w.warnAbout(diag.ObjectTerminating, diag.Kept, whyTerminating(after))
	}
	w.it.uid = after.GetUID()
	return w.outcomeOf(before, after), nil
}

func (w *write) outcomeOf(before, after *unstructured.Unstructured) outcome {
	switch {
	case before == nil || w.it.premade:
		return outcome{Created, nil, after}
	case w.live == nil:
		return outcome{Recreated, before, after}
	case before.GetUID() != after.GetUID() && w.set != nil: // it was deleted meanwhile, so this made a member
		w.set.mutex.Lock()
		defer w.set.mutex.Unlock()
		w.set.enrolled = true
		return outcome{Created, nil, after}
	case before == after || reflect.DeepEqual(w.it.substance(before), w.it.substance(after)),
		w.unguarded && reflect.DeepEqual(w.it.substance(w.withOthersChanges(before, after)), w.it.substance(after)):
		return outcome{Unchanged, before, after}
	}
	return outcome{Configured, before, after}
}

// converge returns the object as it then is.
func (w *write) converge(ctx context.Context) (*unstructured.Unstructured, error) {
	if w.live != nil && w.it.createOnly {
		return w.updateBookkeeping(ctx)
	}
	if err := w.settleMembership(ctx); err != nil {
		return nil, err
	}
	if w.live == nil {
		return w.create(ctx)
	}
	applied, err := w.update(ctx)
	switch {
	case err != nil && w.it.recreate && isImmutable(err):
		return w.recreate(ctx, err)
	case err == nil && !w.Force:
		w.warnOfLeftovers(ctx, applied)
	}
	return applied, err
}

// settleMembership comes between the read of an object and its write.
func (w *write) settleMembership(ctx context.Context) error {
	var setID string
	if w.set != nil {
		setID = w.set.id
	} else if w.live != nil {
		setID = w.live.GetLabels()[memberLabel]
	}
	switch isMember := w.live != nil && standingOf(w.live, w.it.identity().kind, setID, w.FieldManager) == member; {
	case isMember:
		w.it.mayBeMember = true
		return enroll(w.object, setID, w.it.identity()) // an apply that names no set leaves a member in its own
	case w.set != nil:
		return w.claimSet(ctx)
	}
	return nil
}

func (w *write) create(ctx context.Context) (*unstructured.Unstructured, error) {
	w.object.SetUID("") // as kubectl does, for a manifest that was exported from another cluster
	w.object.SetResourceVersion("")
	if w.it.createOnly { // unlike an apply, this cannot overwrite what another run has just made
		return w.mergeOnClient(ctx, nil)
	}
	return w.send(ctx)
}

func (w *write) update(ctx context.Context) (_ *unstructured.Unstructured, err error) {
	recorded := w.managersOf(w.live)
	w.managers = w.nextManagers(ctx, recorded, w.live)
	w.leaveIgnoredFields()
	handsOver := !w.managers.equal(recorded)
	if !handsOver && w.isApplied() {
		return w.live, nil
	}
	if err := w.checkVersion(); err != nil {
		return nil, err
	}
	if handsOver && !w.DryRun {
		if w.live, err = w.recordManagers(ctx, w.live, w.managers); err != nil {
			return nil, err
		}
	}
	// Whose it is must not change meanwhile, nor what was taken from it or will be shown of it.
	if w.set != nil || w.live.GetLabels()[memberLabel] != "" || len(w.it.ignored) > 0 || w.Diff ||
		w.object.GetResourceVersion() != "" {
		w.object.SetResourceVersion(w.live.GetResourceVersion())
	}
	var applied *unstructured.Unstructured
	switch {
	case handsOver && w.DryRun: // the server does not know the new managers, so its apply would tell something else
		applied, err = w.mergeOnClient(ctx, nil)
	case w.isOlderThan(reliableApplySince): // its apply does not remove most fields that leave the manifest
		applied, err = w.mergeOnClient(ctx, nil)
	case fields.Empties(w.managers.ours.fields, w.object.Object): // the server would store null for what the manifest has emptied
		applied, err = w.mergeOnClient(ctx, nil)
	case w.managers.ours.APIVersion != w.it.APIVersion && w.it.identity().kind.Group == "autoscaling":
		applied, err = w.applyAcrossVersions(ctx)
	case w.wouldWriteInVain(ctx):
		applied = w.live
	default:
		applied, err = w.send(ctx)
	}
	if apierrors.IsInvalid(err) {
		return w.clearTheWay(ctx, err)
	}
	return applied, err
}

// checkVersion holds a manifest that has a resourceVersion to it.
func (w *write) checkVersion() error {
	if version := w.object.GetResourceVersion(); version != "" && version != w.live.GetResourceVersion() {
		return apierrors.NewConflict(
			schema.GroupResource{Resource: w.it.Kind},
			w.it.Name,
			errors.New("it has changed since the manifest's metadata.resourceVersion; remove that field"),
		)
	}
	return nil
}

// isApplied reports whether a write is certain to change nothing, so that a reconcile loop need not send it.
func (w *write) isApplied() bool {
	ours := w.managers.ours
	return ours.APIVersion == w.it.APIVersion &&
		fields.IsApplied(
			ours.fields,
			ownable(w.object.Object),
			w.live.Object,
			skew.IsBuiltIn(w.it.identity().kind.Group),
		)
}

// leaveIgnoredFields leaves out each that another manager owns. One that is still ours
// is sent with its live value, because the server would remove it if it were left out.
func (w *write) leaveIgnoredFields() {
	for _, path := range w.it.ignored {
		isOurs := fields.ShareOf(w.managers.ours.fields, w.live.Object, path) != fields.None
		if value, _ := fields.Get(
			w.live.Object,
			path,
		); value != nil &&
			(isOurs || fields.ShareOf(w.managers.theirs(), w.live.Object, path) == fields.Enclosing) {
			fields.Put(w.object.Object, path, runtime.DeepCopyJSONValue(value))
		} else {
			fields.Delete(w.object.Object, path)
		}
	}
}

// updateBookkeeping is all that is done to a create-only object that exists. One that was never in a set does not join.
func (w *write) updateBookkeeping(ctx context.Context) (*unstructured.Unstructured, error) {
	if w.set == nil || w.live.GetLabels()[memberLabel] == "" {
		return w.live, nil
	}
	if err := w.settleMembership(ctx); err != nil {
		return nil, err
	}
	wanted := w.live.DeepCopy()
	err := enroll(wanted, w.set.id, w.it.identity())
	for _, key := range []string{KeepAnnotation, helmKeep, argoKeep, fluxKeep} {
		if value, isSet := w.object.GetAnnotations()[key]; isSet {
			err = errors.Join(err, setMetadata(wanted, "annotations", key, value))
		}
	}
	if err != nil || reflect.DeepEqual(wanted, w.live) {
		return w.live, err
	}
	w.sent = true
	return w.patch(ctx, w.live, wanted.Object, nil, append(w.options(), fluent.FieldManager(w.FieldManager))...)
}

func (w *write) objects() objects {
	return w.objectsOf(w.it)
}

func (w *write) options() []fluent.Option {
	return w.callOptions(w.it.Change, w.it.secrets())
}

func (w *write) warnAbout(code diag.Code, action diag.Action, message string) {
	w.warn(diag.Warning{
		Code:    code,
		Action:  action,
		Subject: w.it.subject(),
		Source:  fmt.Sprintf("%s:%d", w.it.File, w.it.Line),
		Message: message,
		Remedy:  code.Remedy(),
	})
}

func whyTerminating(object metav1.Object) string {
	holders := object.GetFinalizers()
	if len(holders) == 0 {
		return "it is being deleted"
	}
	return "it is being deleted, and is held only by its finalizers: " + strings.Join(holders, ", ")
}
