package apply

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/plan"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// A dry run follows the same plan as a real one. This file is for the objects that
// the server cannot try, because they depend on something that the dry run has not stored.

// rehearse is the dry run of an object whose CRD is new or changed, so that the server would judge it by the wrong schema.
func (r *run) rehearse(ctx context.Context, it, definer *item) (plan.Outcome, error) {
	facts := r.factsFor(ctx, it)
	var live *unstructured.Unstructured
	if definer.Action != Created {
		done, err := r.put(ctx, it)
		isUnsent := done.Before != nil &&
			(it.desired.CreateOnly || done.Before == done.After && !skew.Ratcheting.MayBeIn(facts.Release))
		byOldSchema := isNotServed(err) || isRefusedBySchema(err) && !cause.IsImmutable(err)
		switch {
		case isUnsent:
			return done, nil
		case err == nil:
			return done, r.validate(ctx, it, done.Before != nil && done.Action != plan.Recreated)
		case !byOldSchema && !r.awaitsPrerequisite(it, err):
			return done, err
		}
		atAnyVersion := r.client.Kind(it.desired.ID.Kind.WithVersion("")).Namespace(it.Namespace)
		if live, err = getIfExists(ctx, atAnyVersion, it.Name, quiet()); err != nil && !isNotServed(err) {
			return plan.Outcome{}, err
		}
	}
	if err := r.checkNamespace(ctx, it.Namespace); err != nil {
		return plan.Outcome{}, err
	}
	done, err := plan.Foresee(it.desired, facts, live)
	if err != nil {
		return done, err
	}
	return done, r.validate(ctx, it, live != nil)
}

// checkNamespace stands in for the server's check of a write that a dry run does not send. It fails if a namespace
// is neither in the input nor in the cluster. A user who may not read the namespace gets no error.
func (r *run) checkNamespace(ctx context.Context, name string) error {
	id := kinds.ID{Kind: kinds.Namespace, Name: name}
	if name == "" || slices.ContainsFunc(r.items, func(it *item) bool { return it.desired.ID == id }) {
		return nil
	}
	_, err := r.client.Kind(kinds.Namespace.WithVersion("v1")).Get(ctx, name, quiet())
	if apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func isNotServed(err error) bool {
	return errors.As(err, new(*discovery.NotServedError))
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
		case other.desired.ID.Kind == kinds.Namespace:
			return other.Name == it.Namespace && apierrors.IsNotFound(err)
		}
		isVisible := other.Namespace == "" || other.Namespace == it.Namespace
		return kinds.StageOf(other.desired.ID.Kind) == kinds.Prerequisites && isVisible &&
			cause.Missing(other.Name).In(err)
	})
}

// rehearseElsewhere is the dry run of a new object that the server cannot try where it belongs. It is tried
// in a namespace that every cluster has and leaves plain, for the server's defaults and its own validation.
func (r *run) rehearseElsewhere(ctx context.Context, it *item) (plan.Outcome, error) {
	if err := r.validate(ctx, it, false); err != nil {
		return plan.Outcome{}, err
	}
	moved := it.desired.Object.DeepCopy()
	moved.SetNamespace(metav1.NamespacePublic)
	moved.SetResourceVersion("")
	tried, err := r.client.Kind(it.kind()).Create(ctx, moved, quiet(), fluent.DryRun())
	switch {
	case err == nil:
		tried.SetNamespace(it.Namespace)
		return plan.Outcome{Action: plan.Created, After: tried}, nil
	case cause.IsOwnValidation(err): // an admission policy's refusal would be about kube-public
		return plan.Outcome{}, err
	}
	return plan.Outcome{Action: plan.Created, After: it.desired.Object}, nil
}
