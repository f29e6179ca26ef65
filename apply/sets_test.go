package apply_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit/model"
)

func (m modelled) deleteSet(options apply.Options) *apply.Result {
	m.t.Helper()
	options.DryRun = true
	dry, err := apply.DeleteSet(m.t.Context(), m.client, options)
	require.NoError(m.t, err)
	options.DryRun = false
	result, err := apply.DeleteSet(m.t.Context(), m.client, options)
	require.NoError(m.t, err)
	assert.Equal(m.t, said(result), said(dry), "the dry run")
	return result
}

func TestSetsAreListedAndShown(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, of("Secret", "b", keep), of("Secret", "a"), of("ClusterRole", "role"))
	m.apply(apply.Options{Set: "far", Namespace: "space"}, of("Namespace", "space"))
	m.apply(apply.Options{}, of("ConfigMap", "kubectls", "labels: {applyset.kubernetes.io/id: other}"))
	for namespace, want := range map[string][]string{"default": {"set"}, "": {"set", "far"}, "empty": nil} {
		found, err := apply.ListSets(t.Context(), m.client, namespace)
		require.NoError(t, err)
		var names []string
		for _, set := range found {
			names = append(names, set.Name)
		}
		assert.Equal(t, want, names)
	}

	shown, err := apply.ShowSet(t.Context(), m.client, pruning)
	require.NoError(t, err)
	assert.Equal(t, []apply.Member{
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: "role"},
		{APIVersion: "v1", Kind: "Secret", Namespace: "default", Name: "a"},
		{APIVersion: "v1", Kind: "Secret", Namespace: "default", Name: "b", KeptBy: apply.KeepAnnotation},
	}, shown.Members)

	m.refuse(http.MethodGet, "/secrets", http.StatusForbidden)
	shown, err = apply.ShowSet(t.Context(), m.client, pruning)
	require.NoError(t, err)
	assert.Len(t, shown.Warnings, 1)

	_, err = apply.ShowSet(t.Context(), m.client, apply.Options{Set: "typo"})
	require.ErrorIs(t, err, apply.ErrNoSuchSet)
	_, err = apply.DeleteSet(t.Context(), m.client, apply.Options{Set: "typo"})
	require.ErrorIs(t, err, apply.ErrNoSuchSet)
}

func TestDeletingASet(t *testing.T) {
	home, role := of("Namespace", "home"), of("ClusterRole", "role")
	for name, tc := range map[string]struct {
		input       []string
		definitions bool
		want        []string
	}{
		"all goes": {
			[]string{home, thingsCRD, role, claim}, true,
			[]string{"data pruned", "role pruned", "things.example.com pruned", "home pruned", "set pruned"},
		},
		"a definition stays": {[]string{home, role}, false, []string{"role pruned", "home skipped"}},
		"a member elsewhere is kept": {
			[]string{home, of("ClusterRole", "role", keep)}, true, []string{"role skipped", "home skipped"},
		},
	} {
		for _, waits := range []bool{false, true} {
			m, options := newModel(t), apply.Options{Set: "set", Namespace: "home", PruneDefinitions: tc.definitions}
			m.apply(options, tc.input...)
			options.Wait = waits
			assert.Equal(t, tc.want, said(m.deleteSet(options)), name)
			assert.Equal(t, slices.Contains(tc.want, "set pruned"),
				m.read(of("ConfigMap", "set", "namespace: home")) == nil, name)
		}
	}
}

func TestASetThatMayStillHaveMembersKeepsItsParent(t *testing.T) {
	for method, suffix := range map[string]string{http.MethodGet: "/secrets", http.MethodDelete: "/a"} {
		m := newModel(t)
		m.apply(pruning, of("Secret", "a"))
		m.refuse(method, suffix, http.StatusForbidden)
		result, _ := apply.DeleteSet(t.Context(), m.client, pruning)
		assert.Contains(t, result.Warnings.String(), "its parent is kept")
		assert.Contains(t, result.Warnings.Only(diag.PruneProtected)[0].Remedy, "--prune-definitions")
		assert.NotNil(t, m.read(parent))
	}

	m := newModel(t)
	m.apply(pruning, of("Secret", "a"))
	m.before(http.MethodDelete, "/set", func() error { m.apply(apply.Options{Set: "set"}, claim); return nil })
	_, err := apply.DeleteSet(t.Context(), m.client, pruning)
	require.ErrorContains(t, err, "changed by another run")

	m.refuse(http.MethodDelete, "/set", http.StatusForbidden)
	_, err = apply.DeleteSet(t.Context(), m.client, pruning)
	require.ErrorContains(t, err, "deleting the set's parent")
}

func TestAKeptNamespaceNamesTheFlagThatDeletesIt(t *testing.T) {
	m, options := newModel(t), apply.Options{Set: "set", Namespace: "home"}
	m.apply(options, of("Namespace", "home"))
	warning := m.deleteSet(options).Warnings[0]
	assert.Equal(t, "Namespace home", warning.Subject)
	assert.Contains(t, warning.Remedy, "--prune-definitions")
}

func TestAnOwnerDeletesOnlyItsOwnSet(t *testing.T) {
	m, first, second := newModel(t), of("Thing", "first"), of("Thing", "second")
	m.apply(apply.Options{}, first, second)
	own := apply.Options{Set: "set", Owner: m.referenceTo(first)}
	m.apply(own, claim)
	_, err := apply.DeleteSet(t.Context(), m.client, apply.Options{Set: "set", Owner: m.referenceTo(second)})
	require.ErrorContains(t, err, "belongs to Thing first")
	assert.Equal(t, []string{"data pruned", "set pruned"}, said(m.deleteSet(own)))
}

var (
	finalizedThing = of("Thing", "thing", "finalizers: [example.com/operator]")
	operator       = []string{
		thingsCRD,
		of("StatefulSet", "operator"),
		of("ClusterRole", "rights"),
		of("ValidatingWebhookConfiguration", "hook"),
		of("PersistentVolumeClaim", "data", "finalizers: [kubernetes.io/pvc-protection, example.com/operator]"),
		finalizedThing,
	}
)

// TestAnOperatorOutlivesWhatItMustFinalize has an operator that needs its rights, and a claim that waits for the operator's pod.
func TestAnOperatorOutlivesWhatItMustFinalize(t *testing.T) {
	m := newModel(t)
	m.apply(pruningAll, operator...)
	var order []string
	m.Intercept = func(r *http.Request) error {
		if r.Method == http.MethodDelete {
			order = append(order, path.Base(r.URL.Path))
		}
		return nil
	}
	waiting := pruningAll
	waiting.Wait, waiting.OnWait = true, func([]apply.Change) {
		switch isRunning := m.read(operator[1]) != nil; {
		case isRunning && m.read(operator[2]) != nil && m.read(finalizedThing) != nil:
			m.patch(finalizedThing, `{"metadata":{"finalizers":null}}`)
			m.patch(claim, `{"metadata":{"finalizers":["kubernetes.io/pvc-protection"]}}`)
		case !isRunning && m.read(claim) != nil:
			m.patch(claim, `{"metadata":{"finalizers":null}}`)
		}
	}
	waiting.WaitTimeout = 20 * time.Second
	assert.Empty(t, m.apply(waiting).Warnings)
	assert.Equal(t, []string{"data", "thing", "hook", "operator", "rights", "things.example.com"}, order)
	assert.Nil(t, m.read(claim))
}

func TestAStageThatDoesNotFinishHoldsUpTheNext(t *testing.T) {
	for _, isRefused := range []bool{false, true} {
		m, waiting := newModel(t), pruningAll
		m.apply(pruningAll, operator[1], finalizedThing)
		waiting.Wait, waiting.WaitTimeout = true, 100*time.Millisecond
		if isRefused {
			m.refuse(http.MethodDelete, "/thing", http.StatusForbidden)
		}
		result, err := m.try(waiting)
		require.Error(t, err)
		if !isRefused {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		assert.Contains(t, result.Changes[1].String(), "operator skipped: it is deleted only after")
		assert.Equal(t, "StatefulSet.apps,Thing.example.com", m.read(parent).GetAnnotations()[kindsKey])
	}
}

func TestAPruneThatDoesNotWaitWarnsOfAFinalizerThatMayBeOrphaned(t *testing.T) {
	for _, tc := range []struct {
		input []string
		want  int
	}{
		{[]string{finalizedThing, operator[1]}, 1},
		{[]string{finalizedThing, of("Secret", "a")}, 0},
		{[]string{of("PersistentVolumeClaim", "data", "finalizers: [kubernetes.io/pvc-protection]"), operator[1]}, 0},
	} {
		m := newModel(t)
		m.apply(pruning, tc.input...)
		assert.Len(t, m.apply(pruning).Warnings.Only(diag.PruneUnordered), tc.want, tc.input)
	}
}

func ExampleDeleteSet() {
	ctx := context.Background()
	c, err := fluent.New(ctx, model.New().Config(), discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	shop := apply.Options{Set: "shop"}
	_, err = apply.Apply(ctx, c, documents(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: prices}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {kubefluent/keep: "true"}}}`,
	), shop)
	if err != nil {
		log.Fatal(err)
	}

	result, err := apply.DeleteSet(ctx, c, shop)
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range result.Changes {
		fmt.Println(change)
	}
	// Output:
	// Secret default/db skipped: it is marked to keep, by kubefluent/keep
	// ConfigMap default/prices pruned
}
