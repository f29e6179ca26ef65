package apply_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
)

const kindsKey = "applyset.kubernetes.io/contains-group-kinds"

var parent = of("ConfigMap", "set")

func TestAMemberThatChangesAfterTheListIsJudgedAgain(t *testing.T) {
	old := of("Secret", "old")
	for name, tc := range map[string]struct {
		change func(m modelled)
		want   string
	}{
		"touched":  {func(m modelled) { m.patch(old, `{"data":{"a":"b"}}`) }, "pruned"},
		"deleted":  {func(m modelled) { m.delete(old) }, "pruned"},
		"marked":   {func(m modelled) { m.patch(old, `{"metadata":{"annotations":{"kubefluent/keep":"true"}}}`) }, "skipped: it is marked"},
		"adopted":  {func(m modelled) { m.apply(apply.Options{Set: "other", Adopt: true}, old) }, "skipped: another set"},
		"replaced": {func(m modelled) { m.delete(old); m.apply(apply.Options{}, old) }, "skipped: another object"},
		"touched, and then deleted": {func(m modelled) {
			m.patch(old, `{"data":{"a":"b"}}`)
			m.before(http.MethodGet, "/old", func() error { m.delete(old); return nil })
		}, "pruned"},
		"touched, and then unreadable": {func(m modelled) {
			m.patch(old, `{"data":{"a":"b"}}`)
			m.before(http.MethodGet, "/old", func() error { return status(http.StatusForbidden) })
		}, "failed: Forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			m.apply(pruning, old)
			m.before(http.MethodDelete, "/old", func() error { tc.change(m); return nil })
			result, _ := m.try(pruning)
			assert.Contains(t, result.Changes[0].String(), "old "+tc.want)
			assert.Equal(t, tc.want == "pruned", m.read(old) == nil)
		})
	}
}

func TestWhatCouldNotBePrunedKeepsItsNamespaceAndItsCRD(t *testing.T) {
	for method, suffix := range map[string]string{http.MethodDelete: "/things/thing", http.MethodGet: "/space/things"} {
		m := newModel(t)
		m.apply(
			pruningAll,
			of("Namespace", "space"),
			thingsCRD,
			of("Thing", "thing", "namespace: space"),
			of("Secret", "other"),
		)
		m.refuse(method, suffix, http.StatusForbidden)
		result, _ := m.try(pruningAll)
		assert.Subset(t, said(result), []string{"other pruned", "space skipped", "things.example.com skipped"}, method)
		assert.Contains(t, m.read(parent).GetAnnotations()[kindsKey], "Thing.example.com", method)

		m.Intercept = nil
		assert.ElementsMatch(
			t,
			[]string{"thing pruned", "space pruned", "things.example.com pruned"},
			said(m.apply(pruningAll)),
		)
	}
}

func TestARecordedKindThatIsNotServed(t *testing.T) {
	definition := strings.NewReplacer("example.com", "gone.io").Replace(thingsCRD)
	for name, tc := range map[string]struct {
		arrange func(m modelled)
		want    diag.Code
	}{
		"no CRD":              {func(modelled) {}, diag.KindGone},
		"no right to look":    {func(m modelled) { m.refuse(http.MethodGet, "definitions", http.StatusForbidden) }, diag.KindGone},
		"a CRD":               {func(m modelled) { m.apply(apply.Options{}, definition) }, diag.PruneHeldBack},
		"CRDs are not listed": {func(m modelled) { m.refuse(http.MethodGet, "definitions", http.StatusBadGateway) }, diag.PruneHeldBack},
	} {
		m := newModel(t)
		m.apply(pruning, of("Secret", "old"))
		m.patch(parent, fmt.Sprintf(`{"metadata":{"annotations":{%q:"Secret,Thing.gone.io"}}}`, kindsKey))
		tc.arrange(m)
		result := m.apply(pruning)
		assert.Equal(t, []string{"old pruned"}, said(result), name)
		assert.Len(t, result.Warnings.Only(tc.want), 1, name)
		assert.Equal(t, tc.want == diag.PruneHeldBack, m.read(parent).GetAnnotations()[kindsKey] != "", name)
	}
}

func TestAPruneThatWaitsRemembersWhatHasNotGone(t *testing.T) {
	m, held := newModel(t), of("Secret", "held", "finalizers: [example.com/hold]")
	m.apply(pruning, held)
	waiting := pruning
	waiting.Wait, waiting.WaitTimeout, waiting.Diff = true, 100*time.Millisecond, true
	for _, isFirst := range []bool{true, false} {
		result, err := m.try(waiting)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "*apply.WaitError", fmt.Sprintf("%T", err))
		assert.Contains(t, result.Changes[0].String(), "held pruned: not gone")
		assert.Equal(t, isFirst, result.Changes[0].Diff != "")
		assert.Equal(t, "Secret", m.read(parent).GetAnnotations()[kindsKey])
	}
	dry := waiting
	dry.DryRun = true
	assert.Equal(t, []string{"held pruned"}, said(m.apply(dry)))

	waiting.WaitTimeout = time.Minute
	waiting.OnWait = func(pending []apply.Change) {
		if len(pending) > 0 {
			m.patch(held, `{"metadata":{"finalizers":null}}`)
		}
	}
	assert.Equal(t, []string{"held pruned"}, said(m.apply(waiting)))
	assert.Empty(t, m.read(parent).GetAnnotations()[kindsKey])
}

func TestAPruneThatDoesNotWaitPassesOverWhatIsGoing(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, of("Secret", "held", "finalizers: [example.com/hold]"))
	m.delete(of("Secret", "held"))
	assert.Empty(t, m.apply(pruning).Changes)
}

func TestAKindWhoseSchemaCannotBeAskedForIsNotReady(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, of("Secret", "old"))
	m.refuse(http.MethodGet, "/things.example.com", http.StatusBadGateway)
	waiting := pruning
	waiting.Wait, waiting.WaitTimeout = true, 100*time.Millisecond
	_, err := m.try(waiting, thing)
	require.ErrorContains(t, err, "its schema could not be read")
	assert.NotNil(t, m.read(of("Secret", "old")))

	waiting.WaitTimeout, waiting.OnWait = time.Minute, func([]apply.Change) { m.Intercept = nil }
	assert.Contains(t, said(m.apply(waiting, thing)), "old pruned", "the failure is not remembered")
}
