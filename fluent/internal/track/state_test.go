package track

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
)

func TestNext(t *testing.T) {
	var (
		passes     = Check{Resource: discovery.Resource{Name: "things", Namespaced: true}}
		otherScope = Check{Resource: discovery.Resource{Name: "things"}}
		fails      = Check{Err: errors.New("the webhook is down")}
		failsInOne = Check{Resource: passes.Resource, Err: errors.New("forbidden in one namespace"), Partial: true}
		absent     = Check{Err: &meta.NoKindMatchError{}}
		serverAway = Check{Err: &discovery.UnavailableError{Err: errors.New("connection refused")}}
	)
	// A history has the check of each second in which there was one.
	type history map[int]Check
	for name, test := range map[string]struct {
		history       history
		usable        bool
		epoch         int
		err           error
		wantsNewCheck bool
	}{
		"a check that passes needs no other": {history{0: passes, 5: passes}, true, 1, nil, false},
		"one namespace is enough":            {history{0: failsInOne, 99: failsInOne}, true, 1, failsInOne.Err, true},
		"the other scope is a new epoch":     {history{0: passes, 1: otherScope}, true, 2, nil, false},

		"a failure at the start has no grace": {history{0: fails}, false, 0, fails.Err, true},
		"a failure within the grace period":   {history{0: passes, 1: fails, 30: fails}, true, 1, fails.Err, true},
		"a failure beyond the grace period":   {history{0: passes, 1: fails, 31: fails}, false, 2, fails.Err, true},
		"a check that passes restarts the grace period": {
			history{0: passes, 1: fails, 20: passes, 21: fails, 40: fails}, true, 1, fails.Err, true,
		},

		"an absent resource waits for discovery": {history{0: absent}, false, 0, absent.Err, false},
		"a short absence is not a removal":       {history{0: passes, 1: absent, 3: absent}, true, 1, absent.Err, true},
		"a long absence is a removal":            {history{0: passes, 1: absent, 4: absent}, false, 2, absent.Err, false},
		"a return is a new epoch":                {history{0: passes, 1: absent, 4: absent, 5: passes}, true, 3, nil, false},

		"a server that is away ends nothing": {
			history{0: passes, 1: serverAway, 999: serverAway}, true, 1, serverAway.Err, true,
		},
		"a server that is away keeps the last reason": {history{0: absent, 1: serverAway}, false, 0, absent.Err, true},
		"a server that was away restarts the grace period": {
			history{0: passes, 1: fails, 2: serverAway, 99: fails}, true, 1, fails.Err, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var state State
			var checkAfter time.Duration
			for second := range 1000 {
				if check, ok := test.history[second]; ok {
					state, checkAfter = Next(state, check, time.Unix(int64(second), 0), DefaultGrace)
				}
			}
			assert.Equal(t, test.usable, state.Usable)
			assert.Equal(t, test.epoch, state.Epoch)
			assert.Equal(t, test.err, state.Err)
			assert.Equal(t, test.wantsNewCheck, checkAfter > 0)
		})
	}
}

func TestTheGracePeriodEndsOnTimeAndPausesAreBounded(t *testing.T) {
	began := time.Unix(0, 0)
	state, checkAfter := Next(State{}, Check{}, began, DefaultGrace)
	now, fails := began, Check{Err: errors.New("the webhook is down")}
	for state.Usable {
		now = now.Add(checkAfter)
		state, checkAfter = Next(state, fails, now, DefaultGrace)
	}
	assert.Equal(t, DefaultGrace, now.Sub(began))
	assert.Equal(t, LongestPause, checkAfter)

	_, checkAfter = Next(state, Check{Err: &discovery.UnavailableError{Err: fails.Err}}, now, DefaultGrace)
	assert.Equal(t, LongestPauseWhileAway, checkAfter)
}
