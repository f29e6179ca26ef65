// Package lifecycle decides when an optional controller runs. It is one pure function, [Next].
//
// A run is one call of the controller's set-up function, and all that this call starts.
//
//	The state  The facts                                        What follows
//	no run     the kinds of the chosen version are usable       a run starts
//	a run      another version is chosen                        the run stops
//	a run      a kind that it watches is lost or replaced       the run stops
//	a run      a kind that it asked about has a new answer      the run stops
//	a run      it has ended for a kind that it did not name     it waits for that kind, and tries again now and then
//	a run      it has ended for another reason                  it tries again after a pause
//
// Next looks at the facts as they are now, and not at events. So a wake-up can be late or repeated, and none is lost.
package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

const (
	// settleTime is how long a run takes to open its watches, or to fail on one.
	settleTime = 3 * time.Second
	// longestBlockedPause is the longest time between tries of a run that watches a kind that is not usable.
	// Only a try shows whether the set-up function still wants that kind.
	longestBlockedPause = 5 * time.Minute
)

// Kind names a kind of objects.
type Kind = schema.GroupVersionKind

// KindFacts is what is known about a kind. Before its first check, it is not usable and has no error.
type KindFacts struct {
	Usable bool
	// Epoch changes when the informers of the kind are no longer good.
	Epoch int
	// Err is why the kind is not usable. While it is usable, Err is a failure that may still pass.
	Err error
}

// Answer is the part of [KindFacts] that a set-up function can branch on.
type Answer int

// The answers.
const (
	Usable Answer = iota
	NotInstalled
	Failing
)

// Answer returns what a set-up function is told about the kind.
func (k KindFacts) Answer() Answer {
	switch {
	case k.Usable:
		return Usable
	case meta.IsNoMatchError(k.Err):
		return NotInstalled
	}
	return Failing
}

// RunFacts is what the current run has done, or else the last one.
type RunFacts struct {
	// IsSetUp means that the set-up function has returned without an error.
	IsSetUp     bool
	NeedsLeader bool
	// Ended means that all of the run has stopped, and Err says why.
	Ended bool
	Err   error
	// Watched has the epoch of each kind that the run needs.
	Watched map[Kind]int
	// Asked has the first answer about each kind that the run has asked about.
	Asked map[Kind]Answer
}

// Facts is all that a decision depends on.
type Facts struct {
	Now     time.Time
	Elected bool
	// Kinds has those of every version, and those of Run.
	Kinds map[Kind]KindFacts
	Run   RunFacts
}

// Phase is what a controller is doing.
type Phase string

// The phases. Package optional documents them as its states.
const (
	Waiting  Phase = "waiting"
	Standby  Phase = "standby"
	Running  Phase = "running"
	Degraded Phase = "degraded"
	Failed   Phase = "failed"
)

// Status is what to report about a controller.
type Status struct {
	Phase Phase
	// Kinds are those of the chosen version. There are none if no version is served.
	Kinds []Kind
	Err   error
}

// State is the state of one controller.
type State struct {
	Status Status

	versions [][]Kind
	// version is that of the current run, or else of the last one.
	version           int
	running, stopping bool
	startedAt         time.Time

	// A run that has ended by itself leaves either a failure, or a kind that blocks it.
	failure   error
	blockedBy Kind
	retryAt   time.Time
	pauses    wait.Backoff
}

// New returns the state of a controller that has not run. Each version is the list of kinds that it needs.
func New(versions [][]Kind) State {
	return State{Status: Status{Phase: Waiting}, versions: versions, pauses: track.Backoff(longestBlockedPause)}
}

// Actions is what the driver must do.
type Actions struct {
	// Start asks for a new run of Version.
	Start   bool
	Version int
	// Stop asks to end the run, for this reason.
	Stop error
	// Release lets go of the informers of earlier runs. Until then a new run can take them over.
	Release bool
	// WakeAt is when to call Next again although no fact has changed, or zero.
	WakeAt time.Time
}

// Next returns the new state, and what to do.
func Next(s State, facts Facts) (State, Actions) {
	if s.running && facts.Run.Ended {
		s = s.afterRun(facts)
	}
	if s.running {
		return s.supervise(facts)
	}
	return s.startWhenReady(facts)
}

// choose returns the first version of which every kind is installed, or -1. An outage never changes the choice.
func (s State) choose(facts Facts) int {
	isAbsent := func(kind Kind) bool { return facts.Kinds[kind].Answer() == NotInstalled }
	return slices.IndexFunc(s.versions, func(kinds []Kind) bool { return !slices.ContainsFunc(kinds, isAbsent) })
}

func (s State) startWhenReady(facts Facts) (State, Actions) {
	version := s.choose(facts)
	kinds := s.versions[max(version, 0)]
	unusable := facts.unusable(kinds)
	if len(unusable) > 0 || version != s.version {
		s = s.withoutSetback()
	}
	switch {
	case version < 0:
		isInstalled := func(kind Kind) bool { return facts.Kinds[kind].Answer() != NotInstalled }
		s.Status = Status{Phase: Waiting, Err: facts.firstError(slices.DeleteFunc(unusable, isInstalled))}
		return s, Actions{Release: true}
	case len(unusable) > 0:
		s.Status = Status{Phase: Waiting, Kinds: kinds, Err: facts.firstError(unusable)}
		return s, Actions{Release: true}
	case s.failure != nil:
		s.Status = Status{Phase: Failed, Kinds: kinds, Err: s.failure}
	case !s.blockedBy.Empty() && !facts.Kinds[s.blockedBy].Usable:
		s.Status = Status{Phase: Waiting, Kinds: kinds, Err: facts.Kinds[s.blockedBy].Err}
	default:
		s = s.withoutSetback()
	}
	if facts.Now.Before(s.retryAt) && facts.changedAnswer() == nil {
		return s, Actions{Release: true, WakeAt: s.retryAt}
	}
	s.version, s.running, s.startedAt = version, true, facts.Now
	return s, Actions{Start: true, Version: version}
}

func (s State) withoutSetback() State {
	s.failure, s.blockedBy, s.retryAt = nil, Kind{}, time.Time{}
	s.pauses = track.Backoff(longestBlockedPause)
	return s
}

func (s State) supervise(facts Facts) (State, Actions) {
	if s.stopping {
		return s, Actions{}
	}
	if reason := s.outdated(facts); reason != nil {
		s.stopping = true
		return s, Actions{Stop: reason}
	}
	settledAt := s.startedAt.Add(settleTime)
	actions := Actions{Release: !facts.Now.Before(settledAt)}
	if !actions.Release {
		actions.WakeAt = settledAt
	}
	kinds := s.versions[s.version]
	trouble := facts.firstError(slices.Concat(kinds, sorted(facts.Run.Watched)))
	isRetry := s.failure != nil || !s.blockedBy.Empty()
	switch {
	case !facts.Run.IsSetUp:
	case facts.Run.NeedsLeader && !facts.Elected:
		s.Status = Status{Phase: Standby, Kinds: kinds, Err: trouble}
	case isRetry && facts.Now.Before(settledAt): // the run may still end as the last one did
	case len(facts.unusable(sorted(facts.Run.Watched))) > 0: // the run is about to end
	case trouble != nil:
		s.Status = Status{Phase: Degraded, Kinds: kinds, Err: trouble}
	default:
		s.Status = Status{Phase: Running, Kinds: kinds}
	}
	return s, actions
}

var errTakenOver = errors.New("another version has taken over")

// outdated returns why the run no longer fits the facts, or nil.
func (s State) outdated(facts Facts) error {
	for _, kind := range sorted(facts.Run.Watched) {
		if now := facts.Kinds[kind]; now.Epoch != facts.Run.Watched[kind] {
			return cmp.Or(now.Err, fmt.Errorf("%s has changed", kind.Kind))
		}
	}
	if s.choose(facts) != s.version {
		return errTakenOver
	}
	return facts.changedAnswer()
}

func (s State) afterRun(facts Facts) State {
	wasOutdated := s.stopping || s.outdated(facts) != nil
	if wasOutdated || facts.Now.Sub(s.startedAt) > 2*track.LongestPause {
		s = s.withoutSetback()
	}
	s.running, s.stopping, s.failure, s.blockedBy = false, false, nil, Kind{}
	for _, kind := range facts.unusable(sorted(facts.Run.Watched)) {
		// A set-up function that was told that the kind is usable will be told otherwise, and may do without it.
		if answer, asked := facts.Run.Asked[kind]; !asked || answer != Usable {
			s.blockedBy = kind
		}
	}
	switch {
	case wasOutdated:
	case !s.blockedBy.Empty():
		s.retryAt = facts.Now.Add(s.pauses.Step())
	default:
		s.failure = facts.Run.Err
		s.retryAt = facts.Now.Add(min(s.pauses.Step(), track.LongestPause))
	}
	return s
}

// changedAnswer returns an error that names a kind whose answer differs from the one that the run got, or nil.
func (f Facts) changedAnswer() error {
	for _, kind := range sorted(f.Run.Asked) {
		if now := f.Kinds[kind]; now.Answer() != f.Run.Asked[kind] {
			if now.Usable {
				return fmt.Errorf("%s has become usable", kind.Kind)
			}
			return now.Err
		}
	}
	return nil
}

func (f Facts) unusable(kinds []Kind) []Kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind Kind) bool { return f.Kinds[kind].Usable })
}

func (f Facts) firstError(kinds []Kind) (err error) {
	for _, kind := range kinds {
		err = cmp.Or(err, f.Kinds[kind].Err)
	}
	return err
}

func sorted[V any](byKind map[Kind]V) []Kind {
	return slices.SortedFunc(maps.Keys(byKind), func(a, b Kind) int { return strings.Compare(a.String(), b.String()) })
}
