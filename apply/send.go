package apply

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// send applies the object server-side, or falls back if the server cannot do that.
func (w *write) send(ctx context.Context) (*unstructured.Unstructured, error) {
	if reason := w.lacksApply(); reason != "" {
		return w.fallBack(ctx, reason, nil)
	}
	w.sent = true
	applied, err := w.applyServerSide(ctx, w.options()...)
	if reason := cannotApply(err); reason != "" {
		return w.fallBack(ctx, reason, nil)
	}
	if err != nil {
		return nil, err
	}
	w.unguarded = w.object.GetResourceVersion() == ""
	return w.settleManagers(ctx, applied, false)
}

// withOthersChanges returns a copy of an earlier state, with the values that others alone own in a later one.
func (w *write) withOthersChanges(before, after *unstructured.Unstructured) *unstructured.Unstructured {
	caughtUp, m := before.DeepCopy(), w.managersOf(after)
	for path := range m.theirs().Leaves().Difference(m.ours.fields).All() {
		switch value, _ := fields.Get(after.Object, path); value.(type) {
		case string, bool, int64, float64: // a map or a list may have parts that are ours
			fields.Put(caughtUp.Object, path, value)
		}
	}
	return caughtUp
}

// quietApplySince is the first release that stores nothing for an apply that changes nothing.
const quietApplySince = 25

// wouldWriteInVain asks a server that may store a new version of an object which an apply does not change.
// Old releases do that to any object, and some kinds take an empty list for a change from none.
func (w *write) wouldWriteInVain(ctx context.Context) bool {
	mayWrite := w.isOlderThan(quietApplySince) ||
		skew.IsBuiltIn(w.it.identity().kind.Group) && fields.HasEmptyList(w.object.Object)
	if !mayWrite || w.DryRun {
		return false
	}
	tried, err := w.applyServerSide(ctx, quiet(), fluent.DryRun())
	return err == nil && reflect.DeepEqual(w.it.substance(w.live), w.it.substance(tried)) &&
		w.managersOf(tried).equal(w.managers)
}

// applyAcrossVersions is for an autoscaler that was last applied at another version. The server converts
// the result to that version and back, which reorders its metrics. So it only says what to remove.
func (w *write) applyAcrossVersions(ctx context.Context) (*unstructured.Unstructured, error) {
	tried, err := w.applyServerSide(ctx, quiet(), fluent.DryRun())
	if err != nil {
		return nil, err
	}
	return w.mergeOnClient(
		ctx,
		fields.Abandoned(
			fields.Of(ownable(w.live.Object), w.shape(ctx)),
			fieldpath.NewSet(),
			tried.Object,
			w.live.Object,
		),
	)
}

func (w *write) applyServerSide(ctx context.Context, options ...fluent.Option) (*unstructured.Unstructured, error) {
	options = append(slices.Clip(options), fluent.FieldManager(w.FieldManager))
	if !w.Force {
		applied, err := w.objects().Apply(ctx, w.object, options...)
		// An update under our own name counts as another manager's.
		if !slices.Equal(rivalsIn(err), []string{strconv.Quote(w.FieldManager)}) {
			return applied, err
		}
	}
	return w.objects().Apply(ctx, w.object, append(options, fluent.Force())...)
}

// rivalsIn returns the quoted names of the managers in a conflict.
func rivalsIn(err error) (rivals []string) {
	for _, cause := range causesOf(err) {
		if cause.Type == metav1.CauseTypeFieldManagerConflict {
			name, err := strconv.QuotedPrefix(strings.TrimPrefix(cause.Message, "conflict with "))
			if err != nil {
				name = "another manager"
			}
			rivals = append(rivals, name)
		}
	}
	slices.Sort(rivals)
	return slices.Compact(rivals)
}

func causesOf(err error) []metav1.StatusCause {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return nil
	}
	return status.ErrStatus.Details.Causes
}

// isRefusal reports whether an error proves that the server stored nothing.
func isRefusal(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError
}

// serverSays reports whether the server's own message has any of some phrases.
func serverSays(err error, phrases ...string) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) &&
		slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(status.Error(), phrase) })
}

// explain adds what the server's message lacks.
func (w *write) explain(ctx context.Context, err error) error {
	if rivals := slices.DeleteFunc(
		rivalsIn(err),
		func(rival string) bool { return rival == strconv.Quote(w.FieldManager) },
	); len(
		rivals,
	) > 0 {
		return fmt.Errorf(
			"%w. Remove those fields from the manifest to leave them to %s, or force the apply to take them over",
			err,
			strings.Join(rivals, " and "),
		)
	}
	if holder := w.holderOfAddress(ctx, err); holder != "" {
		return fmt.Errorf("%w. %s", err, holder)
	}
	if serverSays(err, undecodablePatch) { // validation has fields and lines, where the server has a dump of Go values
		if problems := w.validate(ctx, w.it, nil); problems != nil && ctx.Err() == nil {
			return &rewordedError{err, problems.Error()}
		}
	}
	return err
}
