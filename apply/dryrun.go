package apply

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/manifest"
)

// validate checks an item on the client, against the CRD in the input if there is one.
func (r *run) validate(ctx context.Context, it, definer *item) error {
	documents := []manifest.Document{it.document}
	if documents[0].Problems = nil; definer != nil { // duplicate keys have their warning
		documents = append(documents, definer.document)
	}
	results, err := manifest.Validate(ctx, r.client.Cluster(), documents)
	if err == nil && results[0].Status == manifest.Invalid {
		return problemsError(results[0].Problems, it.Line)
	}
	return err
}

// rehearse is the dry run of an object whose CRD is new or changed, so that the server would judge it by the wrong schema.
func (r *run) rehearse(ctx context.Context, it, definer *item) (Action, error) {
	if err := r.validate(ctx, it, definer); err != nil || definer.Action == Created {
		return Created, err
	}
	action, _, err := r.put(ctx, it)
	byOldSchema := errors.As(err, new(*discovery.NotServedError)) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || isUndecodable(err)
	if !byOldSchema && !r.awaitsNamespace(it, err) {
		return action, err
	}
	live, err := r.live(ctx, it, r.client.Kind(it.identity().kind.WithVersion("")).Namespace(it.Namespace))
	if live != nil {
		return Configured, nil
	}
	if errors.As(err, new(*discovery.NotServedError)) {
		err = nil
	}
	return Created, err
}

// awaitsNamespace reports whether a dry run failed only for want of a namespace that it would have created.
func (r *run) awaitsNamespace(it *item, err error) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return apierrors.IsNotFound(err) && slices.ContainsFunc(r.items, func(other *item) bool {
		return other.identity() == identity{kind: namespaceKind, name: it.Namespace} && other.Action == Created
	})
}
