package plan

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// lookForLeftovers finds the fields that stay only because this run does not take them over.
// Their manager may own defaults. Those are no leftovers, and a trial without them shows that they come back.
func (p *planner) lookForLeftovers(result *unstructured.Unstructured) (Step, error) {
	p.result = result
	if p.live == nil {
		return p.finish(result)
	}
	// The ignored fields were left to others on purpose.
	manifest := p.object
	if len(p.desired.Ignored) > 0 {
		manifest = p.object.DeepCopy()
		for _, path := range p.desired.Ignored {
			if value, found := fields.Get(result.Object, path); found {
				fields.Put(manifest.Object, path, value)
			}
		}
	}
	p.leftovers = p.handover().Leftovers(p.managers, p.live, manifest, result)
	if len(p.leftovers) == 0 {
		return p.finish(result)
	}
	without := result.DeepCopy()
	for _, left := range p.leftovers {
		for _, path := range left.Paths {
			fields.Delete(without.Object, path)
		}
	}
	// The trial names no version, because a controller may be writing the status, and a conflict would prove nothing.
	anyVersion := result.DeepCopy()
	anyVersion.SetResourceVersion("")
	return p.patch(Step{Purpose: toTryDefaults, Trial: true, Quiet: true}, anyVersion, without.Object, nil)
}

func (p *planner) afterTryDefaults(tried Reply) (Step, error) {
	isDefault := func(path fieldpath.Path) bool {
		return tried.Err == nil && fields.Equal(p.result.Object, tried.Object.Object, path)
	}
	for _, left := range p.leftovers {
		paths := slices.DeleteFunc(slices.Clone(left.Paths), isDefault)
		if len(paths) == 0 {
			continue
		}
		manager, option := "kubectl", "Force (--force-conflicts)"
		if left.Manager != "" {
			manager = fmt.Sprintf("%q", left.Manager)
			option = fmt.Sprintf("TakeOver (--take-over %s)", text.ShellWord(left.Manager))
		}
		const format = "%s set what the manifest does not have, and without %s that stays: %s"
		p.warn(
			diag.FieldLeftBehind,
			diag.Kept,
			fmt.Sprintf(format, manager, option, text.List(fields.Names(paths...), namedFields)),
		)
	}
	return p.finish(p.result)
}

func (p *planner) finish(after *unstructured.Unstructured) (Step, error) {
	if after.GetName() != p.desired.ID.Name {
		return Step{}, errors.New(
			"the response is not the object; something other than the API server may have sent it",
		)
	}
	if after.GetDeletionTimestamp() != nil && p.desired.ID.Kind != kinds.Namespace {
		p.warn(diag.ObjectTerminating, diag.Kept, ready.WhyTerminating(after).Error())
	}
	outcome := Outcome{Action: p.action(after), Before: p.before, After: after, Warnings: p.warnings}
	outcome.WasTried = len(p.history) > 1
	if outcome.Action == Created {
		outcome.Before = nil
	}
	return Step{Verb: Done, Outcome: outcome}, nil
}

func (p *planner) action(after *unstructured.Unstructured) Action {
	switch {
	case p.history.succeeded(toDelete):
		return Recreated
	case p.before == nil, p.before.GetUID() != after.GetUID():
		return Created
	case p.isSame(p.before, after):
		return Unchanged
	// An apply with no resourceVersion returns what others have changed since the read too.
	case p.history.attempt().succeeded(toApply) && p.object.GetResourceVersion() == "" &&
		p.isSame(p.withOthersChanges(after), after):
		return Unchanged
	}
	return Configured
}

func (p *planner) isSame(a, b *unstructured.Unstructured) bool {
	withStatus := p.desired.SetsStatus()
	return a == b || reflect.DeepEqual(fields.Substance(a.Object, withStatus), fields.Substance(b.Object, withStatus))
}

// withOthersChanges returns a copy of the object as it was read, with the values that others alone own in a later state.
func (p *planner) withOthersChanges(after *unstructured.Unstructured) *unstructured.Unstructured {
	caughtUp, m := p.before.DeepCopy(), p.managersOf(after)
	for path := range m.Theirs().Leaves().Difference(m.Ours.Fields).All() {
		switch value, _ := fields.Get(after.Object, path); value.(type) {
		case string, bool, int64, float64: // a map or a list may have parts that are ours
			fields.Put(caughtUp.Object, path, value)
		}
	}
	return caughtUp
}
