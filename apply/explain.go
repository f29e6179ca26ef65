package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/plan"
	"github.com/kubefluent/kubefluent/internal/cause"
)

// explain adds to an object's failure the details that need more requests.
func (r *run) explain(ctx context.Context, it *item, err error) error {
	switch {
	case it.desired.ID.Kind == kinds.Service && cause.AddressTaken.In(err):
		if holder := r.holderOfAddress(ctx, it); holder != "" {
			return fmt.Errorf("%w. %s", err, holder)
		}
	case cause.UndecodableManifest.In(err): // validation has fields and lines, where the server has a dump of Go values
		if problems := r.validate(ctx, it, false); problems != nil && ctx.Err() == nil {
			return cause.Reword(err, problems.Error())
		}
	}
	return err
}

// holderOfAddress names the Service that has a node port or an IP address which the item asks for, or returns "".
// If that one has left the set, no run would ever succeed: it is pruned only after the new one is applied.
func (r *run) holderOfAddress(ctx context.Context, it *item) string {
	wanted := plan.Addresses(it.desired.Object)
	for _, namespace := range sets.List(r.searched().Namespaces.Clone().Insert(it.Namespace)) {
		for other, err := range r.client.Kind(it.kind()).Namespace(namespace).List(ctx, quiet()) {
			if err != nil {
				break
			}
			holder, shared := kinds.IDOf(other), sets.List(plan.Addresses(other).Intersection(wanted))
			if len(shared) == 0 || holder == it.desired.ID {
				continue
			}
			held := fmt.Sprintf("The %s holds %s", holder, strings.Join(shared, " and "))
			isInInput := slices.ContainsFunc(r.items, func(it *item) bool { return it.desired.ID == holder })
			if !isInInput && applyset.StandingOf(other, kinds.Service, r.set.ID, r.FieldManager) == applyset.Member {
				held += ". It has left the set, but is pruned only after all else is applied: delete it first, or choose another"
			}
			return held
		}
	}
	return ""
}
