package fluent

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubefluent/kubefluent/internal/text"
)

// WaitFor watches one object until done says so, and returns it as it was
// then. While the object does not exist, done gets nil; so to wait for a
// deletion, return whether it is nil. The context sets the deadline.
func (r Resource[T]) WaitFor(ctx context.Context, name string, done func(*T) bool, options ...Option) (*T, error) {
	var last *T
	err := r.waitFor(ctx, name, options, func(object *document) (bool, error) {
		last = nil
		if object != nil {
			var err error
			if last, err = decode[T](object.bytes(), nil); err != nil {
				return false, err
			}
		}
		return done(last), nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for %q: %w", name, err)
	}
	return last, nil
}

// WaitForCondition waits until a condition in the object's status, such as
// "Established" or "Ready", is True for its current generation. If the context
// ends first, the error says what the condition was then.
func (r Resource[T]) WaitForCondition(ctx context.Context, name, conditionType string, options ...Option) (*T, error) {
	var met []byte
	state := "it was never read"
	err := r.waitFor(ctx, name, options, func(object *document) (bool, error) {
		if object == nil {
			state = "it does not exist"
			return false, nil
		}
		met = object.bytes()
		seen, err := decode[conditions](met, nil)
		if err != nil {
			return false, err
		}
		state = seen.lack(conditionType)
		return state == "", nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for %q to be %s (%s): %w", name, conditionType, text.Line(state), err)
	}
	return decode[T](met, nil)
}

type conditions struct {
	Metadata struct {
		Generation int64 `json:"generation"`
	} `json:"metadata"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		Conditions         []struct {
			Type               string `json:"type"`
			Status             string `json:"status"`
			Reason             string `json:"reason"`
			Message            string `json:"message"`
			ObservedGeneration int64  `json:"observedGeneration"`
		} `json:"conditions"`
	} `json:"status"`
}

// lack says why a condition does not hold, or returns "".
func (c *conditions) lack(conditionType string) string {
	for _, condition := range c.Status.Conditions {
		observed := max(condition.ObservedGeneration, c.Status.ObservedGeneration)
		switch {
		case condition.Type != conditionType:
		case condition.Status != "True":
			return fmt.Sprintf("it is %s: %s: %s", condition.Status, condition.Reason, condition.Message)
		case observed != 0 && observed < c.Metadata.Generation:
			return "its status is of an earlier generation"
		default:
			return ""
		}
	}
	return "it has no such condition"
}

func (h handle) waitFor(ctx context.Context, name string, options []Option, done func(*document) (bool, error)) error {
	if err := checkSegment("name", name); err != nil {
		return err
	}
	if h.allNamespaces {
		return errors.New("one object is in one namespace: call Namespace")
	}
	s, err := settle("a wait", watches, options)
	if err != nil {
		return err
	}
	s.addSelector("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	var current *document
	var synced, finished bool
	var doneErr error
	err = h.watch(ctx, s, func(eventType EventType, object *document) bool {
		switch {
		case object == nil:
			synced = eventType == Synced
		case object.meta("name") != name: // an add-on may ignore the selector
			return true
		case eventType == Deleted:
			current = nil
		default:
			current = object
		}
		if synced {
			finished, doneErr = done(current)
		}
		return !finished && doneErr == nil
	})
	if errors.Is(err, errStopped) {
		return doneErr
	}
	return err
}
