package apply_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
)

var (
	claim    = of("PersistentVolumeClaim", "data")
	database = of("StatefulSet", "db")
	thing    = of("Thing", "thing")
)

func TestNoPruneTakesAlongWhatMustStay(t *testing.T) {
	markedClaim := of("PersistentVolumeClaim", "data", keep)
	role, space := of("ClusterRole", "role"), of("Namespace", "space")
	inSpace := of("ConfigMap", "inside", "namespace: space")
	for name, tc := range map[string]struct {
		// The target leaves the input, and the victim would go with it. The strangers are in no set.
		target, victim   string
		input, strangers []string
		// chain is a row of objects, of which each is owned by the next.
		chain []string
	}{
		"its owner":             {target: database, victim: claim, input: []string{claim}, chain: []string{claim, database}},
		"its owner's owner":     {target: thing, victim: claim, input: []string{claim}, strangers: []string{database}, chain: []string{claim, database, thing}},
		"its owner's CRD":       {target: thingsCRD, victim: claim, input: []string{claim}, strangers: []string{thing}, chain: []string{claim, thing}},
		"its namespace's owner": {target: role, victim: inSpace, input: []string{inSpace}, strangers: []string{space}, chain: []string{space, role}},
		"the parent's owner":    {target: thing, victim: of("ConfigMap", "set"), chain: []string{of("ConfigMap", "set"), thing}},
		"a marked claim that a StatefulSet has made": {
			target: database, victim: markedClaim, strangers: []string{markedClaim}, chain: []string{markedClaim, database},
		},
		"a marked claim below any other kind": {
			target: role, victim: markedClaim, strangers: []string{markedClaim, database}, chain: []string{markedClaim, database, role},
		},
		"its Service": {target: of("Service", "web"), victim: of("Endpoints", "web"), input: []string{of("Endpoints", "web")}},
		"its ServiceAccount": {
			target: of("ServiceAccount", "robot"),
			victim: of("Secret", "token"),
			input:  []string{of("Secret", "token", "annotations: {kubernetes.io/service-account.name: robot}")},
		},
		"its claim": {
			target: claim,
			victim: of("PersistentVolume", "disk"),
			input: []string{
				of("PersistentVolume", "disk", ", spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: default, name: data}}"),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			m.apply(apply.Options{AllowEmpty: true}, tc.strangers...)
			m.apply(pruningAll, append(slices.Clone(tc.input), tc.target, of("Secret", "bystander"))...)
			for i := 1; i < len(tc.chain); i++ {
				m.own(tc.chain[i-1], tc.chain[i])
			}
			result := m.apply(pruningAll, tc.input...)
			assert.NotNil(t, m.read(tc.target))
			assert.Contains(t, said(result), "bystander pruned")
			require.Len(t, result.Warnings, 1)
			assert.Equal(t, diag.PruneProtected, result.Warnings[0].Code)
			assert.Contains(t, result.Warnings[0].Message, m.read(tc.victim).GetName()+" would go with it")
		})
	}
}

func TestAMarkedClaimIsFoundWithoutTheRightToListAllNamespaces(t *testing.T) {
	m, markedClaim := newModel(t), of("PersistentVolumeClaim", "data", keep)
	m.apply(apply.Options{}, markedClaim)
	m.apply(pruningAll, thingsCRD, database)
	m.own(markedClaim, database)
	m.refuse(http.MethodGet, "/v1/persistentvolumeclaims", http.StatusForbidden)
	assert.Contains(t, said(m.apply(pruningAll)), "db skipped")
}

func TestAKindThatSeldomOwnsClaimsNeedsNoRightToListThem(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, recreating("Secret", "old"), of("Secret", "b"))
	m.refuse(http.MethodGet, "/persistentvolumeclaims", http.StatusForbidden)
	result := m.apply(pruning, recreating("Secret", "new"))
	assert.Equal(t, []string{"a recreated", "b pruned"}, said(result))
	assert.Empty(t, result.Warnings)
}

func TestARetainedVolumeKeepsNoClaim(t *testing.T) {
	m := newModel(t)
	volume := of(
		"PersistentVolume",
		"disk",
		", spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: default, name: data}}",
	)
	m.apply(pruning, volume, claim)
	assert.Equal(t, []string{"disk unchanged", "data pruned"}, said(m.apply(pruning, volume)))
}

func TestOfTwoOwnersOneMayGo(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, claim, of("Secret", "a"), of("Secret", "b"))
	m.own(claim, of("Secret", "a"), of("Secret", "b"))
	assert.Equal(t, []string{"data unchanged", "a pruned", "b skipped"}, said(m.apply(pruning, claim)))
}

func TestTwoRunsDoNotEachDeleteOneOfTwoOwners(t *testing.T) {
	m, a, b := newModel(t), of("Secret", "a"), of("Secret", "b")
	m.apply(pruning, claim, a, b)
	m.own(claim, a, b)
	m.before(http.MethodDelete, "/a", func() error {
		assert.Contains(t, said(m.apply(pruning, claim, a)), "b skipped")
		return nil
	})
	m.apply(pruning, claim, b)
	assert.NotNil(t, m.read(claim))
}

func TestAnOwnerThatCannotBeRead(t *testing.T) {
	for _, tc := range []struct {
		path string
		code int32
		want string
		warn diag.Code
	}{
		{"/statefulsets/db", http.StatusForbidden, "thing pruned", diag.OwnersUnchecked},
		{"/statefulsets/db", http.StatusInternalServerError, "thing skipped", diag.PruneProtected},
		{"/persistentvolumeclaims", http.StatusForbidden, "thing pruned", diag.OwnersUnchecked},
		{"/persistentvolumeclaims", http.StatusInternalServerError, "thing skipped", diag.PruneProtected},
	} {
		m, settings := newModel(t), of("ConfigMap", "settings")
		m.apply(apply.Options{}, database)
		m.apply(pruning, settings, thing)
		m.own(settings, database)
		m.refuse(http.MethodGet, tc.path, tc.code)
		result := m.apply(pruning, settings)
		assert.Equal(t, []string{"settings unchanged", tc.want}, said(result), tc)
		assert.Len(t, result.Warnings.Only(tc.warn), 1, tc)
	}
}

func recreating(kind, version string) string {
	return of(kind, "a", `annotations: {kubefluent/recreate: "true"}`, ", type: "+version)
}

func TestNoRecreateTakesAlongWhatMustStay(t *testing.T) {
	settings, between := of("ConfigMap", "settings"), of("ServiceAccount", "between")
	for name, tc := range map[string]struct {
		options apply.Options
		kind    string
		victim  string
		// isApplied is set if the victim is in the first input, and stays if it is in the second too.
		isApplied, stays bool
		want             string
	}{
		"in the input":            {pruning, "Secret", settings, true, true, "settings would go with it, and is still in the input"},
		"in the input, in no set": {apply.Options{}, "Secret", database, true, true, "db would go with it, and is still in the input"},
		"marked":                  {pruning, "Secret", of("ConfigMap", "settings", keep), true, false, "is marked to keep"},
		"a member":                {apply.Options{Set: "set"}, "Secret", settings, true, false, "is a member of the set"},
		"a marked claim":          {apply.Options{}, "Secret", of("PersistentVolumeClaim", "data", keep), false, false, "is marked to keep"},
		"any claim":               {apply.Options{}, "Thing", claim, false, false, "data would go with it, and holds data"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			first, second := []string{recreating(tc.kind, "old")}, []string{recreating(tc.kind, "new")}
			m.apply(apply.Options{}, between)
			if tc.isApplied {
				first = append(first, tc.victim)
			} else {
				m.apply(apply.Options{}, tc.victim)
			}
			if tc.stays {
				second = append(second, tc.victim)
			}
			m.apply(tc.options, first...)
			m.own(between, first[0])
			m.own(tc.victim, between)
			_, err := m.try(tc.options, second...)
			require.ErrorContains(t, err, tc.want)
			assert.NotNil(t, m.read(tc.victim))
		})
	}
}

func TestOnlyAnEphemeralClaimMayGoWithARecreatedObject(t *testing.T) {
	m, old, pod := newModel(t), recreating("Secret", "old"), of("ServiceAccount", "stands-in-for-a-pod")
	m.apply(apply.Options{}, old, pod, claim)
	m.own(claim, old)
	_, err := m.try(apply.Options{}, recreating("Secret", "new"))
	require.ErrorContains(t, err, "data would go with it, and holds data")

	m.own(pod, old)
	m.own(claim, pod)
	assert.Equal(t, []string{"a recreated"}, said(m.apply(apply.Options{}, recreating("Secret", "new"))))
}

func TestARecreateNeedsToKnowTheClaims(t *testing.T) {
	for _, path := range []string{"/persistentvolumeclaims", "/statefulsets/db"} {
		m := newModel(t)
		m.apply(apply.Options{}, recreating("Thing", "old"), claim, database)
		m.own(claim, database)
		m.refuse(http.MethodGet, path, http.StatusForbidden)
		_, err := m.try(apply.Options{}, recreating("Thing", "new"))
		assert.Regexp(t, "not recreated, because .* could not be (listed|read)", err)
	}
}

func TestARecreateGoesOnWithoutTheRightToListTheSet(t *testing.T) {
	m, options := newModel(t), apply.Options{Set: "set"}
	m.apply(options, recreating("Secret", "old"))
	m.refuse(http.MethodGet, "/secrets", http.StatusForbidden)
	result := m.apply(options, recreating("Secret", "new"))
	assert.Equal(t, []string{"a recreated"}, said(result))
	assert.Len(t, result.Warnings.Only(diag.OwnersUnchecked), 1)
}
