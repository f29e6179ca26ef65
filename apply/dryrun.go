package apply

import (
	"context"
	"errors"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
)

// ratchetsSince is the first release that lets an update keep a value which its CRD no longer allows.
const ratchetsSince = 30

// rehearse is the dry run of an object whose CRD is new or changed, so that the server would judge it by the wrong schema.
func (r *run) rehearse(ctx context.Context, it, definer *item) (outcome, error) {
	w := &write{run: r, it: it, object: it.object.DeepCopy()}
	if definer.Action != Created {
		done, err := r.put(ctx, it)
		byOldSchema := errors.As(err, new(*discovery.NotServedError)) ||
			apierrors.IsInvalid(err) && !isImmutable(err) ||
			apierrors.IsBadRequest(err) ||
			isUndecodable(err)
		switch {
		case err == nil && done.before != nil && (it.createOnly || done.before == done.after && r.isOlderThan(ratchetsSince)): // it would not be sent
			return done, nil
		case err == nil:
			return done, r.validate(ctx, it, done.before)
		case !byOldSchema && !r.awaitsPrerequisite(it, err):
			return done, err
		}
		w.live, err = r.read(
			ctx,
			it,
			r.client.Kind(it.identity().kind.WithVersion("")).Namespace(it.Namespace),
			quiet(),
		)
		if err != nil && !errors.As(err, new(*discovery.NotServedError)) {
			return outcome{}, err
		}
	}
	if w.live != nil {
		w.live.SetAPIVersion(it.APIVersion)
		w.managers = w.nextManagers(ctx, w.managersOf(w.live), w.live)
		w.leaveIgnoredFields()
		w.object.Object = w.merged(ctx, nil)
		fields.Default(w.live.Object, w.shape(ctx))
		if err := conflictError(w.conflictsWith(w.object)); err != nil && !r.Force {
			return outcome{}, w.explain(ctx, err)
		}
	}
	fields.Default(w.object.Object, w.shape(ctx))
	return w.outcomeOf(w.live, w.object), r.validate(ctx, it, w.live)
}

// awaitsPrerequisite reports whether a dry run failed only for want of an object that it would have created:
// the namespace, or what admission looks up, such as a Pod's ServiceAccount.
func (r *run) awaitsPrerequisite(it *item, err error) bool {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return false
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.ContainsFunc(r.items, func(other *item) bool {
		switch {
		case other.Action != Created:
			return false
		case other.identity().kind == namespaceKind:
			return other.Name == it.Namespace && apierrors.IsNotFound(err)
		}
		return stageOf(other.identity().kind) == prerequisites &&
			(other.Namespace == "" || other.Namespace == it.Namespace) &&
			serverSays(err, strconv.Quote(other.Name)+" not found", "with name "+other.Name+" was found")
	})
}

// rehearseElsewhere is the dry run of a new object that the server cannot try where it belongs. It is tried
// in a namespace that every cluster has and leaves plain, for the server's defaults and its own validation.
func (r *run) rehearseElsewhere(ctx context.Context, it *item) (outcome, error) {
	if err := r.validate(ctx, it, nil); err != nil {
		return outcome{}, err
	}
	moved := it.object.DeepCopy()
	moved.SetNamespace(metav1.NamespacePublic)
	moved.SetResourceVersion("")
	tried, err := r.client.Kind(moved.GroupVersionKind()).Create(ctx, moved, quiet(), fluent.DryRun())
	switch {
	case err == nil:
		tried.SetNamespace(it.Namespace)
		return outcome{Created, nil, tried}, nil
	case apierrors.IsInvalid(err) && slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return cause.Field != "" }): // and not a policy's verdict
		return outcome{}, err
	}
	return outcome{Created, nil, it.object}, nil
}
