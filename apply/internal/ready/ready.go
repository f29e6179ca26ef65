// Package ready judges whether an object is ready. It sends no request.
//
// A built-in kind is ready when kstatus calls it current, unless a row of builtIn says otherwise.
// A custom resource is ready when no row of objections finds a reason against it.
package ready

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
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

// unsureError is a reason for not being ready that is only a failure to ask about something else.
type unsureError struct{ error }

func (e unsureError) Unwrap() error { return e.error }

// IsUnsure reports whether a reason for not being ready may go away with no change to the object.
func IsUnsure(reason error) bool {
	return errors.As(reason, new(unsureError))
}

// WhyTerminating says what holds an object that is being deleted.
func WhyTerminating(object metav1.Object) error {
	holders := object.GetFinalizers()
	if len(holders) == 0 {
		return errors.New("it is being deleted")
	}
	return errors.New("it is being deleted, and is held only by its finalizers: " + strings.Join(holders, ", "))
}

// Judge holds what a verdict may need beside the object. Each function may cost a request, so it is called only if needed.
type Judge struct {
	// Schema returns the shape of the object's kind, or why that could not be asked for.
	Schema func() (fields.Shape, error)
	// BindsLate reports whether a storage class binds a claim only when a pod uses it.
	BindsLate func(storageClass string) (bool, error)
	// Expression is the user's own test, or nil.
	Expression func(self map[string]any) (bool, error)
}

// WhyNot returns nil for an object that is ready.
func (j Judge) WhyNot(object *unstructured.Unstructured) error {
	r := reportOf(object)
	kind := object.GroupVersionKind().GroupKind()
	switch {
	case object.GetDeletionTimestamp() != nil && !deletesItself(object):
		return WhyTerminating(object)
	case j.Expression != nil:
		return cmp.Or(r.whyOutdated(), j.evaluate(object))
	case kinds.IsCustom(kind):
		return j.object(r)
	case builtIn[kind] != nil:
		return builtIn[kind](j, r)
	}
	return byKstatus(r)
}

func (j Judge) evaluate(object *unstructured.Unstructured) error {
	switch holds, err := j.Expression(object.Object); {
	case err != nil:
		return fmt.Errorf("its expression in kubefluent/ready fails: %w", err)
	case !holds:
		return errors.New("its expression in kubefluent/ready is false")
	}
	return nil
}

func deletesItself(object *unstructured.Unstructured) bool {
	return kinds.IDOf(object).Kind == kinds.Job && fields.MapAt(object.Object, "spec")["ttlSecondsAfterFinished"] != nil
}

// builtIn are the built-in kinds that kstatus calls ready too soon, or never.
var builtIn = map[schema.GroupKind]func(Judge, report) error{
	// kstatus is content with a Job that has started.
	kinds.Job: func(_ Judge, r report) error {
		failed := r.conditions.get("Failed")
		switch {
		case failed.isTrue():
			return Hopeless(errors.New("the Job has failed: " + failed.String()))
		case r.conditions.get("Complete").isTrue():
			return nil
		case r.object.GetDeletionTimestamp() != nil:
			return WhyTerminating(r.object)
		case fields.MapAt(r.object.Object, "spec")["suspend"] == true:
			return nil
		}
		return cmp.Or(byKstatus(r), errors.New("the Job has not completed"))
	},
	// kstatus is content with a Pod that has ended in any way.
	kinds.Pod: func(_ Judge, r report) error {
		if r.status["phase"] == "Failed" {
			return Hopeless(errors.New("the Pod has failed"))
		}
		return byKstatus(r)
	},
	kinds.APIService: func(_ Judge, r report) error {
		if available := r.conditions.get("Available"); !available.isTrue() {
			return errors.New(available.String())
		}
		return nil
	},
	// A claim may wait for a pod that comes much later, such as a CronJob's. A workload that needs it now is waited for itself.
	kinds.Claim: func(j Judge, r report) error {
		class, _ := fields.MapAt(r.object.Object, "spec")["storageClassName"].(string)
		hasConsumer := r.object.GetAnnotations()["volume.kubernetes.io/selected-node"] != ""
		if r.status["phase"] != "Pending" || class == "" || hasConsumer {
			return byKstatus(r)
		}
		switch isLate, err := j.BindsLate(class); {
		case err != nil:
			return unsureError{fmt.Errorf("it is not bound, and its storage class could not be read: %w", err)}
		case !isLate:
			return byKstatus(r)
		}
		return nil
	},
}

func byKstatus(r report) error {
	verdict, err := status.Compute(r.object)
	switch {
	case err != nil:
		return fmt.Errorf("its status cannot be read: %w", err)
	case verdict.Status == status.CurrentStatus:
		return nil
	}
	// kstatus only counts replicas, where a workload's conditions give the cause.
	message := verdict.Message
	for _, c := range r.conditions {
		if c.isTrue() && c.Type == "ReplicaFailure" || c.Reason == "ProgressDeadlineExceeded" {
			message += "; " + c.String()
		}
	}
	reason := errors.New(cmp.Or(message, "its controller is still at work"))
	if verdict.Status == status.FailedStatus {
		return Hopeless(reason)
	}
	return reason
}
