package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/cause"
)

// Verb is what the caller must do for a step.
type Verb string

// The verbs. Those that are no single request say what their reply is.
const (
	// Get replies with no object and no error if the object does not exist.
	Get    Verb = "get"
	Apply  Verb = "apply"
	Create Verb = "create"
	Patch  Verb = "patch"
	// Delete deletes only the version of the object that the step has.
	Delete Verb = "delete"
	// Claim makes the set's parent ready for a new member.
	Claim Verb = "claim"
	// Validate checks the manifest on the client. The step has the live object, if there is one.
	Validate Verb = "validate"
	// CheckDependents fails if deleting the step's object could take along one that must stay.
	CheckDependents Verb = "check dependents"
	// AwaitGone waits until the step's object no longer exists.
	AwaitGone Verb = "await gone"
	// Done ends the plan.
	Done Verb = "done"
)

// Step is one thing to do.
type Step struct {
	Verb    Verb
	Purpose Purpose
	// Why is the reason of the special case that has led to the step, if one has.
	Why    string
	Object *unstructured.Unstructured
	// MergePatch is the body of a Patch.
	MergePatch []byte
	// Manager is the field manager of a write, or "" for the server's default.
	Manager string
	// Force takes fields from other managers, and Strict refuses unknown fields.
	Force, Strict bool
	// Trial is a dry run, also in a real run. Quiet is for a request whose warnings another one repeats.
	Trial, Quiet bool
	// Outcome is set for Done.
	Outcome Outcome

	draft draft
}

// Purpose is why a step is taken. The plan goes on from the purpose of the last one.
type Purpose string

// The purposes.
const (
	toRead           Purpose = "read"
	toJoin           Purpose = "join the set"
	toKeepBooks      Purpose = "update the set's marks"
	toHandOver       Purpose = "hand fields over"
	toHandBack       Purpose = "hand fields back"
	toApply          Purpose = "apply"
	toTryInVain      Purpose = "try whether an apply changes anything"
	toTryAcross      Purpose = "try what an apply removes"
	toValidate       Purpose = "validate"
	toTryMerge       Purpose = "try the merge"
	toMerge          Purpose = "merge"
	toRecord         Purpose = "record the managers"
	toReread         Purpose = "read the managers again"
	toTryRemoval     Purpose = "try without what is in the way"
	toTryDefaults    Purpose = "try which leftovers are defaults"
	toSpareOthers    Purpose = "check what would go with it"
	toTryReplacement Purpose = "try the replacement"
	toStayInSet      Purpose = "keep its place in the set"
	toDelete         Purpose = "delete"
	toAwaitGone      Purpose = "wait until it is gone"
	toPreview        Purpose = "preview the replacement"
)

// Reply is what came of a step.
type Reply struct {
	Object *unstructured.Unstructured
	Err    error
}

// Exchange is a step and its reply.
type Exchange struct {
	Step Step
	Reply
}

// Action is what became of an object. Package apply has the same words.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Recreated  Action = "recreated"
)

// Outcome is the end of a plan. Before is nil if the object did not exist.
type Outcome struct {
	Action        Action
	Before, After *unstructured.Unstructured
	// WasTried is set if the read alone did not settle the outcome.
	WasTried bool
	// Warnings have a code, an action and a message. The caller knows the rest.
	Warnings diag.Warnings
}

// draft is what the plan has worked out since it last read the object. A step carries it to the next.
// Nothing in it is changed once a step has it.
type draft struct {
	// before is the object as it was read, and live as it is now. Each is nil if there is none.
	before, live *unstructured.Unstructured
	// setID is the set in which the object ends up, or "".
	setID string
	// object is what is sent: the desired one, fitted to the live one.
	object *unstructured.Unstructured
	// managers are the live object's, as they must be for the write. In a dry run the server may know them otherwise.
	managers owners.Managers
	merge    merge
	// removals are the sets of fields that may be in the way, and that were not tried yet.
	removals [][]fieldpath.Path
	// failure is the refusal that a remedy is being tried for.
	failure error
	// result is the object after the write.
	result    *unstructured.Unstructured
	leftovers []owners.Leftovers
	warnings  diag.Warnings
}

// History is the steps that were taken for one object, in order.
type History []Exchange

// stores reports whether a step changes the object, unless it fails.
func (s Step) stores() bool {
	return !s.Trial && slices.Contains([]Verb{Apply, Create, Patch, Delete}, s.Verb)
}

// HasWritten reports whether a write was sent whose warnings are reported.
func (h History) HasWritten() bool {
	return slices.ContainsFunc(h, func(e Exchange) bool { return e.Step.stores() && !e.Step.Quiet })
}

// InDoubt reports whether a write failed in a way that does not prove that nothing was stored.
func (h History) InDoubt() bool {
	last := h.lastWrite()
	return last != nil && last.Err != nil && !cause.IsRefusal(last.Err)
}

// MayBeMember holds unless it is certain that the cluster does not have the object as a member of a set.
func (h History) MayBeMember(setID string) bool {
	return slices.ContainsFunc(h, func(e Exchange) bool {
		wasMember := e.Step.Purpose == toRead && e.Object != nil && setOf(e.Object) == setID
		return wasMember || e.Step.stores() && !cause.IsRefusal(e.Err)
	})
}

// Seen returns each version of the object that a step has read.
func (h History) Seen() (seen []*unstructured.Unstructured) {
	for _, e := range h {
		if e.Step.Verb == Get && e.Object != nil {
			seen = append(seen, e.Object)
		}
	}
	return seen
}

func (h History) last() Exchange {
	return h[len(h)-1]
}

func (h History) lastWrite() *Exchange {
	for _, e := range slices.Backward(h) {
		if e.Step.stores() {
			return &e
		}
	}
	return nil
}

// attempt returns the steps since the object was last read.
func (h History) attempt() History {
	for i, e := range slices.Backward(h) {
		if e.Step.Purpose == toRead {
			return h[i:]
		}
	}
	return h
}

func (h History) count(purpose Purpose) (n int) {
	for _, e := range h {
		if e.Step.Purpose == purpose {
			n++
		}
	}
	return n
}

func (h History) succeeded(purpose Purpose) bool {
	return slices.ContainsFunc(h, func(e Exchange) bool { return e.Step.Purpose == purpose && e.Err == nil })
}
