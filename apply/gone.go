package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/diag"
)

// awaitGone waits until the deleted members are gone, if the run waits. Before the last stage, it does not wait for
// a finalizer that a later stage may release. If the wait fails, the members that remain stay recorded in the parent.
func (p *pruner) awaitGone(ctx context.Context, isLast bool) error {
	if !p.waits() {
		return nil
	}
	pending, isGone := make([]*awaited, len(p.deleted)), make([]bool, len(p.deleted))
	for i, d := range p.deleted {
		check := func(ctx context.Context) error {
			in := p.client.Kind(d.object.Kind()).Namespace(d.object.ID.Namespace)
			current, reason := whyNotGone(ctx, in, d.object)
			isGone[i] = reason == nil
			if current != nil && !isLast && applyset.WaitsForLaterStage(current) {
				return nil
			}
			return reason
		}
		pending[i] = &awaited{change: d.change, reason: errors.New("it is being deleted"), check: check}
	}
	err := p.await(ctx, pending, "not gone")
	var left []deletion
	for i, d := range p.deleted {
		if !isGone[i] {
			left = append(left, d)
		}
		if !isGone[i] && err != nil {
			p.sweep.Lingers(d.object)
		}
	}
	p.deleted = left
	return err
}

// whyNotGone returns nil and nil if a deleted object is gone.
// Otherwise it returns the reason, and the current object if that can be read.
func whyNotGone(
	ctx context.Context,
	in objects,
	deleted metav1.Object,
) (current *metav1.PartialObjectMetadata, reason error) {
	current, err := metadataOf(in).Get(ctx, deleted.GetName(), quiet())
	switch {
	case isOutdated(err), err == nil && current.UID != deleted.GetUID():
		return nil, nil //nolint:nilnil // absence is a result
	case err != nil:
		return nil, err
	}
	return current, ready.WhyTerminating(current)
}

// warnOfDisorder warns if a prune without Wait may have deleted a controller before it has finalized its objects.
func (p *pruner) warnOfDisorder() {
	mayServe := func(d deletion) bool {
		return applyset.MayServeController(d.object) && !applyset.NeedsController(d.object)
	}
	i := slices.IndexFunc(p.deleted, mayServe)
	if p.Wait || i < 0 {
		return
	}
	for _, d := range p.deleted {
		if applyset.NeedsController(d.object) {
			const format = "its finalizer %s may never be removed, if that needs %s or another object that was pruned with it"
			message := fmt.Sprintf(format, strings.Join(d.object.GetFinalizers(), ", "), p.deleted[i].object.ID)
			p.warnOfSet(diag.PruneUnordered, diag.Kept, d.object.ID.String(), message)
		}
	}
}
