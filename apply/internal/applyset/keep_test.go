package applyset

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

func TestEachToolsMarkerToKeepCounts(t *testing.T) {
	const annotation, both, neither = "annotation", "annotation label", ""
	for marker, want := range map[string]string{
		"kubefluent/keep: true":                                          annotation,
		"kubefluent/keep: false":                                         neither,
		"helm.sh/resource-policy:  Keep\n":                               annotation,
		"argocd.argoproj.io/sync-options: Validate=false, Prune=false":   annotation,
		"argocd.argoproj.io/sync-options: Prune=confirm":                 annotation,
		"argocd.argoproj.io/sync-options: Delete=false":                  annotation,
		"argocd.argoproj.io/sync-options: Delete=confirm":                annotation,
		"argocd.argoproj.io/sync-options: Validate=false,PruneLast=true": neither,
		"kustomize.toolkit.fluxcd.io/prune: disabled":                    both,
		"kustomize.toolkit.fluxcd.io/prune: enabled":                     neither,
		"kustomize.toolkit.fluxcd.io/reconcile: Disabled":                both,
		"kustomize.toolkit.fluxcd.io/ssa: Ignore":                        both,
		"kustomize.toolkit.fluxcd.io/ssa: IfNotPresent":                  neither,
		"cli-utils.sigs.k8s.io/on-remove: keep":                          annotation,
		"client.lifecycle.config.k8s.io/deletion: detach":                annotation,
		"kapp.k14s.io/delete-strategy: orphan":                           annotation,
	} {
		key, value, _ := strings.Cut(marker, ": ")
		entries := map[string]string{key: value}
		assert.Equal(t, want != neither, KeepMarker(&metav1.ObjectMeta{Annotations: entries}) == key, marker)
		assert.Equal(t, want == both, KeepMarker(&metav1.ObjectMeta{Labels: entries}) == key, marker)
	}
}

func TestEachReasonToKeepALeftover(t *testing.T) {
	set, err := Named("set", "home")
	require.NoError(t, err)
	member := func(id kinds.ID, change func(*metav1.ObjectMeta)) *Object {
		live := &metav1.ObjectMeta{
			Namespace:   id.Namespace,
			Name:        id.Name,
			UID:         types.UID(id.Name),
			Labels:      map[string]string{MemberLabel: set.ID},
			Annotations: map[string]string{MarkAnnotation: MarkOf(set.ID, id)},
		}
		change(live)
		return NewObject(id.Kind.WithVersion("v1"), "", live)
	}
	plain, asItIs := named(kinds.ConfigMap, "home", "a"), func(*metav1.ObjectMeta) {}
	for want, o := range map[string]*Object{
		"":                    member(plain, asItIs),
		"a copy of a member":  member(plain, func(m *metav1.ObjectMeta) { m.Name = "b" }),
		"nothing shows that":  member(plain, func(m *metav1.ObjectMeta) { m.Annotations = nil }),
		"marked to keep":      member(plain, func(m *metav1.ObjectMeta) { m.Annotations[KeepAnnotation] = "true" }),
		"no UID":              member(plain, func(m *metav1.ObjectMeta) { m.UID = "" }),
		"the parent of a set": member(plain, func(m *metav1.ObjectMeta) { m.Labels[IDLabel] = "other" }),
		"Kubernetes itself":   member(named(kinds.Namespace, "", "kube-system"), asItIs),
		"could not be listed": member(named(kinds.Namespace, "", "dark"), asItIs),
		"--prune-definitions": member(named(kinds.CRD, "", "things.example.com"), asItIs),
	} {
		unlisted := []Unlisted{{Kind: kinds.Secret, Namespaces: []string{"dark"}}}
		verdict := NewSweep(Survey{Set: set, Labelled: []*Object{o}, Unlisted: unlisted}).Judge(o)
		if want == "" {
			assert.Equal(t, Verdict{Fate: Delete}, verdict)
		} else {
			assert.Equal(t, Keep, verdict.Fate, want)
			assert.ErrorContains(t, verdict.Reason, want)
		}
	}
}

func TestOwnersThatOwnEachOtherEndTheWalk(t *testing.T) {
	owned := func(name string, owners ...types.UID) *Object {
		live := &metav1.ObjectMeta{Namespace: "home", Name: name, UID: types.UID(name)}
		for _, uid := range owners {
			live.OwnerReferences = append(live.OwnerReferences, metav1.OwnerReference{UID: uid})
		}
		return NewObject(ParentKind, "", live)
	}
	g, a, apart := NewGraph(), owned("a", "b"), owned("apart")
	g.Add(a)
	g.Add(apart)
	g.Add(owned("b", "a"))
	g.Protect(owned("kept", "b"), "is kept")
	assert.Empty(t, g.Unread([]*Object{a}))
	assert.ErrorContains(t, g.Endangered(a), "ConfigMap home/kept would go with it")
	assert.NoError(t, g.Endangered(apart))
}

func TestAClaimIsSearchedUntilAPruneAfterItHasExpired(t *testing.T) {
	set, err := Named("set", "home")
	require.NoError(t, err)
	start := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	var parent metav1.Object
	open := func(after time.Duration) *Ledger {
		l, err := Open(set, parent, nil, start.Add(after))
		require.NoError(t, err)
		return l
	}
	store := func(l *Ledger, w *Write) {
		require.NotNil(t, w)
		parent = w.Object
		if w.record.claim.until.IsZero() { // as the merge patch does
			delete(w.Object.Object["metadata"].(map[string]any)["annotations"].(map[string]any), ClaimAnnotation)
		}
		l.Stored(w, parent)
	}

	killed := open(0)
	store(killed, killed.Grow(ExtentOf(named(kinds.Secret, "away", "a")), start))
	assert.Equal(t, "2026-01-02T04:04:05Z;Secret;away,home", parent.GetAnnotations()[ClaimAnnotation],
		"a stored format")
	assert.Nil(t, killed.Claim(start.Add(time.Minute)))
	assert.NotNil(t, killed.Claim(start.Add(claimLife/2)), "a long run renews its claim")

	for _, step := range []struct {
		after      time.Duration
		isSearched bool
	}{{time.Minute, true}, {2 * claimLife, true}, {3 * claimLife, false}} {
		l := open(step.after)
		assert.Equal(t, step.isSearched, l.Searched().Kinds.Has("Secret") && l.Searched().Namespaces.Has("away"), step)
		store(l, l.Shrink(ExtentOf(), true))
	}
}
