// Package track follows whether one API is usable, and decides when what depends on it must stop.
//
// A single check proves little. Replicas of a server disagree for some seconds
// after a CRD changes, backends restart, and the server itself may be away.
// [Next] holds those rules as a pure function, and a [Tracker] feeds it with checks.
package track

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/discovery"
)

const (
	// DefaultGrace is how long an API may fail before what depends on it stops.
	DefaultGrace = 30 * time.Second
	// absentFor is how long a resource must stay absent to count as removed.
	absentFor = 3 * time.Second

	// FirstPause is the pause after a first failure. Each later pause is twice as long.
	FirstPause = 250 * time.Millisecond
	// LongestPause lets what was waiting run within half a minute of a repair.
	LongestPause = 12 * time.Second
	// LongestPauseWhileAway notices the return of the API server within ten seconds.
	LongestPauseWhileAway = 4 * time.Second
)

// Backoff returns pauses that double up to a limit. They have no jitter, so that pure functions can use them.
func Backoff(longest time.Duration) wait.Backoff {
	return wait.Backoff{Duration: FirstPause, Factor: 2, Cap: longest, Steps: math.MaxInt}
}

// Jitter makes a pause up to a fifth longer, so that replicas do not ask at the same moment.
func Jitter(pause time.Duration) time.Duration {
	return wait.Jitter(pause, 0.2)
}

// Check is what the server said about a resource, at one moment.
type Check struct {
	Resource discovery.Resource
	Err      error
	// Partial means that Err concerns only some namespaces, and that the resource works in another.
	Partial bool
}

// State is what the checks so far show. Before the first check, the resource is not usable and there is no error.
type State struct {
	Usable bool
	// Epoch grows each time that the resource becomes usable, stops being so, or is replaced by another.
	Epoch int
	// Resource is the one that was last usable.
	Resource discovery.Resource
	// Err is why the resource is not usable. While it is usable, Err is a failure that may still pass.
	Err error

	failingSince, absentSince time.Time
	pauses                    wait.Backoff
}

// Checked reports whether there has been a check.
func (s State) Checked() bool {
	return s.Usable || s.Err != nil
}

// Next returns the state after a check, and the time until the next check.
// That time is zero if no check is needed until something changes.
//
//	The check                         A resource that is usable            One that is not
//	passes, in any namespace          stays usable                         becomes usable
//	says that it is absent            stays usable for absentFor           waits for discovery to change
//	cannot reach the API server       stays usable                         keeps its last reason
//	fails in another way              stays usable for the grace period    is checked again
func Next(s State, check Check, now time.Time, grace time.Duration) (_ State, checkAfter time.Duration) {
	if check.Err == nil || s.pauses.Duration == 0 {
		s.pauses = Backoff(LongestPause)
	}
	switch {
	case check.Err == nil:
		return s.passed(check), 0
	case check.Partial:
		s = s.passed(check)
		checkAfter = s.pauses.Step()
	case IsServerAway(check.Err):
		if s.Usable || s.Err == nil {
			s.Err = check.Err
		}
		s.failingSince, s.absentSince = time.Time{}, time.Time{}
		checkAfter = min(s.pauses.Step(), LongestPauseWhileAway)
	case meta.IsNoMatchError(check.Err):
		s = s.failed(check.Err, now, grace)
		if s.pauses = Backoff(LongestPause); s.Usable {
			checkAfter = absentFor / 3
		}
	default:
		s = s.failed(check.Err, now, grace)
		if checkAfter = s.pauses.Step(); s.Usable {
			checkAfter = min(checkAfter, grace-now.Sub(s.failingSince))
		}
	}
	return s, checkAfter
}

func (s State) passed(check Check) State {
	isSame := check.Resource.String() == s.Resource.String() && check.Resource.Namespaced == s.Resource.Namespaced
	if !s.Usable || !isSame {
		s.Epoch++
	}
	s.Usable, s.Resource, s.Err = true, check.Resource, check.Err
	s.failingSince, s.absentSince = time.Time{}, time.Time{}
	return s
}

func (s State) failed(err error, now time.Time, grace time.Duration) State {
	s.Err = err
	if s.failingSince.IsZero() {
		s.failingSince = now
	}
	if !meta.IsNoMatchError(err) {
		s.absentSince = time.Time{}
	} else if s.absentSince.IsZero() {
		s.absentSince = now
	}
	isRemoved := !s.absentSince.IsZero() && now.Sub(s.absentSince) >= absentFor
	if s.Usable && (isRemoved || now.Sub(s.failingSince) >= grace) {
		s.Usable = false
		s.Epoch++
	}
	return s
}
