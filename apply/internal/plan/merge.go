package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/diag"
)

// merge does on the client what server-side apply would, with a create or one merge patch.
type merge struct {
	// reason is for the warning. There is none if it is "".
	reason string
	// removed are fields that go too, although they are not ours.
	removed []fieldpath.Path
}

// mergeOnClient validates first, because old servers and add-ons drop unknown fields without a word.
func (p *planner) mergeOnClient(m merge) (Step, error) {
	p.merge = m
	return p.step(Step{Verb: Validate, Purpose: toValidate, Object: p.live})
}

// mergeInSilence merges on the client with no warning, where the result is exact and the user could change nothing.
func (p *planner) mergeInSilence() (Step, error) {
	return p.mergeOnClient(merge{})
}

func (p *planner) afterValidate() (Step, error) {
	if p.merge.reason != "" {
		message := p.merge.reason + ", so the object was merged on the client"
		if p.live != nil && p.managers.Ours.Fields.Empty() {
			message += "; there is no record of what was applied before, so fields that have left the manifest stay"
		}
		p.warn(diag.ApplyFallback, diag.FellBack, message)
	}
	switch {
	case p.live == nil:
		created := p.object.DeepCopy()
		created.SetResourceVersion("")
		return p.step(
			Step{Verb: Create, Purpose: toMerge, Object: created, Manager: owners.Merger(p.FieldManager), Strict: true},
		)
	case p.isContested() || p.mayBeUnchanged():
		return p.sendMerged(Step{Purpose: toTryMerge, Trial: true, Quiet: true})
	}
	return p.sendMerged(Step{Purpose: toMerge})
}

// afterTryMerge uses the server's result, because only the server knows whether a value that is spelled differently is a different one.
func (p *planner) afterTryMerge(tried Reply) (Step, error) {
	if p.isContested() {
		if tried.Err != nil {
			return p.remedy(tried.Err)
		}
		if err := p.conflictsWith(tried.Object); err != nil {
			return Step{}, err
		}
	}
	if tried.Err == nil && p.mayBeUnchanged() && p.isSame(p.live, tried.Object) {
		return p.lookForLeftovers(p.live)
	}
	return p.sendMerged(Step{Purpose: toMerge})
}

func (p *planner) sendMerged(s Step) (Step, error) {
	var handover *owners.Managers
	if !p.managers.Equal(p.managersOf(p.live)) && p.DryRun {
		handover = &p.managers
	}
	s.Manager, s.Strict = owners.Merger(p.FieldManager), true
	return p.patch(s, p.live, p.merged(p.merge.removed), handover)
}

// merged returns the live object with the manifest applied to it, and without some more fields.
func (p *planner) merged(removed []fieldpath.Path) map[string]any {
	content := p.live.DeepCopy().Object
	abandoned := fields.Abandoned(p.managers.Ours.Fields, p.managers.Theirs(), p.object.Object, content)
	for _, path := range append(abandoned, removed...) {
		fields.Delete(content, path)
	}
	content, _ = fields.Merge(content, p.object.Object, p.shape()).(map[string]any)
	return content
}

func (p *planner) isContested() bool {
	return p.conflictsWith(&unstructured.Unstructured{Object: p.merged(p.merge.removed)}) != nil
}

// mayBeUnchanged reports whether the fields that are recorded as ours are those of the manifest, as far as they have values.
func (p *planner) mayBeUnchanged() bool {
	stored := func(set *fieldpath.Set) *fieldpath.Set {
		filled := fieldpath.NewSet()
		for path := range set.Leaves().All() {
			if value, _ := fields.Get(p.live.Object, path); value != nil && !fields.IsBlank(value) {
				filled.Insert(path)
			}
		}
		return filled
	}
	ours := p.managers.Ours.Fields
	return !p.DryRun && !ours.Empty() && stored(ours).Equals(stored(p.manifestFields()))
}

func (p *planner) manifestFields() *fieldpath.Set {
	return fields.Of(fields.Ownable(p.object.Object), p.shape())
}

// conflictsWith returns what a server would if an object gives another value to the fields of other managers, or nil.
func (p *planner) conflictsWith(object *unstructured.Unstructured) error {
	var causes []metav1.StatusCause
	var messages []string
	for _, other := range p.managers.Others {
		if p.Force || other.Manager == p.FieldManager {
			continue
		}
		for path := range other.Fields.Leaves().All() {
			before, wasSet := fields.Get(p.live.Object, path)
			after, isSet := fields.Get(object.Object, path)
			if wasSet && isSet && !reflect.DeepEqual(before, after) && !p.isShared(path) {
				message := fmt.Sprintf("conflict with %q", other.Manager)
				conflict := metav1.StatusCause{
					Type:    metav1.CauseTypeFieldManagerConflict,
					Message: message,
					Field:   path.String(),
				}
				causes, messages = append(causes, conflict), append(messages, message+": "+conflict.Field)
			}
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return apierrors.NewApplyConflict(causes, "Apply failed: "+strings.Join(messages, "; "))
}

// isShared reports whether the parts of a map or a list have their own owners, as opposed to one owner of the whole.
func (p *planner) isShared(path fieldpath.Path) bool {
	inside := p.managers.Ours.Fields.Union(p.managers.Theirs())
	for _, step := range path {
		inside = inside.WithPrefix(step)
	}
	value, _ := fields.Get(p.live.Object, path)
	_, isMap := value.(map[string]any)
	return !inside.Empty() || isMap && fields.IsBlank(value)
}

// patch completes a step that turns an object into other content, on the condition that it is unchanged. With managers, it sets those too.
func (p *planner) patch(s Step, from *unstructured.Unstructured, to map[string]any, m *owners.Managers) (Step, error) {
	// What the original lacks is always in the patch.
	original, modified := from.DeepCopy(), &unstructured.Unstructured{Object: maps.Clone(to)}
	modified.Object["metadata"] = maps.Clone(fields.MapAt(to, "metadata"))
	original.SetResourceVersion("")
	modified.SetResourceVersion(from.GetResourceVersion())
	if m != nil {
		entries, err := m.Encode()
		if err != nil {
			return Step{}, err
		}
		original.SetManagedFields(nil)
		modified.SetManagedFields(entries)
	}
	before, beforeErr := json.Marshal(original.Object)
	after, afterErr := json.Marshal(modified.Object)
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err := cmp.Or(beforeErr, afterErr, err); err != nil {
		return Step{}, err
	}
	s.Verb, s.MergePatch = Patch, patch
	return p.step(s)
}
