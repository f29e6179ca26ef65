package lifecycle

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
)

var (
	newIngress = Kind{Version: "v1", Kind: "Ingress"}
	oldIngress = Kind{Version: "v1beta1", Kind: "Ingress"}
	route      = Kind{Version: "v1", Kind: "Route"}

	errDown = errors.New("the API is down")

	usable  = KindFacts{Usable: true, Epoch: 1}
	inGrace = KindFacts{Usable: true, Epoch: 1, Err: errDown}
	failing = KindFacts{Epoch: 2, Err: errDown}
	absent  = KindFacts{Epoch: 2, Err: &meta.NoKindMatchError{}}
)

func newController() State {
	return New([][]Kind{{newIngress}, {oldIngress}})
}

func TestWhichVersionStarts(t *testing.T) {
	const none = -1
	for name, test := range map[string]struct {
		first, second KindFacts
		version       int
	}{
		"the first that is usable":                     {usable, usable, 0},
		"the second if the first is not installed":     {absent, usable, 1},
		"none if the first fails, because it may mend": {failing, usable, none},
		"none before the first is checked":             {KindFacts{}, usable, none},
		"none if none is installed":                    {absent, absent, none},
	} {
		t.Run(name, func(t *testing.T) {
			kinds := map[Kind]KindFacts{newIngress: test.first, oldIngress: test.second}
			state, actions := Next(newController(), Facts{Kinds: kinds})
			if test.version == none {
				assert.Equal(t, Actions{Release: true}, actions)
				assert.Equal(t, test.first.Err, state.Status.Err)
			} else {
				assert.Equal(t, Actions{Start: true, Version: test.version}, actions)
			}
		})
	}
}

// running returns a controller whose run watches the old Ingress, and the facts that it has run with for a minute.
func running(t *testing.T) (State, Facts) {
	t.Helper()
	facts := Facts{
		Now:     time.Unix(0, 0),
		Elected: true,
		Kinds:   map[Kind]KindFacts{newIngress: absent, oldIngress: usable, route: absent},
	}
	state, actions := Next(newController(), facts)
	require.True(t, actions.Start)
	facts.Now = facts.Now.Add(time.Minute)
	facts.Run = RunFacts{
		IsSetUp: true, NeedsLeader: true, Watched: map[Kind]int{oldIngress: 1}, Asked: map[Kind]Answer{},
	}
	return state, facts
}

func TestWhatARunGoesOnThrough(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Facts)
		phase  Phase
	}{
		"no change":                         {func(*Facts) {}, Running},
		"a failure within the grace period": {func(f *Facts) { f.Kinds[oldIngress] = inGrace }, Degraded},
		"another replica leads":             {func(f *Facts) { f.Elected = false }, Standby},
		"a kind that it did not ask about":  {func(f *Facts) { f.Kinds[route] = usable }, Running},
	} {
		t.Run(name, func(t *testing.T) {
			state, facts := running(t)
			test.change(&facts)
			state, actions := Next(state, facts)
			assert.Equal(t, Actions{Release: true}, actions)
			assert.Equal(t, test.phase, state.Status.Phase)
		})
	}
}

func TestWhatStopsARun(t *testing.T) {
	for name, test := range map[string]struct {
		change      func(*Facts)
		startsAgain bool
	}{
		"its kind fails":             {func(f *Facts) { f.Kinds[oldIngress] = failing }, false},
		"its kind is removed":        {func(f *Facts) { f.Kinds[oldIngress] = absent }, false},
		"its kind went and returned": {func(f *Facts) { f.Kinds[oldIngress] = KindFacts{Usable: true, Epoch: 3} }, true},
		"a better version is served": {func(f *Facts) { f.Kinds[newIngress] = usable }, true},
		"an answer has changed":      {func(f *Facts) { f.Run.Asked[route], f.Kinds[route] = NotInstalled, usable }, true},
	} {
		t.Run(name, func(t *testing.T) {
			state, facts := running(t)
			test.change(&facts)
			state, actions := Next(state, facts)
			require.Error(t, actions.Stop)

			state, actions = Next(state, facts)
			assert.Zero(t, actions, "no second run starts before the first has ended")

			facts.Run.Ended = true
			_, actions = Next(state, facts)
			assert.Equal(t, test.startsAgain, actions.Start)
		})
	}
}

func TestARunThatEndsByItselfIsTriedAgainAfterAPause(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Facts)
		status Status
	}{
		"it has failed": {func(f *Facts) { f.Run.Err = errDown }, Status{Failed, []Kind{oldIngress}, errDown}},
		"it watches an absent kind that it did not name": {
			func(f *Facts) { f.Run.Watched[route] = absent.Epoch }, Status{Waiting, []Kind{oldIngress}, absent.Err},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state, facts := running(t)
			facts.Run.Ended = true
			test.change(&facts)
			state, actions := Next(state, facts)
			assert.Equal(t, test.status, state.Status)
			require.False(t, actions.Start)
			require.Greater(t, actions.WakeAt, facts.Now)

			facts.Now = actions.WakeAt
			_, actions = Next(state, facts)
			assert.True(t, actions.Start)
		})
	}
}
