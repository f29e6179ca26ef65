package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// routes are the cases in which an object that exists is not updated by a plain server-side apply. The first that holds is taken.
var routes = []struct {
	why  string
	when func(*planner) bool
	then func(*planner) (Step, error)
}{
	{
		why:  "the server accepts a Service that stops being headless, but keeps it headless",
		when: func(p *planner) bool { return p.desired.Recreate && p.stopsBeingHeadless() },
		then: func(p *planner) (Step, error) { return p.recreate(errHeadless) },
	},
	{
		why:  "a dry run has not stored the new managers, so the server's apply would give another result",
		when: func(p *planner) bool { return p.DryRun && !p.managers.Equal(p.managersOf(p.live)) },
		then: (*planner).mergeInSilence,
	},
	{
		why:  "an old release's apply keeps fields that leave the manifest, or the old order of a list",
		when: func(p *planner) bool { return !skew.ReliableApply.MayBeIn(p.Release) },
		then: (*planner).mergeInSilence,
	},
	{
		why:  "the server would store null for a map or a list that the manifest has emptied",
		when: func(p *planner) bool { return fields.Empties(p.managers.Ours.Fields, p.object.Object) },
		then: (*planner).mergeInSilence,
	},
	{
		why: "the server converts an autoscaler to the version of its last apply and back, which reorders its metrics",
		when: func(p *planner) bool {
			return p.desired.ID.Kind.Group == "autoscaling" && p.managers.Ours.APIVersion != p.object.GetAPIVersion()
		},
		then: func(p *planner) (Step, error) { return p.tryApply(toTryAcross) },
	},
	{
		why:  "an old release stores a new version of an object that an apply does not change",
		when: func(p *planner) bool { return !p.DryRun && !skew.QuietApply.MayBeIn(p.Release) },
		then: func(p *planner) (Step, error) { return p.tryApply(toTryInVain) },
	},
	{
		why: "some built-in kinds take an empty list for a change from none",
		when: func(p *planner) bool {
			return !p.DryRun && !kinds.IsCustom(p.desired.ID.Kind) && fields.HasEmptyList(p.object.Object)
		},
		then: func(p *planner) (Step, error) { return p.tryApply(toTryInVain) },
	},
}

func (p *planner) route() (Step, error) {
	p.guard()
	for _, r := range routes {
		if r.when(p) {
			step, err := r.then(p)
			step.Why = r.why
			return step, err
		}
	}
	return p.apply()
}

// afterTryInVain skips the apply if the dry run has proved that it would change nothing.
func (p *planner) afterTryInVain(tried Reply) (Step, error) {
	switch {
	case p.conflictsWithItself(tried.Err):
		return p.remedy(tried.Err)
	case tried.Err == nil && p.isSame(p.live, tried.Object) && p.managersOf(tried.Object).Equal(p.managers):
		return p.lookForLeftovers(p.live)
	}
	return p.apply()
}

// afterTryAcross learns from the dry run which fields the apply would remove, and merges the rest on the client.
func (p *planner) afterTryAcross(tried *unstructured.Unstructured) (Step, error) {
	all := fields.Of(fields.Ownable(p.live.Object), p.shape())
	return p.mergeOnClient(merge{removed: fields.Abandoned(all, fieldpath.NewSet(), tried.Object, p.live.Object)})
}
