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
	"github.com/kubefluent/kubefluent/fluent/optional/internal/lifecycle"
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
	// Degraded still runs, although a kind fails, in some namespaces or in all, or the API server is away.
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
// A watch from [Owns] or [Watches] is no controller; [KindStatuses] has its kind.
func Statuses(m manager.Manager) []Status {
	c, err := cacheOf(m)
	if err != nil {
		return nil // no controller can have been added to it
	}
	return c.statuses()
}

func (c *managerCache) statuses() (statuses []Status) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, controller := range c.controllers {
		statuses = append(statuses, *controller.status.Load())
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

// reasonOf puts a failure in a word, and adds the doctor's code for a broken conversion webhook.
func reasonOf(err error) (Reason, diag.Code) {
	if conversion, ok := errors.AsType[*fluent.ConversionError](err); ok {
		return ReasonConversionFailed, conversion.Cause
	}
	if unusable, ok := errors.AsType[*UnusableError](err); ok {
		return Reason(track.ReasonOf(unusable.Err)), ""
	}
	if err != nil {
		return ReasonControllerFailed, ""
	}
	return "", ""
}

// report sets the status, and logs it if the state or the reason is new.
func (c *controller) report(status lifecycle.Status) {
	state, err := State(status.Phase), status.Err
	last := c.status.Load()
	next := &Status{Name: c.name, State: state, Kinds: slices.Clone(status.Kinds), Err: err, Since: time.Now()}
	next.Reason, next.Cause = reasonOf(err)
	isNew := next.State != last.State || next.Reason != last.Reason || next.Cause != last.Cause ||
		err == nil && !slices.Equal(next.Kinds, last.Kinds)
	if !isNew {
		next.Since = last.Since
	}
	c.status.Store(next)

	switch {
	case !isNew || state == Stopped || state == Waiting && err == nil:
	case state == Failed:
		c.log.Error(err, "the optional "+c.noun+" failed, and will be tried again")
	case err != nil:
		c.log.Info("the optional "+c.noun+" is "+string(state), "reason", next.Reason, "detail", text.Line(err.Error()))
	default:
		c.log.Info("the optional "+c.noun+" is "+string(state), "kind", nameOf(next.Kinds[0]))
	}
}
