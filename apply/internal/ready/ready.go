// Package ready judges whether an object is ready, from the object and its schema alone.
package ready

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/internal/partial"
)

// hopelessError is a reason for not being ready that more time will not change.
type hopelessError struct{ error }

func (e hopelessError) Unwrap() error { return e.error }

// Hopeless marks a reason for not being ready as one that more time will not change.
func Hopeless(reason error) error {
	return hopelessError{reason}
}

// IsHopeless reports whether more time will not change a reason for not being ready.
func IsHopeless(reason error) bool {
	return errors.As(reason, new(hopelessError))
}

// WhyTerminating says what holds an object that is being deleted.
func WhyTerminating(object metav1.Object) error {
	holders := object.GetFinalizers()
	if len(holders) == 0 {
		return errors.New("it is being deleted")
	}
	return errors.New("it is being deleted, and is held only by its finalizers: " + strings.Join(holders, ", "))
}

// Schema returns the shape of an object's kind, or why that could not be asked for. It may cost a request.
type Schema func() (fields.Shape, error)

// WhyNot returns nil for an object that is ready. It follows kstatus, but for what that calls ready too soon.
func WhyNot(object *unstructured.Unstructured, schema Schema) error {
	if object.GetDeletionTimestamp() != nil {
		return WhyTerminating(object)
	}
	verdict, err := status.Compute(object)
	switch {
	case err != nil:
		return fmt.Errorf("its status cannot be read: %w", err)
	case verdict.Status == status.FailedStatus:
		return hopelessError{errors.New(withDetail(verdict.Message, object))}
	case object.GroupVersionKind().GroupKind() == kinds.Job && fields.MapAt(object.Object, "spec")["suspend"] == true:
		return nil
	case verdict.Status != status.CurrentStatus:
		return errors.New(withDetail(verdict.Message, object))
	}
	switch kind := object.GroupVersionKind(); kind.GroupKind().String() {
	case kinds.Job.String():
		if conditionsOf(object).Get("Complete").Status != "True" {
			return errors.New(verdict.Message)
		}
	case "Pod":
		if fields.MapAt(object.Object, "status")["phase"] == "Failed" {
			return hopelessError{errors.New(verdict.Message)}
		}
	case "APIService.apiregistration.k8s.io":
		if available := conditionsOf(object).Get("Available"); available.Status != "True" {
			return errors.New(available.String())
		}
	default:
		if kinds.IsCustom(kind.GroupKind()) {
			return whyUnobserved(object, schema)
		}
	}
	return nil
}

func conditionsOf(object *unstructured.Unstructured) partial.Conditions {
	return partial.Decode[struct {
		Conditions partial.Conditions `json:"conditions"`
	}](&unstructured.Unstructured{Object: fields.MapAt(object.Object, "status")}).Conditions
}

// withDetail adds the cause that a workload's conditions give, where kstatus only counts replicas.
func withDetail(message string, object *unstructured.Unstructured) string {
	for _, condition := range conditionsOf(object) {
		isBad := condition.Status == "True" && (condition.Type == "Failed" || condition.Type == "ReplicaFailure") ||
			condition.Reason == "ProgressDeadlineExceeded"
		if isBad || message == "" && condition.Type == "Ready" {
			return strings.TrimPrefix(message+"; "+condition.String(), "; ")
		}
	}
	return cmp.Or(message, "its controller is still at work")
}

// whyUnobserved says why a custom resource's status is not yet its controller's word on this generation, or returns nil.
func whyUnobserved(object *unstructured.Unstructured, schema Schema) error {
	root, unknown := schema()
	shape := root.Field("status")
	reported := fields.MapAt(object.Object, "status")
	conditions, _ := reported["conditions"].([]any)
	byDefault, _ := shape.FullDefault().(map[string]any)
	byDefault = fields.WithDefaults(byDefault, shape)
	observed, _ := reported["observedGeneration"].(int64)
	if unknown != nil && observed <= 0 && len(conditions) == 0 {
		return fmt.Errorf(
			"it has no status, and its schema could not be read to learn whether it gets one: %w",
			unknown,
		)
	}
	if shape.Declares("conditions") && observed <= 0 &&
		(len(conditions) == 0 || reflect.DeepEqual(reported["conditions"], byDefault["conditions"])) {
		return errors.New("its controller has not reported on it yet")
	}
	isOutdated := func(item any) bool {
		condition, _ := item.(map[string]any)
		generation, isKnown := condition["observedGeneration"].(int64)
		return isKnown && generation < object.GetGeneration()
	}
	if ready := slices.IndexFunc(
		conditionsOf(object),
		func(c partial.Condition) bool { return c.Type == "Ready" },
	); ready >= 0 {
		conditions = conditions[ready : ready+1]
	}
	if len(conditions) > 0 && !slices.ContainsFunc(conditions, func(item any) bool { return !isOutdated(item) }) {
		return fmt.Errorf("its controller has not reported on generation %d yet", object.GetGeneration())
	}
	return nil
}
