package kindcache

import (
	"context"
	"errors"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// discoveryTimeout is longer than one API may be silent, so that an API that hangs is told from a server that does.
	discoveryTimeout = transport.GroupSilence + 3*time.Second
	// discoveryAge is how old an answer of discovery may be, so that a burst of failures shares one request.
	discoveryAge = 100 * time.Millisecond
)

// resolve looks the kind up, and asks discovery if the catalog does not have it.
func (k *Kind) resolve(ctx context.Context) (discovery.Resource, error) {
	cluster := k.cache.options.Cluster
	if resource, err := cluster.Catalog().ResolveKind(k.GVK); err == nil {
		return resource, nil
	}
	return k.askDiscovery(ctx, func(ctx context.Context) (discovery.Resource, error) {
		return cluster.ResolveKind(ctx, k.GVK)
	})
}

// confirm asks discovery about the kind, whatever the catalog says.
func (k *Kind) confirm(ctx context.Context) (discovery.Resource, error) {
	cluster := k.cache.options.Cluster
	return k.askDiscovery(ctx, func(ctx context.Context) (discovery.Resource, error) {
		if err := transport.SharedBy(cluster).Confirm(ctx, k.GVK.GroupVersion(), discoveryAge); err != nil {
			return discovery.Resource{}, err
		}
		return cluster.Catalog().ResolveKind(k.GVK)
	})
}

func (k *Kind) askDiscovery(
	ctx context.Context,
	ask func(context.Context) (discovery.Resource, error),
) (discovery.Resource, error) {
	bounded, cancel := transport.WithDeadline(ctx, discoveryTimeout)
	defer cancel()
	resource, err := ask(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = &discovery.UnavailableError{Name: k.String(), Err: context.Cause(bounded)}
	}
	return resource, err
}

// hasScope reports whether discovery still agrees that the kind is namespaced, or that it is not.
func (k *Kind) hasScope(ctx context.Context, namespaced bool) bool {
	if skew.IsBuiltIn(k.GVK.Group) {
		return true
	}
	resource, err := k.confirm(ctx)
	if err == nil && resource.Namespaced != namespaced {
		k.doubt() // the check replaces the informers
		return false
	}
	return true
}

// classify gives the failure of a list or a watch its type. It sends no request.
func (k *Kind) classify(err error) error {
	_, storedVersion, isConversion := cause.Conversion(err.Error())
	unavailable := &discovery.UnavailableError{Name: k.String(), GroupVersion: k.GVK.GroupVersion(), Err: err}
	switch {
	case errors.As(err, new(*fluent.ConversionError)), errors.As(err, new(*discovery.UnavailableError)),
		apierrors.IsForbidden(err), meta.IsNoMatchError(err):
		return err
	case isConversion:
		return &fluent.ConversionError{Cause: cause.Of(err.Error()), StoredVersion: storedVersion, Err: err}
	case apierrors.IsNotFound(err): // a reader would take it for the absence of its object
		unavailable.Err = errors.New(err.Error())
	case errors.As(err, new(*url.Error)) && !isTimeout(err): // no response came, so it is the API server that is away
		unavailable.GroupVersion = schema.GroupVersion{}
	}
	return unavailable
}

// explain is like classify, but asks discovery whether a 404 means that the kind is no longer served.
func (k *Kind) explain(ctx context.Context, failure error) error {
	if apierrors.IsNotFound(failure) {
		if _, err := k.confirm(ctx); err != nil {
			return err
		}
	}
	return k.classify(failure)
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err)
}

// obstacle returns why an informer that has not synced is not about to, or nil.
func (k *Kind) obstacle(informer *feed.Informer) error {
	if informer.HasSynced() {
		return nil
	}
	// What the last probe said of absence or of rights may be old, and the informer learns both at once.
	probed := k.faults.Load().at(informer.Source.Scope())
	if probed != nil && !meta.IsNoMatchError(probed) && !apierrors.IsForbidden(probed) {
		return probed
	}
	return informer.Health().Err
}

// firstObstacle returns the error for a read that needs these informers, or nil if it can wait for them.
func (k *Kind) firstObstacle(ctx context.Context, informers []*feed.Informer) error {
	for _, informer := range informers {
		if err := k.obstacle(informer); err != nil {
			informer.Retry() // so that a caller who tries again sees a repair soon
			return k.unusable(k.explain(ctx, err), namespacesOf(informer.Source.Scope())...)
		}
	}
	return nil
}

func namespacesOf(scope *feed.Scope) []string {
	if scope == nil || scope.Namespace == "" {
		return nil
	}
	return []string{scope.Namespace}
}

// ReadThrough makes a read of the manager's client, which may not use the cache, fail as a cached read does.
// The read is tried unless it is known to hang, because a kind that cannot be watched may still be readable.
func (c *Cache) ReadThrough(ctx context.Context, object runtime.Object, read func() error) error {
	k, err := c.Kind(object)
	if err != nil || !k.isOptional.Load() {
		return read()
	}
	state := k.tracker.State()
	if !state.Usable && isTimeout(state.Err) && !track.IsServerAway(state.Err) {
		return state.Err
	}
	err = read()
	switch {
	case err == nil, c.options.IsUnusable(err), namesAnObject(err):
		return err
	case meta.IsNoMatchError(err):
		return k.unusable(err)
	case apierrors.IsNotFound(err):
		if _, absence := k.confirm(ctx); absence != nil {
			return k.unusable(absence)
		}
	case !state.Usable && state.Err != nil && !meta.IsNoMatchError(state.Err):
		return state.Err
	}
	return err
}

// namesAnObject tells a 404 for an object from one for its whole resource.
func namesAnObject(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(status) && !apierrors.IsUnexpectedServerError(status) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}
