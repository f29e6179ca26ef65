package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/text"
)

// clearTheWay comes after an update was refused as invalid. The cause may be a field that is not in the manifest,
// and that server-side apply keeps since it is not ours: a default, or what another manager has added.
// kubectl would remove it. So do we, if a dry run shows that this helps, and if it has no other owner or the apply is forced.
func (w *write) clearTheWay(ctx context.Context, refusal error) (*unstructured.Unstructured, error) {
	if isImmutable(refusal) {
		return nil, refusal
	}
	displaced := fields.Displaced(w.live.Object, w.object.Object, w.shape(ctx))
	former := w.succeedKubectl(ctx, w.managers, w.live).ours.fields
	abandoned := slices.DeleteFunc(
		fields.Abandoned(former, fieldpath.NewSet(), w.object.Object, w.live.Object),
		func(path fieldpath.Path) bool {
			return strings.HasPrefix(path.String(), ".metadata")
		},
	)
	kept := w.merged(ctx, nil)
	isGone := func(path fieldpath.Path) bool { _, found := fields.Get(kept, path); return !found }
	displaced, abandoned = slices.DeleteFunc(displaced, isGone), slices.DeleteFunc(abandoned, isGone)
	candidates := [][]fieldpath.Path{displaced}
	if len(abandoned) > 0 {
		candidates = append(candidates, slices.Concat(displaced, abandoned))
	}
	for _, removed := range candidates {
		if len(removed) == 0 && !serverSays(refusal, `"null"`) { // which a server stores for a map that it has emptied
			continue
		}
		tried, err := w.patch(
			ctx,
			w.live,
			w.merged(ctx, removed),
			&w.managers,
			quiet(),
			fluent.DryRun(),
			fluent.FieldManager(w.merger()),
		)
		switch owned := w.ownedByOthers(kept, tried); {
		case apierrors.IsInvalid(err):
		case err != nil:
			return nil, err
		case len(owned) > 0 && !w.Force:
			return nil, fmt.Errorf(
				"%w. What is not in the manifest stays in its way: %s. Force the apply to remove it",
				refusal,
				text.List(owned, 10),
			)
		case len(removed) == 0:
			return w.mergeOnClient(ctx, nil)
		default:
			return w.fallBack(ctx, "server-side apply cannot remove "+text.List(spellPaths(removed), 10), removed)
		}
	}
	return nil, refusal
}

// ownedByOthers names each field of another manager that one object has and the other lacks.
func (w *write) ownedByOthers(with map[string]any, without *unstructured.Unstructured) (owned []string) {
	if without == nil {
		return nil
	}
	for _, other := range w.managers.others {
		lost := fields.Within(other.fields, with).Difference(fields.Within(other.fields, without.Object))
		for path := range lost.Leaves().All() {
			owned = append(owned, fmt.Sprintf("%s, owned by %q", strings.TrimPrefix(path.String(), "."), other.Manager))
		}
	}
	return owned
}
