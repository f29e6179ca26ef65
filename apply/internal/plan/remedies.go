package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// maxConflicts is how often an object may change between a read and the write that rests on it.
const maxConflicts = 10

// remedies are what is tried after the server has refused a write. The first that holds is taken. If none does, the object fails.
var remedies = []struct {
	why  string
	when func(p *planner, err error) bool
	then func(p *planner, err error) (Step, error)
}{
	{
		why:  "an update under our own name counts as another manager's",
		when: (*planner).conflictsWithItself,
		then: func(p *planner, _ error) (Step, error) {
			forced := p.history.last().Step
			forced.Force = true
			return forced, nil
		},
	},
	{
		why:  "an add-on with its own storage may refuse the resourceVersion that guards a create",
		when: (*planner).refusesGuard,
		then: func(p *planner, _ error) (Step, error) { return p.mergeInSilence() },
	},
	{
		why:  "the object was created, changed or deleted after it was read",
		when: func(p *planner, err error) bool { return p.isRace(err) && p.history.count(toRead) < maxConflicts },
		then: func(p *planner, _ error) (Step, error) { return p.read() },
	},
	{
		why: "our own last apply was at a version that the server cannot convert the object to",
		when: func(p *planner, err error) bool {
			return p.isUpdating() && failsToConvert(err) && p.managers.Ours.APIVersion != p.object.GetAPIVersion()
		},
		then: func(p *planner, _ error) (Step, error) {
			p.managers.Ours.APIVersion = p.object.GetAPIVersion()
			return p.handOver()
		},
	},
	{
		// A merge patch would work, but the server would then drop all managedFields.
		why: "the CRD proves that another manager's version cannot hold the manifest's fields",
		when: func(p *planner, err error) bool {
			return p.isUpdating() && failsToConvert(err) && slices.ContainsFunc(p.managers.Versions(), p.isTooNarrow)
		},
		then: func(p *planner, _ error) (Step, error) {
			p.migrate(p.isTooNarrow, "lacks a field of the manifest")
			return p.handOver()
		},
	},
	{
		why:  "server-side apply fails where a merge on the client works",
		when: func(p *planner, err error) bool { return p.reasonToFallBack(err) != "" },
		then: func(p *planner, err error) (Step, error) {
			return p.mergeOnClient(merge{reason: p.reasonToFallBack(err)})
		},
	},
	{
		why: "a field that is not in the manifest may be in the way",
		when: func(p *planner, err error) bool {
			return p.isUpdating() && apierrors.IsInvalid(err) && !cause.IsImmutable(err) && len(p.obstacles(err)) > 0
		},
		then: (*planner).clearTheWay,
	},
	{
		why:  "the kind's own validation refuses the update, and may accept a new object",
		when: func(p *planner, err error) bool { return p.desired.Recreate && p.isUpdating() && refusesChange(err) },
		then: (*planner).recreate,
	},
}

// fallbacks are the failures of server-side apply itself, with the reason that the user is given. The first that holds counts.
var fallbacks = []struct {
	reason string
	when   func(p *planner, err error) bool
}{
	{
		reason: "this API has no server-side apply",
		when: func(_ *planner, err error) bool {
			return apierrors.IsUnsupportedMediaType(err) || cause.NoServerSideApply.In(err)
		},
	},
	{
		reason: "this release's server-side apply misreads the replicas of a custom resource",
		when:   func(_ *planner, err error) bool { return cause.MisreadReplicas.In(err) },
	},
	{
		reason: "server-side apply refuses a list that repeats a key, such as a port or the name of a variable",
		when:   func(_ *planner, err error) bool { return isMisread(err) && cause.RepeatedKey.In(err) },
	},
	{
		reason: "this release's server-side apply refuses some valid manifests, such as one with a port that names no protocol",
		when:   func(_ *planner, err error) bool { return isMisread(err) },
	},
}

func (p *planner) remedy(err error) (Step, error) {
	if !slices.Contains([]Verb{Apply, Create, Patch, Delete}, p.history.last().Step.Verb) {
		return Step{}, err
	}
	for _, r := range remedies {
		if r.when(p, err) {
			step, err := r.then(p, err)
			step.Why = r.why
			return step, err
		}
	}
	return Step{}, err
}

func (p *planner) reasonToFallBack(err error) string {
	for _, f := range fallbacks {
		if p.history.last().Step.Purpose == toApply && f.when(p, err) {
			return f.reason
		}
	}
	return ""
}

// reasonNotToTryApply says why server-side apply must not even be tried, or returns "".
func (p *planner) reasonNotToTryApply() string {
	if p.desired.ID.Kind == kinds.APIService && !skew.APIServiceApply.MayBeIn(p.Release) {
		return "this release panics on the server-side apply of an APIService"
	}
	return ""
}

// isMisread reports whether server-side apply could not read a valid manifest. An undeclared field is the manifest's fault.
func isMisread(err error) bool {
	return cause.Undecodable.In(err) && !cause.UndeclaredField.In(err)
}

// failsToConvert holds if another version lacks a field of the manifest, or needs a conversion webhook that is broken.
func failsToConvert(err error) bool {
	lacksField := cause.UndeclaredField.In(err) && !cause.UndecodableManifest.In(err)
	return !cause.IsRefusal(err) && (lacksField || cause.Unconvertible.In(err))
}

func (p *planner) conflictsWithItself(err error) bool {
	last := p.history.last().Step
	return last.Verb == Apply && !last.Force && slices.Equal(cause.Rivals(err), []string{p.FieldManager})
}

func (p *planner) refusesGuard(err error) bool {
	if p.live != nil || p.history.last().Step.Purpose != toApply {
		return false
	}
	namesIt := func(detail metav1.StatusCause) bool { return detail.Field == "metadata.resourceVersion" }
	conflictsWithNothing := apierrors.IsConflict(err) && p.history.count(toApply) > 1
	return conflictsWithNothing || cause.VersionOnCreate.In(err) || slices.ContainsFunc(cause.Details(err), namesIt)
}

func (p *planner) isRace(err error) bool {
	isConflict := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	if p.live == nil {
		return isConflict
	}
	isPinned := p.desired.Object.GetResourceVersion() != ""
	return apierrors.IsNotFound(err) || isConflict && !isPinned && len(cause.Rivals(err)) == 0
}

// isUpdating reports whether the last step sent the manifest to an object that exists.
func (p *planner) isUpdating() bool {
	sends := []Purpose{toApply, toTryAcross, toTryMerge, toMerge, toTryRemoval}
	return p.live != nil && slices.Contains(sends, p.history.last().Step.Purpose)
}

// fail ends the plan with an error. If the plan has handed fields over for a write that then failed, it first hands them back.
func (p *planner) fail(err error) (Step, error) {
	attempt := p.history.attempt()
	isWritten := slices.ContainsFunc(attempt, func(e Exchange) bool {
		return e.Step.stores() && e.Step.Purpose != toHandOver && e.Err == nil
	})
	switch {
	case attempt.count(toHandBack) > 0:
		return Step{}, err
	case attempt.succeeded(toHandOver) && !isWritten:
		p.failure = p.explain(err)
		return p.writeManagers(toHandBack, p.live, p.managersOf(p.before))
	}
	return Step{}, p.explain(err)
}

// explain adds what the server's message lacks.
func (p *planner) explain(err error) error {
	if p.history.succeeded(toDelete) && !p.DryRun && p.result == nil {
		return fmt.Errorf("it was deleted, to be recreated, and the new object was not created; apply again: %w", err)
	}
	if cause.IsImmutable(err) && refusesChange(err) && !p.desired.Recreate && p.live != nil &&
		p.whyIndispensable() == "" {
		const format = `%w. To delete it and create it again, annotate it with kubefluent/recreate: "true" (--for %s:recreate=true)`
		return fmt.Errorf(format, err, text.ShellWord(p.desired.ID.Kind.Kind))
	}
	var rivals []string
	for _, rival := range cause.Rivals(err) {
		if rival != p.FieldManager {
			rivals = append(rivals, strconv.Quote(rival))
		}
	}
	if len(rivals) > 0 {
		const format = "%w. Remove those fields from the manifest to leave them to %s, or take them with Force (--force-conflicts)"
		return fmt.Errorf(format, err, strings.Join(rivals, " and "))
	}
	return err
}
