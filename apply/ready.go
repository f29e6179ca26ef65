package apply

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	selectors "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/expression"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// maxWatches is how many objects are watched at once. Any others are polled.
const maxWatches = 100

var errDeleted = ready.Hopeless(errors.New("it was deleted before it was seen ready"))

// compileReady returns the user's own test of an object, or nil if there is none to run.
func (r *run) compileReady(policy prepare.Policy) (condition expression.Condition, err error) {
	engine, hasEngine := expression.EngineOf(r.Rules)
	switch {
	case policy.Ready == "" || policy.IsExempt():
	case hasEngine:
		condition, err = expression.Compile(engine, policy.Ready)
	case r.Wait:
		err = errors.New("an expression needs Options.Rules, from cel.NewRules")
	}
	if err != nil {
		return nil, fmt.Errorf("the annotation %s is wrong: %w", ReadyAnnotation, err)
	}
	return condition, nil
}

// awaitReady waits for every object of the input, if the run waits.
func (r *run) awaitReady(ctx context.Context) error {
	if !r.waits() {
		return nil
	}
	var pending []*awaited
	for _, it := range r.sendable() {
		if it.desired.IsExempt() || it.isCurrent {
			continue
		}
		w := &readiness{run: r, it: it}
		a := &awaited{change: &it.Change, reason: w.judge(ctx, it.live), check: w.check}
		if len(pending) < maxWatches {
			a.watch = w.watch
		}
		if a.reason != nil {
			pending = append(pending, a)
		}
	}
	return r.await(ctx, pending, "not ready")
}

// readiness follows one object until it is ready.
type readiness struct {
	*run
	it *item
	// last is the verdict on the last version that was seen.
	last error
}

// judge returns why a version of the object is not ready, or nil. The object is nil if it is gone.
func (w *readiness) judge(ctx context.Context, object *unstructured.Unstructured) error {
	if object == nil && ready.IsHopeless(w.last) { // a Job that has failed may then delete itself
		return w.last
	}
	if object == nil {
		return errDeleted
	}
	judge := ready.Judge{
		Schema:    func() (fields.Shape, error) { return w.retryShapeOf(ctx, w.it.kind()) },
		BindsLate: func(class string) (bool, error) { return w.bindsLate(ctx, class) },
	}
	if w.it.readyWhen != nil {
		judge.Expression = func(self map[string]any) (bool, error) { return w.it.readyWhen(ctx, self) }
	}
	w.last = judge.WhyNot(object)
	if w.last == nil {
		w.noteReady(w.it, object)
	}
	return w.last
}

func (w *readiness) check(ctx context.Context) error {
	current, err := getIfExists(ctx, w.objectsOf(w.it), w.it.Name, quiet())
	if err != nil {
		return err
	}
	return w.judge(ctx, current)
}

// watch starts at the version that was applied, so that it also sees a Job that has finished and deleted itself since.
// It returns if the object cannot be watched, so that waiting needs no right beyond those of the apply.
func (w *readiness) watch(ctx context.Context, tell func(error) bool) {
	version := w.it.live.GetResourceVersion()
	if version == "" {
		return
	}
	if skew.ExactListOfOne.MayBeIn(w.release()) {
		exactly := []fluent.Option{
			fluent.Query("resourceVersion", version),
			fluent.Query("resourceVersionMatch", "Exact"),
		}
		err := w.watchFrom(ctx, exactly, tell)
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return
		}
	}
	_ = w.watchFrom(ctx, nil, tell) // after a failure the object is polled
}

func (w *readiness) watchFrom(ctx context.Context, start []fluent.Option, tell func(error) bool) error {
	byName := fluent.Fields(selectors.OneTermEqualSelector("metadata.name", w.it.Name).String())
	var current *unstructured.Unstructured
	isSynced := false
	for event, err := range w.objectsOf(w.it).Watch(ctx, append(start, byName, quiet())...) {
		switch {
		case err != nil:
			return err
		case event.Object == nil:
			isSynced = event.Type == fluent.Synced
		case event.Object.GetName() != w.it.Name: // an add-on may ignore the selector
			continue
		case event.Type == fluent.Deleted:
			current = nil
		default:
			current = event.Object
		}
		if !isSynced {
			continue
		}
		// A verdict that depends on another object can change with no event for this one, so go on by polling.
		if reason := w.judge(ctx, current); !tell(reason) || ready.IsUnsure(reason) {
			break
		}
	}
	return nil
}

var storageClassKind = schema.GroupVersionKind{Group: "storage.k8s.io", Kind: "StorageClass"}

func (r *run) bindsLate(ctx context.Context, name string) (bool, error) {
	class, err := r.client.Kind(storageClassKind).Get(ctx, name, quiet())
	return err == nil && class.Object["volumeBindingMode"] == "WaitForFirstConsumer", err
}
