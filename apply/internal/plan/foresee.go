package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
)

// Foresee works out an outcome with no server. It is for the dry run of an object whose CRD is new or changed,
// which the server would judge by the wrong schema. The live object may be nil, or at another version.
func Foresee(desired prepare.Desired, facts Facts, live *unstructured.Unstructured) (Outcome, error) {
	p := &planner{Facts: facts, desired: desired}
	if live != nil {
		live = live.DeepCopy()
		live.SetAPIVersion(desired.Object.GetAPIVersion())
	}
	if err := p.begin(live); err != nil {
		return Outcome{}, err
	}
	if err := p.copyDesired(); err != nil {
		return Outcome{}, err
	}
	if live != nil {
		p.fit(p.managersOf(live))
		p.object.Object = p.merged(nil)
		live.Object = fields.WithDefaults(live.Object, p.Kind.Shape())
		if err := p.conflictsWith(p.object); err != nil {
			return Outcome{}, p.explain(err)
		}
	}
	p.object.Object = fields.WithDefaults(p.object.Object, p.Kind.Shape())
	done, err := p.finish(p.object)
	return done.Outcome, err
}
