package apply_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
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

const kindsKey = "applyset.kubernetes.io/contains-group-kinds"

var parent = of("ConfigMap", "set")

func TestAPruneThatCannotBeMeantDeletesNothing(t *testing.T) {
	const tooling = `{"metadata":{"annotations":{"applyset.kubernetes.io/tooling":%q}}}`
	for want, tc := range map[string]struct {
		options apply.Options
		// patch changes the parent.
		patch string
	}{
		"needs the name of a set": {apply.Options{Prune: true, AllowEmpty: true}, "{}"},
		"holds no objects":        {apply.Options{Set: "set", Prune: true}, "{}"},
		"cannot name a set":       {apply.Options{Set: "Set", Prune: true, AllowEmpty: true}, "{}"},
		"upgrade kubefluent":      {pruning, fmt.Sprintf(tooling, "kubefluent/v2")},
		"prune it with that tool": {pruning, fmt.Sprintf(tooling, "kubectl/v1.34")},
		"copied from another set": {pruning, `{"metadata":{"labels":{"applyset.kubernetes.io/id":"other"}}}`},
		"has lost its annotation": {pruning, fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, kindsKey)},
	} {
		m := newModel(t)
		m.apply(pruning, claim)
		m.patch(parent, tc.patch)
		_, err := m.try(tc.options)
		require.ErrorContains(t, err, want)
		assert.NotNil(t, m.read(claim), want)
	}
}

func TestACreateOnlyMemberGetsAMarkerToKeepLater(t *testing.T) {
	const createOnly = `kubefluent/create-only: "true"`
	for _, marked := range []string{
		of("Secret", "a", "annotations: {"+createOnly+`, kubefluent/keep: "true"}`),
		of("Secret", "a", "annotations: {"+createOnly+"}", "labels: {kustomize.toolkit.fluxcd.io/prune: disabled}"),
	} {
		m := newModel(t)
		m.apply(pruning, of("Secret", "a", "annotations: {"+createOnly+"}"))
		m.apply(pruning, marked)
		assert.Equal(t, []string{"a skipped"}, said(m.apply(pruning)), marked)
	}
}

func TestAnApplyWithNoSetLeavesAMemberInItsSet(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, of("Secret", "a"))
	m.apply(apply.Options{}, of("Secret", "a", ", data: {a: b}"))
	assert.Equal(t, []string{"a pruned"}, said(m.apply(pruning)))
}

func TestAKindIsPrunedThroughTheGroupThatItHasMovedTo(t *testing.T) {
	m := newModel(t)
	m.apply(pruning, database)
	m.patch(parent, fmt.Sprintf(`{"metadata":{"annotations":{%q:"StatefulSet.extensions"}}}`, kindsKey))
	assert.Equal(t, []string{"db pruned"}, said(m.apply(pruning)))
}

// outage fails the requests whose paths start with a prefix, those for discovery too.
type outage struct {
	*model.Cluster
	prefix string
	code   int
}

func (o *outage) RoundTrip(r *http.Request) (*http.Response, error) {
	if o.prefix == "" || !strings.HasPrefix(r.URL.Path, o.prefix) {
		return o.Cluster.RoundTrip(r)
	}
	return &http.Response{StatusCode: o.code, Body: http.NoBody, Request: r}, nil
}

func TestAKindWhoseAPIFailsIsHeldBack(t *testing.T) {
	for _, code := range []int{http.StatusNotFound, http.StatusBadGateway} {
		m := newModel(t)
		config, api := m.Config(), &outage{Cluster: m.Cluster, code: code}
		config.Transport = api
		var err error
		m.client, err = fluent.New(t.Context(), config, discovery.OnDemand())
		require.NoError(t, err)
		m.apply(apply.Options{}, thingsCRD)
		m.apply(pruning, thing, of("Secret", "old"))

		api.prefix = "/apis/example.com"
		result := m.apply(pruning)
		assert.Equal(t, []string{"old pruned"}, said(result), code)
		assert.Len(t, result.Warnings.Only(diag.PruneHeldBack), 1, code)
		_ = m.client.Refresh(t.Context()) // the catalog now knows of the failure
		assert.Len(t, m.apply(pruning).Warnings.Only(diag.PruneHeldBack), 1, code)
		assert.Equal(t, "Thing.example.com", m.read(parent).GetAnnotations()[kindsKey], code)
	}
}

func TestARefusedDeletionAndAnUnfinishedOneAreBothReported(t *testing.T) {
	m, waiting := newModel(t), pruning
	going := of("PersistentVolumeClaim", "going", "finalizers: [kubernetes.io/pvc-protection]")
	m.apply(pruning, finalizedThing, going)
	m.delete(going)
	m.refuse(http.MethodDelete, "/thing", http.StatusForbidden)
	waiting.Wait, waiting.WaitTimeout = true, 100*time.Millisecond
	_, err := m.try(waiting)
	require.ErrorAs(t, err, new(*apply.FailedError))
	require.ErrorAs(t, err, new(*apply.WaitError))
	assert.Equal(t, "PersistentVolumeClaim,Thing.example.com", m.read(parent).GetAnnotations()[kindsKey])
}

func TestAnObjectThatHasFailedEndsTheWaitAndPrunesNothing(t *testing.T) {
	m, waiting := newModel(t), pruning
	m.apply(pruning, thing, of("Secret", "old"))
	m.patch(thing, `{"status":{"conditions":[{"type":"Stalled","status":"True"}]}}`)
	waiting.Wait = true
	_, err := m.try(waiting, thing)
	require.ErrorContains(t, err, "will not become ready")
	assert.NotNil(t, m.read(of("Secret", "old")))
}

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
		assert.ElementsMatch(t, []string{"thing pruned", "space pruned", "things.example.com pruned"},
			said(m.apply(pruningAll)))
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

	var isRepaired atomic.Bool
	refuse := m.Intercept
	m.Intercept = func(r *http.Request) error {
		if isRepaired.Load() {
			return nil
		}
		return refuse(r)
	}
	waiting.WaitTimeout, waiting.OnWait = time.Minute, func([]apply.Change) { isRepaired.Store(true) }
	assert.Contains(t, said(m.apply(waiting, thing)), "old pruned", "the failure is not remembered")
}
