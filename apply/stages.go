package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/plan"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/partial"
)

// schemaLag is how long a server may go on with the old schema after a CRD has changed.
const schemaLag = 5 * time.Second

// applyStages returns an error only if the context ends.
func (r *run) applyStages(ctx context.Context) error {
	for stage := range kinds.StageCount {
		items := slices.DeleteFunc(r.sendable(), func(it *item) bool {
			return kinds.StageOf(it.desired.ID.Kind) != stage
		})
		err := parallel.AtMost(ctx, r.Parallelism, len(items), func(i int) error {
			r.settle(ctx, items[i])
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// settle applies one item, and reports what became of it.
func (r *run) settle(ctx context.Context, it *item) {
	done, err := plan.Outcome{Action: plan.Unchanged, Warnings: it.note.warnings}, error(nil)
	if !it.isCurrent {
		done, err = r.applyItem(ctx, it)
	}
	for _, w := range done.Warnings {
		r.warnAbout(it, it.Line, w)
	}
	if err != nil {
		// Redact first, because a secret that was cut short would not be found.
		r.finish(&it.Change, Failed, "", cause.Shorten(it.secrets().From(err)))
		return
	}
	if !it.isCurrent {
		r.noteApplied(it, done)
	}
	if it.isHome {
		done.Action, done.Before = plan.Created, nil
	}
	var diff string
	if r.Diff && done.Action != plan.Unchanged {
		diff = diffOf(it.Change, done.Before, done.After, it.desired.SetsStatus())
	}
	if done.Action == plan.Recreated && done.Before != nil {
		it.replaced = done.Before.GetUID()
	}
	if r.waits() || r.Prune || it.replaced != "" {
		r.mutex.Lock()
		it.live = done.After
		r.mutex.Unlock()
	}
	r.finish(&it.Change, Action(done.Action), diff, nil)
}

func (r *run) applyItem(ctx context.Context, it *item) (plan.Outcome, error) {
	definer := r.defined[it.desired.ID.Kind]
	switch {
	case definer == nil:
	case definer.Action == Failed:
		return plan.Outcome{}, fmt.Errorf("its CRD, at %s:%d, failed", definer.File, definer.Line)
	case r.DryRun && definer.Action != Unchanged:
		return r.rehearse(ctx, it, definer)
	default:
		if err := r.awaitKind(ctx, it.kind()); err != nil {
			return plan.Outcome{}, err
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
	case it.desired.ID.Kind == kinds.Namespace && done.After.GetDeletionTimestamp() != nil:
		err = errors.New("the namespace is being deleted; apply again when it is gone")
	case it.definition != nil && !r.DryRun:
		err = r.awaitEstablished(ctx, done.After)
		if done.Action == plan.Configured {
			it.changedAt = time.Now()
		}
	}
	return done, err
}

// isRefusedBySchema reports whether the server has refused an object because of what its CRD says.
func isRefusedBySchema(err error) bool {
	return cause.Undecodable.In(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// meetsOldSchema reports whether the server may have refused an object only because it does not use the changed CRD yet.
func (r *run) meetsOldSchema(ctx context.Context, it, definer *item, err error) bool {
	return isRefusedBySchema(err) && time.Since(definer.changedAt) < schemaLag && r.validate(ctx, it, false) == nil
}

func (r *run) awaitEstablished(ctx context.Context, current *unstructured.Unstructured) error {
	// Do not wait for a CA injector to replace the bundle, because the injector may come later in this input.
	const awaitsInjector = "InvalidCABundle"
	definitions, name := r.client.Kind(current.GroupVersionKind()), current.GetName()
	return poll(ctx, r.CRDTimeout, func(ctx context.Context) (_ bool, err error) {
		if current == nil {
			if current, err = definitions.Get(ctx, name, quiet()); err != nil {
				return false, err
			}
		}
		definition := partial.Decode[crd.Definition](current)
		current = nil
		condition, refused := definition.Refusal()
		isInjected := condition.Reason == awaitsInjector && partial.IsInjected(definition.Metadata.Annotations)
		if condition.Status == "True" || isInjected {
			return true, nil
		}
		return refused, fmt.Errorf("the CRD is stored, but not served: %s", condition)
	})
}

// awaitKind waits until a kind is in discovery, which happens a moment after its CRD is established.
func (r *run) awaitKind(ctx context.Context, kind schema.GroupVersionKind) error {
	return poll(ctx, r.CRDTimeout, func(ctx context.Context) (bool, error) {
		_, err := r.client.Cluster().ResolveKind(ctx, kind)
		return err == nil, err
	})
}
