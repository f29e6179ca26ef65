package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/internal/cause"
)

// indispensable are the objects that are never deleted to be created again. Each row returns its reason, or "".
var indispensable = []func(kind string, live, manifest *unstructured.Unstructured) string{
	func(_ string, live, manifest *unstructured.Unstructured) string {
		marker := cmp.Or(applyset.KeepMarker(live), applyset.KeepMarker(manifest))
		return when(marker != "", "it is marked to keep, by "+marker)
	},
	func(_ string, live, _ *unstructured.Unstructured) string {
		return when(live.GetUID() == "", "its API gives it no UID, so it cannot be deleted safely")
	},
	func(kind string, live, _ *unstructured.Unstructured) string {
		return when(slices.Contains(holdData, kind), "data would go with a "+live.GetKind())
	},
	func(kind string, live, manifest *unstructured.Unstructured) string {
		deletes := kind == kinds.StatefulSet.String() && (deletesClaims(live) || deletesClaims(manifest))
		return when(deletes, "its persistentVolumeClaimRetentionPolicy deletes its claims with it")
	},
}

var holdData = []string{
	kinds.Namespace.String(),
	kinds.CRD.String(),
	kinds.Volume.String(),
	kinds.Claim.String(),
	"VolumeSnapshot.snapshot.storage.k8s.io",
	"VolumeSnapshotContent.snapshot.storage.k8s.io",
	"VolumeGroupSnapshot.groupsnapshot.storage.k8s.io",
	"VolumeGroupSnapshotContent.groupsnapshot.storage.k8s.io",
}

func when(holds bool, reason string) string {
	if !holds {
		return ""
	}
	return reason
}

func deletesClaims(statefulSet *unstructured.Unstructured) bool {
	return fields.MapAt(statefulSet.Object, "spec", "persistentVolumeClaimRetentionPolicy")["whenDeleted"] == "Delete"
}

// refusesChange reports whether the kind's own validation refuses an update for something that a new object may have.
// The wording does not count, because each kind and each CEL rule has its own. A fault in the metadata is never cured by a delete.
func refusesChange(err error) bool {
	isInContent := func(detail metav1.StatusCause) bool { return !strings.HasPrefix(detail.Field, "metadata.") }
	return cause.IsOwnValidation(err) && slices.ContainsFunc(cause.Details(err), isInContent)
}

// recreate deletes the live object and creates the new one, if that loses no data and if a trial accepts the new one.
func (p *planner) recreate(refusal error) (Step, error) {
	p.failure = refusal
	if p.history.succeeded(toDelete) {
		return Step{}, p.notRecreated(errors.New("it was recreated once in this run already"))
	}
	if reason := p.whyIndispensable(); reason != "" {
		return Step{}, p.notRecreated(errors.New(reason))
	}
	return p.step(Step{Verb: CheckDependents, Purpose: toSpareOthers, Object: p.live})
}

func (p *planner) whyIndispensable() string {
	for _, rule := range indispensable {
		if reason := rule(p.desired.ID.Kind.String(), p.live, p.desired.Object); reason != "" {
			return reason
		}
	}
	return ""
}

func (p *planner) notRecreated(reason error) error {
	return fmt.Errorf("%w. It is not recreated, because %w", p.failure, reason)
}

func (p *planner) proceedToRecreate(last Exchange) (Step, error) {
	switch purpose, err := last.Step.Purpose, last.Err; {
	case purpose == toSpareOthers && err != nil:
		return Step{}, p.notRecreated(err)
	case purpose == toSpareOthers:
		return p.tryReplacement()
	// A server finds that the name is taken only after admission and validation have passed.
	case purpose == toTryReplacement && err != nil && !apierrors.IsAlreadyExists(err):
		return Step{}, fmt.Errorf("it is not recreated, because the new object would be refused: %w", err)
	case purpose == toTryReplacement && p.SetID != "":
		return p.step(Step{Verb: Claim, Purpose: toStayInSet})
	case purpose == toTryReplacement, purpose == toStayInSet && err == nil:
		return p.step(Step{Verb: Delete, Purpose: toDelete, Object: p.live})
	case purpose == toDelete && err != nil:
		return p.remedy(fmt.Errorf("deleting it, to recreate it: %w", err))
	case purpose == toDelete && p.DryRun:
		return p.preview()
	case purpose == toDelete:
		return p.step(Step{Verb: AwaitGone, Purpose: toAwaitGone, Object: p.live})
	case purpose == toPreview:
		return p.finish(p.previewed(last.Reply))
	case err != nil:
		return Step{}, err
	}
	p.live = nil
	if p.SetID != "" { // the wait may have outlasted the claim
		return p.step(Step{Verb: Claim, Purpose: toJoin})
	}
	return p.write()
}

// tryReplacement creates the new object in a dry run, without the addresses that the old one still holds.
func (p *planner) tryReplacement() (Step, error) {
	if err := p.copyDesired(); err != nil {
		return Step{}, err
	}
	p.object.SetUID("")
	p.object.SetResourceVersion("")
	trial := withoutAddressesOf(p.live, p.object)
	return p.step(Step{Verb: Create, Purpose: toTryReplacement, Object: trial, Strict: true, Trial: true, Quiet: true})
}

// standInName is for a dry run, in which the old object still has the real name.
const standInName = "kubefluent-dry-run"

func (p *planner) preview() (Step, error) {
	renamed := p.object.DeepCopy()
	renamed.SetName(standInName)
	return p.step(Step{Verb: Create, Purpose: toPreview, Object: renamed, Trial: true, Quiet: true})
}

// previewed returns the new object with the server's defaults, or else as it was written.
func (p *planner) previewed(created Reply) *unstructured.Unstructured {
	if created.Err != nil {
		return p.object
	}
	data, err := created.Object.MarshalJSON()
	preview := &unstructured.Unstructured{}
	if err != nil ||
		preview.UnmarshalJSON(bytes.ReplaceAll(data, []byte(standInName), []byte(p.desired.ID.Name))) != nil {
		return p.object
	}
	return preview
}
