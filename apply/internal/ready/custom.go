package ready

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/text"
)

// These are the names and values that real controllers write. No standard defines them.
var (
	// goodTypes are the conditions that must be true where there is no Ready.
	goodTypes = strings.Fields(`Available Accepted Programmed ResolvedRefs Admitted Established Healthy Succeeded
		Synced Reconciled Applied FullyApplied ResourcesApplied Scheduled`)
	// badTypes are the conditions that say that the object has failed.
	badTypes = strings.Fields("Failed Failure Error Invalid InvalidRequest Denied")
	// badPhases and busyPhases are values of status.phase, status.state and status.health.status, in lower case.
	badPhases  = strings.Fields("failed failure error errored invalid expired degraded")
	busyPhases = strings.Fields(
		`pending provisioning progressing processing creating updating scaling scalingup scalingdown
		deleting missing unknown`,
	)
	// failureFields hold a message only after a failure.
	failureFields = strings.Fields("errorMessage failureMessage errorReason failureReason")
	// parts are the fields of a status whose items have conditions of their own.
	parts = strings.Fields("parents ancestors listeners ingress bindings conditionStatus")
)

// objections are the reasons for which a custom resource is not ready. The first that holds is reported.
var objections = []func(j Judge, r report) error{
	func(_ Judge, r report) error { return r.whyOutdated() },
	// The conditions may carry the generation in place of the status.
	func(_ Judge, r report) error {
		if r.conditions.get("Ready").isOutdated || len(r.conditions) > 0 && len(r.conditions.current()) == 0 {
			return r.errOutdated()
		}
		return nil
	},
	// A controller may update one condition before another. An unmet condition is not met by becoming outdated.
	func(_ Judge, r report) error {
		wasUnmet := func(c condition) bool { return c.isOutdated && !c.isTrue() && slices.Contains(goodTypes, c.Type) }
		if !r.conditions.get("Ready").isTrue() && slices.ContainsFunc(r.conditions, wasUnmet) {
			return r.errOutdated()
		}
		return nil
	},
	// These two are kstatus's convention.
	func(_ Judge, r report) error {
		if stalled := r.conditions.current().get("Stalled"); stalled.isTrue() {
			return Hopeless(errors.New(stalled.String()))
		}
		if reconciling := r.conditions.current().get("Reconciling"); reconciling.isTrue() {
			return errors.New(reconciling.String())
		}
		return nil
	},
	// An object that says that it has failed is not ready, whatever else it says.
	func(_ Judge, r report) error {
		for _, name := range failureFields {
			if message := textAt(r.status, name); message != "" {
				return fmt.Errorf("status.%s is: %s", name, message)
			}
		}
		return r.inPhase(badPhases)
	},
	(Judge).whyUnreported,
	func(_ Judge, r report) error { return whyUnmet(r.status, r.conditions) },
	func(_ Judge, r report) error {
		if r.conditions.get("Ready").isTrue() {
			return nil
		}
		return r.inPhase(busyPhases)
	},
	// A route is accepted by each of its parents, and a Gateway's listeners each work or fail.
	func(_ Judge, r report) error {
		for _, name := range parts {
			for i, part := range r.part(name) {
				if err := whyUnmet(part, conditionsIn(part, r.object.GetGeneration())); err != nil {
					return fmt.Errorf("in item %d of status.%s: %w", i, name, err)
				}
			}
		}
		return nil
	},
	// Each parent of a route has its own controller.
	func(_ Judge, r report) error {
		isSilent := func(parent map[string]any) bool {
			return len(conditionsIn(parent, r.object.GetGeneration()).current()) == 0
		}
		named := len(fields.MapsIn(fields.MapAt(r.object.Object, "spec")["parentRefs"]))
		reported := len(slices.DeleteFunc(r.part("parents"), isSilent))
		if strings.HasPrefix(r.object.GroupVersionKind().Group, "gateway.networking.") && reported < named {
			return fmt.Errorf("%d of its %s have reported on it%s", reported, text.Count(named, "parent"), r.wayRound())
		}
		return nil
	},
}

func (j Judge) object(r report) error {
	for _, objection := range objections {
		if err := objection(j, r); err != nil {
			return err
		}
	}
	return nil
}

// whyUnmet judges the conditions of a status, or of a part of it.
// Ready=True overrides the other conditions, except those that report a failure, such as Crossplane's Synced=False.
func whyUnmet(status map[string]any, all conditions) error {
	current := all.current()
	isReady := current.get("Ready").isTrue()
	for _, c := range current {
		isError := c.Status == "" && strings.HasSuffix(c.Type, "Error") // as Argo CD writes them
		hasFailed := isError || slices.Contains(badTypes, c.Type) && c.isTrue() || c.Type == "Synced" && c.isFalse()
		isUnmet := (c.Type == "Ready" || slices.Contains(goodTypes, c.Type)) && c.Status != "" && !c.isTrue() ||
			c.Type == "Degraded" && c.isTrue()
		switch {
		case isError:
			return errors.New(c.Type + ": " + c.Message)
		case hasFailed || isUnmet && !isReady:
			return errors.New(c.String())
		}
	}
	if status["ready"] == false {
		return errors.New("it says that it is not ready")
	}
	return nil
}

// part returns the items of a list in the status, or a map as the only one.
func (r report) part(name string) []map[string]any {
	if only := fields.MapAt(r.status, name); only != nil {
		return []map[string]any{only}
	}
	return fields.MapsIn(r.status[name])
}

func (r report) phases() []string {
	all := []string{
		textAt(r.status, "phase"),
		textAt(r.status, "state"),
		textAt(fields.MapAt(r.status, "health"), "status"),
	}
	return slices.DeleteFunc(all, func(phase string) bool { return phase == "" })
}

func (r report) inPhase(phases []string) error {
	for _, phase := range r.phases() {
		if slices.Contains(phases, strings.ToLower(phase)) {
			return errors.New("it says that it is " + phase)
		}
	}
	return nil
}

// whyUnreported returns nil if a controller has written the status, or if the kind's schema expects none to.
func (j Judge) whyUnreported(r report) error {
	observed, _ := observedIn(r.status)
	if observed > 0 || r.status["ready"] == true || slices.ContainsFunc(r.conditions, condition.isTrue) {
		return nil
	}
	root, err := j.Schema()
	if err != nil && len(r.conditions) == 0 {
		return unsureError{
			fmt.Errorf("it has no conditions, and its schema could not be read to learn whether it gets any: %w", err),
		}
	}
	shape := root.Field("status")
	byDefault, _ := shape.FullDefault().(map[string]any)
	byDefault = fields.WithDefaults(byDefault, shape)
	hasConditions := len(r.conditions) > 0 && !reflect.DeepEqual(r.status["conditions"], byDefault["conditions"])
	hasPhase := !slices.Equal(r.phases(), report{status: byDefault}.phases())
	awaitsPart := shape.Field("conditionStatus").Declares("conditions") && r.part("conditionStatus") == nil
	if (shape.Declares("conditions") || awaitsPart) && !hasConditions && !hasPhase {
		return errors.New("its controller has not reported on it yet" + r.wayRound())
	}
	return nil
}

func (r report) wayRound() string {
	const format = `; if none will, exempt it with the annotation kubefluent/ready: "true" (--for %s:ready=true)`
	return fmt.Sprintf(format, text.ShellWord(r.object.GetKind()))
}
