package apply_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
)

// TestACrashAfterALostRaceLosesNoMember lets a whole rival prune happen before each request of a run, and kills the run before each later one.
func TestACrashAfterALostRaceLosesNoMember(t *testing.T) {
	const requests = 12
	serial, fresh, created := pruning, of("ServiceAccount", "fresh"), 0
	serial.Parallelism = 1
	for raceAt := range requests {
		for killAt := raceAt + 1; killAt <= requests; killAt++ {
			m := newModel(t)
			m.apply(pruning, of("Secret", "old"))
			ctx, kill := context.WithCancel(t.Context())
			sent := 0
			m.Intercept = func(*http.Request) error {
				switch own := m.Intercept; sent {
				case raceAt:
					m.Intercept = nil
					m.apply(pruning)
					m.Intercept = own
				case killAt:
					kill()
					return status(http.StatusBadGateway)
				}
				sent++
				return nil
			}
			_, _ = apply.Apply(ctx, m.client, documents(fresh), serial)
			kill()
			m.Intercept = nil
			if m.read(fresh) != nil {
				created++
			}
			m.apply(pruning)
			assert.Nil(t, m.read(fresh), "a race at request %d, killed at %d", raceAt, killAt)
		}
	}
	assert.Greater(t, created, requests)
}

func TestAWriteThatArrivesAfterItsRunHasFailedIsNotLost(t *testing.T) {
	m, late := newModel(t), of("ServiceAccount", "late")
	m.apply(pruning, late)
	member := m.read(late)
	member.SetUID("")
	member.SetResourceVersion("")
	m.apply(pruning)

	m.refuse(http.MethodPatch, "/late", http.StatusBadGateway)
	_, err := m.try(pruning, late)
	require.Error(t, err)
	assert.Empty(t, m.apply(pruning).Changes)
	accounts, _ := m.in(late)
	_, err = accounts.Create(t.Context(), member)
	require.NoError(t, err)
	assert.Equal(t, []string{"late pruned"}, said(m.apply(pruning)))
}

func TestOfTwoSetsThatCreateOneObjectOneFails(t *testing.T) {
	m, shared := newModel(t), of("Secret", "shared")
	m.before(http.MethodPatch, "/shared", func() error { m.apply(apply.Options{Set: "other"}, shared); return nil })
	_, err := m.try(pruning, shared)
	require.ErrorContains(t, err, "belongs to another set")
}

func TestAMemberThatIsDeletedAfterItsReadIsCreatedUnderAClaim(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, of("Secret", "a"))
	m.before(http.MethodPatch, "/a", func() error { m.apply(pruning); return nil })
	_, err := m.try(pruning, of("Secret", "a", ", data: {a: b}"))
	require.ErrorContains(t, err, "changed by another run")
	assert.Nil(t, m.read(of("Secret", "a")), "the parent does not record its kind any more")
}

func TestTheParentsNamespaceIsCreatedAsItsManifestSays(t *testing.T) {
	home := of("Namespace", "home", "labels: {tier: gold}", `annotations: {kubefluent/create-only: "true"}`)
	for _, isInterrupted := range []bool{false, true} {
		m, options := newModel(t), apply.Options{Set: "set", Namespace: "home"}
		if isInterrupted {
			m.before(http.MethodPost, "/configmaps", func() error { return status(http.StatusBadGateway) })
			_, err := m.try(options, home)
			require.Error(t, err)
			assert.Equal(t, map[string]string{"tier": "gold"}, m.read(home).GetLabels(),
				"it is no member before there is a parent")
		}
		result := m.apply(options, home)
		assert.Equal(t, isInterrupted, result.Changes[0].Action != apply.Created)
		assert.Equal(t, "gold", m.read(home).GetLabels()["tier"])
		assert.Contains(t, m.read(home).GetLabels(), "applyset.kubernetes.io/part-of")
	}
}

func TestTheParentFollowsANewOwner(t *testing.T) {
	m, first, second := newModel(t), of("Thing", "first"), of("Thing", "second")
	m.apply(apply.Options{}, first, second)
	m.apply(apply.Options{Set: "set", Owner: m.referenceTo(first)}, claim)
	options := apply.Options{Set: "set", Owner: m.referenceTo(second)}
	_, err := m.try(options, claim)
	require.ErrorContains(t, err, "belongs to Thing first")

	options.Adopt = true
	m.apply(options, claim)
	m.delete(first)
	options.Adopt = false
	assert.Equal(t, []string{"data unchanged"}, said(m.apply(options, claim)))
	assert.Equal(t, options.Owner.UID, m.read(parent).GetOwnerReferences()[0].UID)
}

func TestAParentIsNeverAnObjectOfTheInput(t *testing.T) {
	m := newModel(t)
	_, err := m.try(pruning, claim, parent)
	require.ErrorContains(t, err, "shop.yaml:3, would be the set's own parent")
	assert.Nil(t, m.read(claim), "nothing is written")
	assert.Nil(t, m.read(parent))

	m.apply(pruning, claim)
	for _, options := range []apply.Options{{Set: "renamed", Adopt: true, Force: true}, {}} {
		_, err = m.try(options, of("ConfigMap", "set", ", data: {a: b}"))
		require.ErrorContains(t, err, "it is the parent of a set")
	}
}

func TestASetThatDoesNotExistIsNotCreatedForNothing(t *testing.T) {
	m := newModel(t)
	assert.Len(t, m.apply(pruning).Warnings.Only(diag.SetMissing), 1)
	assert.Nil(t, m.read(parent))
}
