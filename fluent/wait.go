package fluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubefluent/kubefluent/internal/text"
)

// WaitFor watches one object until done returns true, and returns the object as it was then. While the object does not
// exist, done receives nil. So to wait for a deletion, return whether the argument is nil. The context sets the
// deadline.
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
		seen, err := decode[map[string]any](met, nil)
		if err != nil {
			return false, err
		}
		state = whyUnmet(*seen, conditionType)
		return state == "", nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for %q to be %s (%s): %w", name, conditionType, text.Line(state), err)
	}
	return decode[T](met, nil)
}

// whyUnmet says why a condition does not hold, or returns "". As in kubectl, the
// condition's own observedGeneration goes before the status's, and one that is no integer is ignored.
func whyUnmet(object map[string]any, conditionType string) string {
	status, _ := object["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	generation, _, _ := unstructured.NestedInt64(object, "metadata", "generation")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		field := func(name string) string { return fmt.Sprint(cmp.Or(condition[name], any(""))) }
		observed, isKnown := condition["observedGeneration"].(int64)
		if !isKnown {
			observed, isKnown = status["observedGeneration"].(int64)
		}
		switch {
		case !strings.EqualFold(field("type"), conditionType):
		case !strings.EqualFold(field("status"), "True"):
			return fmt.Sprintf("it is %s: %s: %s", field("status"), field("reason"), field("message"))
		case isKnown && observed < generation:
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
