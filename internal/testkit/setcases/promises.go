package setcases

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
)

const (
	theSet      = "set"
	memberLabel = "applyset.kubernetes.io/part-of"
)

// trial is a case on a cluster.
type trial struct {
	*Case
	t      *testing.T
	config *rest.Config
	admin  *fluent.Client
	// collect makes the garbage collector run, if it does not by itself.
	collect func()
	// uids are those that the objects had at first.
	uids map[*object]types.UID
}

// Check plays a case on a cluster, and asserts each promise. It returns what the first undisturbed run did.
func (c *Case) Check(t *testing.T, config *rest.Config, collect func()) *apply.Result {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(c)
		}
	}()
	admin, err := fluent.New(t.Context(), config, discovery.OnDemand())
	require.NoError(t, err)
	tr := &trial{Case: c, t: t, config: config, admin: admin, collect: collect, uids: map[*object]types.UID{}}
	tr.setUp()
	if c.IsDisturbed() {
		return tr.checkDisturbed()
	}
	return tr.checkUndisturbed()
}

func (tr *trial) checkUndisturbed() *apply.Result {
	input := tr.those((*object).isInInput)
	dry := tr.newRunner(theSet, input)
	dry.options.DryRun = true
	assert.Empty(tr.t, dry.run().writes, "a dry run stores nothing")
	first := tr.newRunner(theSet, input).run()
	assert.Equal(tr.t, outcomes(first.result), outcomes(dry.result), "a dry run foretells the real one")
	tr.settle()
	tr.assertSpared(func(o *object) bool {
		return o.role == staying && outcomes(first.result)[o.String()] != apply.Recreated
	})
	tr.assertConverged(first)
	tr.assertNoMemberIsLost()
	if first.err == nil {
		tr.checkDeletion()
	}
	return first.result
}

// checkDeletion holds the promise that an uninstall leaves only what it must, and the parent only beside a member.
func (tr *trial) checkDeletion() {
	options := apply.Options{Namespace: tr.home, Set: theSet, PruneDefinitions: tr.pruneDefinitions}
	_, err := apply.DeleteSet(tr.t.Context(), tr.admin, options)
	require.NoError(tr.t, err)
	tr.settle()
	tr.assertSpared(func(*object) bool { return false })
	members := tr.those(func(o *object) bool {
		live := tr.read(o)
		return live != nil && live.GetLabels()[memberLabel] != "" && o.role != copied && o.role != neighbour
	})
	for _, o := range members {
		assert.True(tr.t, tr.mayBeKept(o, nil), "%s is left for no reason", o)
	}
	parent := tr.read(&object{apiVersion: "v1", kind: "ConfigMap", namespace: tr.home, name: theSet})
	assert.Equal(tr.t, len(members) > 0, parent != nil, "the parent stays exactly if a member does")
}

func (tr *trial) checkDisturbed() *apply.Result {
	input := tr.those((*object).isInInput)
	runners := []*runner{tr.newRunner(theSet, input)}
	if tr.crashAfter > 0 {
		runners[0].left = tr.crashAfter
	}
	if tr.rivalSet != "" {
		rival := tr.newRunner(tr.rivalSet, tr.those(func(o *object) bool { return o.inRival }))
		rival.options.Adopt = tr.rivalSet != theSet
		runners = append(runners, rival)
	}
	tr.interleave(runners...)
	tr.settle()
	tr.assertSpared(func(o *object) bool {
		isWantedByAll := tr.rivalSet == "" || tr.rivalSet == theSet && o.inRival || tr.rivalSet != theSet && !o.inRival
		return o.role == staying && !o.isRecreated && isWantedByAll
	})
	tr.assertNoMemberIsLost()

	// The next run's input cannot count on a namespace that the rival has pruned.
	input = slices.DeleteFunc(input, func(o *object) bool {
		return o.namespace == tr.inner && tr.read(tr.objects[1]) == nil
	})
	next := tr.newRunner(theSet, input)
	next.options.Adopt = true
	next.run()
	tr.settle()
	tr.assertConverged(next)
	return next.result
}

// assertSpared holds the promise that nothing which must stay is deleted by any path. A member that is marked always must.
func (tr *trial) assertSpared(mustStay func(*object) bool) {
	for _, o := range tr.objects {
		isKept := o.marker != "" || o.kind == "Namespace" && !tr.pruneDefinitions
		isAdopted := o.inRival && tr.rivalSet != "" && tr.rivalSet != theSet // so that it is that set's to protect
		if mustStay(o) || o.isMemberAtFirst() && isKept && !isAdopted {
			live := tr.read(o)
			assert.True(tr.t, live != nil && live.GetUID() == tr.uids[o], "%s must stay, and was deleted", o)
		}
	}
}

// assertConverged holds what a run that ended by itself has said against the cluster, and runs it again.
func (tr *trial) assertConverged(r *runner) {
	said := outcomes(r.result)
	for _, change := range r.result.Changes {
		if change.Action == apply.Failed {
			require.ErrorContains(tr.t, change.Err, "It is not recreated, because")
		}
	}
	require.True(tr.t, r.err == nil || len(r.result.Warnings) > 0, r.err)
	for _, o := range tr.objects {
		exists := tr.read(o) != nil
		switch action := said[o.String()]; {
		case slices.Contains(r.input, o), action == apply.Skipped:
			assert.True(tr.t, exists, "%s is %s, and is gone", o, action)
		case action == apply.Pruned:
			assert.False(tr.t, exists, "%s is pruned, and exists", o)
		}
		if r.err == nil && !slices.Contains(r.input, o) && o.role != copied && tr.setOf(o) == theSet {
			assert.Equal(tr.t, apply.Skipped, said[o.String()], "%s has left the set, and exists", o)
			assert.True(tr.t, tr.mayBeKept(o, r.input), "%s is kept for no reason", o)
		}
	}
	if r.err != nil {
		return
	}
	again := tr.newRunner(theSet, r.input).run()
	require.NoError(tr.t, again.err)
	assert.Empty(tr.t, again.writes, "a second run changes nothing")
}

// mayBeKept reports whether an object, or any below it, is one that a prune must not delete.
func (tr *trial) mayBeKept(o *object, input []*object) bool {
	return slices.ContainsFunc(tr.objects, func(other *object) bool {
		mustStay := other.marker != "" || other.role == copied || slices.Contains(input, other) ||
			other.kind == "Namespace" && !tr.pruneDefinitions
		return mustStay && (other == o || tr.isAbove(o, other))
	})
}

// assertNoMemberIsLost holds the promise that a prune with no input finds every member.
func (tr *trial) assertNoMemberIsLost() {
	empty := tr.newRunner(theSet, nil)
	empty.options.DryRun = true
	require.NoError(tr.t, empty.run().err)
	for _, o := range tr.objects {
		if o.role != copied && tr.setOf(o) == theSet {
			assert.Contains(tr.t, outcomes(empty.result), o.String(), "the set has lost track of a member")
		}
	}
}

func outcomes(result *apply.Result) map[string]apply.Action {
	all := map[string]apply.Action{}
	for _, change := range result.Changes {
		all[(&object{kind: change.Kind, namespace: change.Namespace, name: change.Name}).String()] = change.Action
	}
	return all
}

func (tr *trial) setUp() {
	ctx := tr.t.Context()
	applyTo := func(set string, objects ...*object) {
		options := apply.Options{Namespace: tr.home, Set: set, AllowEmpty: true}
		_, err := apply.Apply(ctx, tr.admin, tr.documents(objects, false), options)
		require.NoError(tr.t, err)
	}
	having := func(r role) []*object { return tr.those(func(o *object) bool { return o.role == r }) }
	original := &object{
		apiVersion: "v1",
		kind:       "ConfigMap",
		namespace:  tr.home,
		name:       "original",
		role:       staying,
		inRival:    true,
	}
	tr.objects = append(tr.objects, original)
	applyTo("", &object{apiVersion: "v1", kind: "Namespace", name: tr.home}, tr.objects[1])
	applyTo("", having(stranger)...)
	applyTo("neighbour", having(neighbour)...)
	applyTo(theSet, tr.those((*object).isMemberAtFirst)...)
	for _, o := range having(copied) {
		duplicate, source := tr.documents([]*object{o}, false)[0].Object, tr.read(original)
		duplicate.SetLabels(source.GetLabels())
		duplicate.SetAnnotations(source.GetAnnotations())
		_, err := tr.in(o).Create(ctx, duplicate)
		require.NoError(tr.t, err)
	}
	for _, o := range tr.those(func(o *object) bool { return o.role != arriving }) {
		var owned struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
		}
		for _, owner := range o.owners {
			reference := metav1.OwnerReference{
				APIVersion: owner.apiVersion,
				Kind:       owner.kind,
				Name:       owner.name,
				UID:        tr.uids[owner],
			}
			owned.Metadata.OwnerReferences = append(owned.Metadata.OwnerReferences, reference)
		}
		patch, err := json.Marshal(owned)
		require.NoError(tr.t, err)
		live, err := tr.in(o).Patch(ctx, o.name, types.MergePatchType, patch, fluent.FieldManager("controller"))
		require.NoError(tr.t, err)
		tr.uids[o] = live.GetUID()
	}
}

func (tr *trial) in(o *object) fluent.Resource[unstructured.Unstructured] {
	return tr.admin.Kind(schema.FromAPIVersionAndKind(o.apiVersion, o.kind)).Namespace(o.namespace)
}

// read returns nil for an object that does not exist.
func (tr *trial) read(o *object) *unstructured.Unstructured {
	live, err := tr.in(o).Get(tr.t.Context(), o.name)
	if err != nil {
		assert.True(tr.t, apierrors.IsNotFound(err), err)
		return nil
	}
	return live
}

// setOf returns the name of the set whose label an object has, or "".
func (tr *trial) setOf(o *object) string {
	live := tr.read(o)
	if live == nil || live.GetLabels()[memberLabel] == "" {
		return ""
	}
	parents := tr.admin.Resource("configmaps").Namespace(tr.home)
	for parent, err := range parents.List(tr.t.Context(), fluent.Labels("applyset.kubernetes.io/id="+live.GetLabels()[memberLabel])) {
		if assert.NoError(tr.t, err) {
			return parent.GetName()
		}
	}
	return ""
}

// settle waits until the garbage collector has nothing left to do for the case.
func (tr *trial) settle() {
	const patience, pause = 2 * time.Minute, 100 * time.Millisecond
	tr.collect()
	for deadline := time.Now().Add(patience); tr.garbage() != ""; time.Sleep(pause) {
		require.True(tr.t, time.Now().Before(deadline), "the garbage collector has left %s", tr.garbage())
	}
}

// garbage names the objects that are going, or that have an owner which is gone.
func (tr *trial) garbage() string {
	exists := map[types.UID]bool{}
	var names []string
	for _, o := range tr.objects { // owners come first
		live := tr.read(o)
		if live == nil {
			continue
		}
		exists[live.GetUID()] = true
		owners := live.GetOwnerReferences()
		isOwned := slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return exists[owner.UID] })
		if live.GetDeletionTimestamp() != nil || len(owners) > 0 && !isOwned {
			names = append(names, o.String())
		}
	}
	return strings.Join(names, ", ")
}
