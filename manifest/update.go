package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// readTimeout keeps a conversion webhook that hangs from holding up the other verdicts.
const readTimeout = 10 * time.Second

// checkAsUpdates checks a custom resource or a CRD again, as an update, if the stored object could change its verdict.
func (r *run) checkAsUpdates(ctx context.Context, documents []Document, found []findings) {
	var wanted []int
	resolvers := map[schema.GroupVersionKind]func() (discovery.Resource, error){}
	for i, d := range documents {
		if d.Object == nil || d.Object.GetName() == "" {
			continue
		}
		k := r.kinds[d.Object.GroupVersionKind()]
		mayBeExcused := k.custom && k.refusal == nil && len(found[i].problems) > 0 && skew.Ratcheting.MayBeIn(k.release)
		if k.readsOld() || mayBeExcused || found[i].isRefusedDefinition {
			wanted = append(wanted, i)
			resolvers[k.kind] = sync.OnceValues(func() (discovery.Resource, error) {
				return r.cluster.ResolveKind(ctx, k.kind, k.kind.GroupKind().WithVersion(""))
			})
		}
	}
	client := fluent.FromCluster(r.cluster)
	stored, failures := make([]*unstructured.Unstructured, len(wanted)), make([]error, len(wanted))
	parallel.Each(len(wanted), func(n int) {
		object := documents[wanted[n]].Object
		resource, err := resolvers[object.GroupVersionKind()]()
		if err == nil {
			stored[n], err = r.readStored(ctx, client.Kind(resource.GroupVersionKind()), object)
		}
		failures[n] = err
	})
	for n, i := range wanted {
		switch d, err := &documents[i], failures[n]; {
		case ctx.Err() != nil, apierrors.IsNotFound(err), errors.As(err, new(*discovery.NotServedError)):
		case err == nil && found[i].isRefusedDefinition:
			found[i] = r.check(ctx, d, crd.From(d.Object), d.Object.Object, stored[n].Object)
		case err == nil:
			found[i] = r.checkUpdate(ctx, d, stored[n])
		case r.kinds[d.Object.GroupVersionKind()].readsOld():
			found[i].doubts = append(found[i].doubts,
				d.problem(nil, "the rules about oldSelf need the stored object, which could not be read: %v", err))
		}
	}
}

func (k *kindInfo) readsOld() bool {
	return k.rules != nil && k.rules.ReadsOld
}

// readStored returns an object at the manifest's version, which a CRD in the input may be about to add.
func (r *run) readStored(
	ctx context.Context,
	from fluent.Resource[unstructured.Unstructured],
	object *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	namespace := cmp.Or(object.GetNamespace(), r.Namespace, metav1.NamespaceDefault)
	stored, err := from.Namespace(namespace).Get(ctx, object.GetName(), fluent.OnWarning(func(diag.Warning) {}))
	if err != nil || stored.GetAPIVersion() == object.GetAPIVersion() {
		return stored, err
	}
	if definition := r.definitions[object.GroupVersionKind().GroupKind()]; definition == nil ||
		definition.Webhook() != nil {
		return nil, fmt.Errorf("it is served as %s, and only the server can convert it", stored.GetAPIVersion())
	}
	stored.SetAPIVersion(object.GetAPIVersion())
	return stored, nil
}

// checkUpdate checks the manifest both with and without the stored fields that an apply may keep.
// If the two verdicts differ, the object is unchecked.
func (r *run) checkUpdate(ctx context.Context, d *Document, stored *unstructured.Unstructured) findings {
	c := checker{kindInfo: r.kinds[d.Object.GroupVersionKind()], constraints: r.constraints}
	old, _ := r.defaults.Value(c.pruned(stored.Object, c.schema, true), c.schema).(map[string]any)
	content, err := asDecoded(d.Object.Object)
	if err != nil {
		content = d.Object.Object
	}
	replaced := r.check(ctx, d, nil, content, old)
	whole := c.withKeptFields(content, old, ownersOf(stored))
	if reflect.DeepEqual(whole, content) {
		return replaced
	}
	merged := r.check(ctx, d, nil, whole, old)
	if (len(replaced.problems) > 0) == (len(merged.problems) > 0) {
		return replaced
	}
	condition := " (unless the stored fields that the manifest leaves out are kept; a dry run will show that)"
	if len(merged.problems) > 0 {
		condition = " (if the stored fields that the manifest leaves out are kept; a dry run will show that)"
	}
	doubts := slices.Concat(replaced.problems, merged.problems)
	for i := range doubts {
		doubts[i].Message += condition
	}
	return findings{doubts: append(doubts, replaced.doubts...)}
}
