package ready

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/partial"
)

// report is an object's status, read with tolerance for how controllers spell it.
type report struct {
	object     *unstructured.Unstructured
	status     map[string]any
	conditions conditions
}

func reportOf(object *unstructured.Unstructured) report {
	status := fields.MapAt(object.Object, "status")
	return report{object, status, conditionsIn(status, object.GetGeneration())}
}

// observedIn returns the observedGeneration of a status or a condition. Some controllers write it as a string.
func observedIn(content map[string]any) (generation int64, isKnown bool) {
	generation, err := strconv.ParseInt(fmt.Sprint(content["observedGeneration"]), 10, 64)
	return generation, err == nil
}

// whyOutdated returns nil unless the status says that it is of an earlier generation.
func (r report) whyOutdated() error {
	if observed, isKnown := observedIn(r.status); isKnown && observed < r.object.GetGeneration() {
		return r.errOutdated()
	}
	return nil
}

func (r report) errOutdated() error {
	return fmt.Errorf("its controller has not reported on generation %d yet", r.object.GetGeneration())
}

type condition struct {
	partial.Condition
	changed    time.Time
	isOutdated bool
}

func (c condition) isTrue() bool {
	return strings.EqualFold(c.Status, "True")
}

func (c condition) isFalse() bool {
	return strings.EqualFold(c.Status, "False")
}

// conditions has one of each type.
type conditions []condition

// conditionsIn keeps the newest of each type, because some controllers append to the list as to a log.
func conditionsIn(parent map[string]any, generation int64) (newest conditions) {
	for _, written := range fields.MapsIn(parent["conditions"]) {
		c := condition{Condition: partial.Condition{
			Type:    textAt(written, "type"),
			Status:  textAt(written, "status"),
			Reason:  textAt(written, "reason"),
			Message: textAt(written, "message"),
		}}
		// Without a time, the later item in the list counts.
		c.changed, _ = time.Parse(time.RFC3339, textAt(written, "lastTransitionTime"))
		observed, isKnown := observedIn(written)
		c.isOutdated = isKnown && observed < generation
		switch i := slices.IndexFunc(newest, func(other condition) bool { return other.Type == c.Type }); {
		case i < 0:
			newest = append(newest, c)
		case !c.changed.Before(newest[i].changed):
			newest[i] = c
		}
	}
	return newest
}

// get returns a condition, whose status is "" if it is absent.
func (cs conditions) get(conditionType string) condition {
	if i := slices.IndexFunc(cs, func(c condition) bool { return c.Type == conditionType }); i >= 0 {
		return cs[i]
	}
	return condition{Condition: partial.Condition{Type: conditionType}}
}

// current leaves out the conditions that are of an earlier generation.
func (cs conditions) current() conditions {
	return slices.DeleteFunc(slices.Clone(cs), func(c condition) bool { return c.isOutdated })
}

// textAt returns a string or a boolean as text, and "" for anything else.
func textAt(content map[string]any, name string) string {
	switch value := content[name].(type) {
	case string:
		return value
	case bool:
		return strconv.FormatBool(value)
	}
	return ""
}
