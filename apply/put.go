package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/kubefluent/kubefluent/fluent"
)

type objects = fluent.Resource[unstructured.Unstructured]

func (r *run) objectsOf(it *item) objects {
	return r.client.Kind(it.object.GroupVersionKind()).Namespace(it.Namespace)
}

// live returns the object as it is in the cluster, or nil if it is not there.
func (r *run) live(ctx context.Context, it *item, in objects) (*unstructured.Unstructured, error) {
	live, err := in.Get(ctx, it.Name, quiet())
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // absence is an answer
	}
	if err != nil {
		return nil, err
	}
	it.uid = live.GetUID()
	if owner := live.GetLabels()[memberLabel]; owner != "" && r.set != nil && owner != r.set.id && !r.Adopt {
		return nil, fmt.Errorf("it belongs to another set, which would lose it; remove it there first, or adopt it. To find that set: kubectl get configmaps -A -l %s=%s", idLabel, owner)
	}
	return live, nil
}

// maxConflicts is how often an object may change between a read and the write that rests on it.
const maxConflicts = 10

// put makes one object as the item says, and tells what that changed.
func (r *run) put(ctx context.Context, it *item) (action Action, applied *unstructured.Unstructured, err error) {
	written := it.object
	defer func() { it.object = written }()
	for range maxConflicts {
		it.object = written.DeepCopy()
		action, applied, err = r.putOnce(ctx, it)
		if !apierrors.IsConflict(err) || len(rivalsIn(err)) > 0 || errors.Is(err, errOtherRun) || written.GetResourceVersion() != "" {
			break
		}
	}
	return action, applied, err
}

// settleMembership comes between the read of an object and its write.
func (r *run) settleMembership(ctx context.Context, it *item, live *unstructured.Unstructured) error {
	var setID string
	if r.set != nil {
		setID = r.set.id
	} else if live != nil {
		setID = live.GetLabels()[memberLabel]
	}
	if live != nil && setID != "" && it.object.GetResourceVersion() == "" { // whose it is must not change meanwhile
		it.object.SetResourceVersion(live.GetResourceVersion())
	}
	switch isMember := live != nil && standingOf(live, it.identity().kind, setID, r.FieldManager) == member; {
	case isMember:
		it.mayBeMember = true
		return enroll(it.object, setID, it.identity()) // an apply that names no set leaves a member in its own
	case r.set != nil:
		return r.claimSet(ctx)
	}
	return nil
}

func (r *run) putOnce(ctx context.Context, it *item) (Action, *unstructured.Unstructured, error) {
	live, err := r.live(ctx, it, r.objectsOf(it))
	if err == nil && live != nil && r.Force && !r.DryRun && r.lacksApply(it) == "" {
		live, err = r.succeedKubectl(ctx, it, live)
	}
	if err == nil {
		err = r.settleMembership(ctx, it, live)
	}
	if err != nil {
		return Failed, nil, err
	}
	options := append(r.callOptions(it.Change, secretsOf(it.object)), fluent.FieldManager(r.FieldManager))
	var applied *unstructured.Unstructured
	reason := r.lacksApply(it)
	if reason == "" {
		applied, err = r.applyServerSide(ctx, it, options)
		reason = r.cannotApply(err)
	}
	if reason != "" {
		applied, err = r.fallBack(ctx, it, live != nil, reason, options)
	}
	if it.mayBeMember = it.mayBeMember || !isRefusal(err); err != nil {
		return Failed, nil, r.inPlainWords(ctx, it, err)
	}
	if applied.GetName() != it.Name {
		return Failed, nil, errors.New("the answer is not the object; something other than the API server may have sent it")
	}
	it.uid = applied.GetUID()
	switch {
	case live != nil && live.GetUID() != it.uid && r.set != nil: // it was deleted meanwhile, so this made a member
		r.set.mutex.Lock()
		defer r.set.mutex.Unlock()
		r.set.enrolled = true
		return Created, applied, nil
	case live == nil || it.premade:
		return Created, applied, nil
	case reflect.DeepEqual(substance(live), substance(applied)):
		return Unchanged, applied, nil
	}
	return Configured, applied, nil
}

// succeedKubectl makes the fields of kubectl's client-side apply ours. While it
// co-owns them, one that leaves the manifest stays, and a changed port doubles.
func (r *run) succeedKubectl(ctx context.Context, it *item, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New("kubectl-client-side-apply"), r.FieldManager)
	if err != nil || patch == nil {
		return live, err
	}
	return r.objectsOf(it).Patch(ctx, it.Name, types.JSONPatchType, patch, quiet())
}

// isRefusal reports whether an error proves that the server stored nothing.
func isRefusal(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError
}

// inPlainWords puts validation's fields and lines in place of the server's dump of Go values.
func (r *run) inPlainWords(ctx context.Context, it *item, err error) error {
	if isUndecodable(err) {
		if problems := r.validate(ctx, it, r.defined[it.identity().kind]); problems != nil && ctx.Err() == nil {
			return &rewordedError{err, problems.Error()}
		}
	}
	return err
}

func (r *run) applyServerSide(ctx context.Context, it *item, options []fluent.Option) (*unstructured.Unstructured, error) {
	if !r.Force {
		applied, err := r.objectsOf(it).Apply(ctx, it.object, options...)
		rivals := rivalsIn(err)
		if len(rivals) == 0 {
			return applied, err
		}
		// What a fallback wrote under our name counts as another manager's.
		if rivals = slices.DeleteFunc(rivals, func(rival string) bool { return rival == strconv.Quote(r.FieldManager) }); len(rivals) > 0 {
			return nil, fmt.Errorf("%w. Remove those fields from the manifest to leave them to %s, or force the apply to take them over", err, strings.Join(rivals, " and "))
		}
	}
	return r.objectsOf(it).Apply(ctx, it.object, append(slices.Clip(options), fluent.Force())...)
}

// rivalsIn returns the quoted names of the managers in a conflict.
func rivalsIn(err error) (rivals []string) {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return nil
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Type == metav1.CauseTypeFieldManagerConflict {
			name, err := strconv.QuotedPrefix(strings.TrimPrefix(cause.Message, "conflict with "))
			if err != nil {
				name = "another manager"
			}
			rivals = append(rivals, name)
		}
	}
	slices.Sort(rivals)
	return slices.Compact(rivals)
}

// substance leaves out what changes without an apply, or what a dry run does not compute.
func substance(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, name := range []string{"managedFields", "resourceVersion", "generation", "selfLink"} {
			delete(metadata, name)
		}
		content["metadata"] = metadata
	}
	return content
}
