package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// The stages, in order. Within one, objects are applied side by side.
const (
	definitions = iota
	// prerequisites are what admission looks up when it sees other objects.
	prerequisites
	ordinary
	// interceptors go last, for until their pods run they would fail the requests that they intercept.
	interceptors
	stageCount
)

const pollInterval = 100 * time.Millisecond

func stageOf(kind schema.GroupKind) int {
	if !skew.IsBuiltIn(kind.Group) {
		return ordinary
	}
	switch kind.Kind {
	case namespaceKind.Kind, crd.GroupKind.Kind:
		return definitions
	case "ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "LimitRange", "ConfigMap":
		return prerequisites
	case "APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		return interceptors
	}
	return ordinary
}

// applyStage returns an error only if the context ends; an object's failure is its own.
func (r *run) applyStage(ctx context.Context, stage int) error {
	var workers errgroup.Group
	workers.SetLimit(r.Parallelism)
	for _, it := range r.items {
		if it.Action == "" && stageOf(it.identity().kind) == stage && ctx.Err() == nil {
			workers.Go(func() error {
				action, err := r.applyItem(ctx, it)
				r.finish(&it.Change, action, redact(err, secretsOf(it.object)))
				return nil
			})
		}
	}
	return errors.Join(workers.Wait(), context.Cause(ctx))
}

func (r *run) applyItem(ctx context.Context, it *item) (Action, error) {
	definer := r.defined[it.identity().kind]
	switch {
	case definer == nil:
	case definer.Action == Failed:
		return Failed, fmt.Errorf("its CRD, at %s:%d, failed", definer.File, definer.Line)
	case r.DryRun && definer.Action != Unchanged:
		return r.rehearse(ctx, it, definer)
	default:
		if err := r.awaitKind(ctx, it.object.GroupVersionKind()); err != nil {
			return Failed, err
		}
	}
	action, applied, err := r.put(ctx, it)
	switch {
	case r.DryRun && r.awaitsNamespace(it, err):
		return Created, r.validate(ctx, it, nil)
	case err != nil || r.DryRun:
		return action, err
	case it.definition != nil:
		return action, r.awaitEstablished(ctx, applied)
	case it.identity().kind == namespaceKind && applied.GetDeletionTimestamp() != nil:
		return Failed, errors.New("the namespace is being deleted; apply again when it is gone")
	}
	return action, nil
}

// poll calls try until it is done, and returns the reason that it last gave if time runs out.
func (r *run) poll(ctx context.Context, try func(context.Context) (done bool, _ error)) error {
	ctx, cancel := transport.WithDeadline(ctx, r.CRDTimeout)
	defer cancel()
	for {
		done, reason := try(ctx)
		if done {
			return reason
		}
		if err := transport.Sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("%w: %w", err, reason)
		}
	}
}

// awaitEstablished polls, so that it needs no right beyond those of the apply.
func (r *run) awaitEstablished(ctx context.Context, current *unstructured.Unstructured) error {
	// An injector is to replace the bundle, and may itself be later in this input.
	const awaitsInjector = "InvalidCABundle"
	definitions, name := r.client.Kind(current.GroupVersionKind()), current.GetName()
	return r.poll(ctx, func(ctx context.Context) (_ bool, err error) {
		if current == nil {
			if current, err = definitions.Get(ctx, name, quiet()); err != nil {
				return false, err
			}
		}
		definition := crd.Decode[crd.Definition](current)
		condition, refused := definition.Refusal()
		if current = nil; condition.Status == "True" || condition.Reason == awaitsInjector && definition.Metadata.IsInjected() {
			return true, nil
		}
		return refused, fmt.Errorf("the CRD is stored, but not served: %s", condition)
	})
}

// awaitKind waits for discovery, which trails a CRD's condition.
func (r *run) awaitKind(ctx context.Context, kind schema.GroupVersionKind) error {
	return r.poll(ctx, func(ctx context.Context) (bool, error) {
		_, err := r.client.Cluster().ResolveKind(ctx, kind)
		return err == nil, err
	})
}
