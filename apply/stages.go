package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// The stages, in order. Within one, objects are applied concurrently.
const (
	definitions = iota
	// prerequisites are what admission looks up when it sees other objects.
	prerequisites
	ordinary
	// interceptors go last, for until their pods run they would fail the requests that they intercept.
	interceptors
	stageCount
)

// schemaLag is how long a server may go on with the old schema after a CRD has changed.
const schemaLag = 5 * time.Second

func stageOf(kind schema.GroupKind) int {
	if !skew.IsBuiltIn(kind.Group) {
		return ordinary
	}
	switch kind.Kind {
	case namespaceKind.Kind, crd.GroupKind.Kind:
		return definitions
	case "ServiceAccount",
		"Role",
		"ClusterRole",
		"PriorityClass",
		"RuntimeClass",
		"StorageClass",
		"IngressClass",
		"LimitRange",
		"ConfigMap":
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
				done, err := r.applyItem(ctx, it)
				r.report(it, done, redact(err, it.secrets()))
				return nil
			})
		}
	}
	return errors.Join(workers.Wait(), context.Cause(ctx))
}

func (r *run) report(it *item, done outcome, err error) {
	if r.Diff && err == nil && done.action != Unchanged {
		diff := diffOf(it.Change, done.before, done.after, it.setsStatus())
		r.mutex.Lock()
		it.Diff = diff
		r.mutex.Unlock()
	}
	if r.waits() {
		it.applied = done.after
	}
	r.finish(&it.Change, done.action, err)
}

func (r *run) applyItem(ctx context.Context, it *item) (outcome, error) {
	definer := r.defined[it.identity().kind]
	switch {
	case definer == nil:
	case definer.Action == Failed:
		return outcome{}, fmt.Errorf("its CRD, at %s:%d, failed", definer.File, definer.Line)
	case r.DryRun && definer.Action != Unchanged:
		return r.rehearse(ctx, it, definer)
	default:
		if err := r.awaitKind(ctx, it.object.GroupVersionKind()); err != nil {
			return outcome{}, err
		}
	}
	done, err := r.put(ctx, it)
	switch {
	case r.DryRun && r.awaitsPrerequisite(it, err):
		return r.rehearseElsewhere(ctx, it)
	case definer != nil && r.meetsOldSchema(ctx, it, definer, err):
		_ = poll(ctx, schemaLag, func(context.Context) (bool, error) { // the last error is the one to report
			done, err = r.put(ctx, it)
			return !r.meetsOldSchema(ctx, it, definer, err), nil
		})
	case err != nil:
	case it.identity().kind == namespaceKind && done.after.GetDeletionTimestamp() != nil:
		err = errors.New("the namespace is being deleted; apply again when it is gone")
	case it.definition != nil && !r.DryRun:
		if err = r.awaitEstablished(ctx, done.after); done.action == Configured {
			it.appliedAt = time.Now()
		}
	}
	return done, err
}

// meetsOldSchema reports whether the server may have refused an object only because it does not use the changed CRD yet.
func (r *run) meetsOldSchema(ctx context.Context, it, definer *item, err error) bool {
	isRefused := isUndecodable(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	return isRefused && time.Since(definer.appliedAt) < schemaLag && r.validate(ctx, it, nil) == nil
}

func (r *run) awaitEstablished(ctx context.Context, current *unstructured.Unstructured) error {
	// An injector is to replace the bundle, and may itself be later in this input.
	const awaitsInjector = "InvalidCABundle"
	definitions, name := r.client.Kind(current.GroupVersionKind()), current.GetName()
	return poll(ctx, r.CRDTimeout, func(ctx context.Context) (_ bool, err error) {
		if current == nil {
			if current, err = definitions.Get(ctx, name, quiet()); err != nil {
				return false, err
			}
		}
		definition := partial.Decode[crd.Definition](current)
		condition, refused := definition.Refusal()
		if current = nil; condition.Status == "True" ||
			condition.Reason == awaitsInjector && partial.IsInjected(definition.Metadata.Annotations) {
			return true, nil
		}
		return refused, fmt.Errorf("the CRD is stored, but not served: %s", condition)
	})
}

// awaitKind waits for discovery, which trails a CRD's condition.
func (r *run) awaitKind(ctx context.Context, kind schema.GroupVersionKind) error {
	return poll(ctx, r.CRDTimeout, func(ctx context.Context) (bool, error) {
		_, err := r.client.Cluster().ResolveKind(ctx, kind)
		return err == nil, err
	})
}
