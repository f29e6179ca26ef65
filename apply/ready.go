package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/skew"
)

var jobKind = schema.GroupKind{Group: "batch", Kind: "Job"}

// hopelessError is a reason for not being ready that more time will not change.
type hopelessError struct{ error }

func (e hopelessError) Unwrap() error { return e.error }

func isHopeless(reason error) bool {
	return errors.As(reason, new(hopelessError))
}

// whyNotReady returns nil for an object that is ready. It follows kstatus, but for what that calls ready too soon.
func (r *run) whyNotReady(ctx context.Context, object *unstructured.Unstructured) error {
	if object.GetDeletionTimestamp() != nil {
		return errors.New(whyTerminating(object))
	}
	verdict, err := status.Compute(object)
	switch {
	case err != nil:
		return fmt.Errorf("its status cannot be read: %w", err)
	case verdict.Status == status.FailedStatus:
		return hopelessError{errors.New(withDetail(verdict.Message, object))}
	case object.GroupVersionKind().GroupKind() == jobKind && mapAt(object.Object, "spec")["suspend"] == true:
		return nil
	case verdict.Status != status.CurrentStatus:
		return errors.New(withDetail(verdict.Message, object))
	}
	switch kind := object.GroupVersionKind(); kind.GroupKind().String() {
	case jobKind.String():
		if conditionsOf(object).Get("Complete").Status != "True" {
			return errors.New(verdict.Message)
		}
	case "Pod":
		if mapAt(object.Object, "status")["phase"] == "Failed" {
			return hopelessError{errors.New(verdict.Message)}
		}
	case "APIService.apiregistration.k8s.io":
		if available := conditionsOf(object).Get("Available"); available.Status != "True" {
			return errors.New(available.String())
		}
	default:
		if !skew.IsBuiltIn(kind.Group) {
			return whyUnobserved(object, r.shapeOf(ctx, kind).Field("status"))
		}
	}
	return nil
}

func conditionsOf(object *unstructured.Unstructured) partial.Conditions {
	return partial.Decode[struct {
		Conditions partial.Conditions `json:"conditions"`
	}](&unstructured.Unstructured{Object: mapAt(object.Object, "status")}).Conditions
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
func whyUnobserved(object *unstructured.Unstructured, shape fields.Shape) error {
	reported := mapAt(object.Object, "status")
	conditions, _ := reported["conditions"].([]any)
	byDefault := map[string]any{}
	if root, isMap := shape.Default().(map[string]any); isMap {
		byDefault = root
	}
	fields.Default(byDefault, shape)
	observed, _ := reported["observedGeneration"].(int64)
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
