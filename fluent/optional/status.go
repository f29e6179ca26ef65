package optional

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/internal/text"
)

// State is what an optional controller is doing.
type State string

// The states.
const (
	// Waiting is for an API that is not usable.
	Waiting State = "waiting"
	// Standby is ready to run, on a replica that does not lead.
	Standby State = "standby"
	Running State = "running"
	// Degraded still runs, although its API fails or the API server is away.
	Degraded State = "degraded"
	// Failed is between tries, after the set-up function or the controller failed.
	Failed State = "failed"
	// Stopped is for good: the manager has stopped.
	Stopped State = "stopped"
)

// Reason says in a word why an optional controller is not simply running. A later release may add more.
type Reason string

// The reasons.
const (
	ReasonNotServed Reason = "not-served"
	ReasonForbidden Reason = "forbidden"
	// ReasonUnavailable is for an API that is down or hangs, on an API server that works.
	ReasonUnavailable       Reason = "unavailable"
	ReasonServerUnavailable Reason = "server-unavailable"
	ReasonConversionFailed  Reason = "conversion-failed"
	// ReasonControllerFailed is for a failure of the set-up function, or of the controller.
	ReasonControllerFailed Reason = "controller-failed"
)

// Status is the state of one optional controller, and why.
type Status struct {
	Name  string
	State State
	// Kinds are those of the version that it runs or waits for. There are none if no version is served.
	Kinds []schema.GroupVersionKind
	// Reason is "" if Err is nil.
	Reason Reason
	// Cause is the doctor's code for a broken conversion webhook, going by the server's message, or "".
	Cause diag.Code
	// Err is an [*UnusableError], or the failure of the set-up function or of the controller.
	Err error
	// Since is when the state or the reason last changed.
	Since time.Time

	_ struct{}
}

// String returns the status on one line.
func (s Status) String() string {
	if s.Err == nil {
		return fmt.Sprintf("%s is %s", s.Name, s.State)
	}
	return text.Line(fmt.Sprintf("%s is %s: %v", s.Name, s.State, s.Err))
}

// Statuses returns that of each optional controller, in the order in which they were added.
// A watch from [Owns] or [Watches] is no controller, and only logs its state.
func Statuses(m manager.Manager) []Status {
	c, err := cacheOf(m)
	if err != nil {
		return nil // no controller can have been added to it
	}
	return c.statuses()
}

func (c *kindCache) statuses() (statuses []Status) {
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	for _, f := range c.controllers {
		statuses = append(statuses, *f.status.Load())
	}
	return statuses
}

// Ready returns a check for the manager's AddReadyzCheck. It fails unless the
// named controllers, or all if none is named, run or stand by.
//
// Name only those that the pod is useless without: one that is not ready serves no webhooks either.
func Ready(m manager.Manager, names ...string) healthz.Checker {
	return func(*http.Request) error {
		var failures []error
		unknown := sets.New(names...)
		for _, s := range Statuses(m) {
			unknown.Delete(s.Name)
			if (len(names) == 0 || slices.Contains(names, s.Name)) && s.State != Running && s.State != Degraded &&
				s.State != Standby {
				failures = append(failures, errors.New(s.String()))
			}
		}
		for _, name := range sets.List(unknown) {
			failures = append(failures, fmt.Errorf("there is no optional controller %q", name))
		}
		return errors.Join(failures...)
	}
}

// report sets the status, and logs it if the state or the reason is new.
func (f *follower) report(state State, v *version, err error) {
	last, next := f.status.Load(), &Status{Name: f.name, State: state, Err: err, Since: time.Now()}
	if v != nil {
		for _, k := range v.named {
			next.Kinds = append(next.Kinds, k.gvk)
		}
	}
	if conversion, ok := errors.AsType[*fluent.ConversionError](err); ok {
		next.Reason, next.Cause = ReasonConversionFailed, conversion.Cause
	} else if unusable, ok := errors.AsType[*UnusableError](err); ok {
		next.Reason = Reason(track.ReasonOf(unusable.Err))
	} else if err != nil {
		next.Reason = ReasonControllerFailed
	}
	isNew := next.State != last.State || next.Reason != last.Reason || next.Cause != last.Cause ||
		err == nil && !slices.Equal(next.Kinds, last.Kinds)
	if !isNew {
		next.Since = last.Since
	}
	f.status.Store(next)

	switch {
	case !isNew || state == Stopped || state == Waiting && err == nil:
	case state == Failed:
		f.log.Error(err, "the optional "+f.noun+" failed, and will be tried again")
	case err != nil:
		f.log.Info("the optional "+f.noun+" is "+string(state), "reason", next.Reason, "detail", text.Line(err.Error()))
	default:
		f.log.Info("the optional "+f.noun+" is "+string(state), "kind", nameOf(next.Kinds[0]))
	}
}
