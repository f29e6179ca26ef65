// Package deletions finds what holds up the deletion of a Namespace or a CRD.
package deletions

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/text"
)

// overdue is how long a deletion may go on after the last grace period within it has ended.
const overdue = 30 * time.Second

// routineFinalizers belong to the control plane, which removes them once the pods are gone.
var routineFinalizers = []string{
	"kubernetes.io/pvc-protection",
	"batch.kubernetes.io/job-tracking",
	metav1.FinalizerDeleteDependents,
	metav1.FinalizerOrphanDependents,
}

// hold is one reason why objects remain: a finalizer or, if that is "", a grace period that nobody has ended.
type hold struct {
	resource  schema.GroupResource
	finalizer string
}

// holds gathers the objects that keep their Namespace or their CRD from being deleted.
type holds struct {
	objects map[hold]exam.ObjectSet
	// refusals holds the error of a dry-run update of the first object, for each finalizer that may be hard to remove.
	refusals map[hold]string
	// due is the latest deletionTimestamp among the objects.
	due time.Time
}

func (h *holds) note(resource schema.GroupResource, object *metav1.PartialObjectMetadata) {
	finalizers := object.Finalizers
	if deleted := object.DeletionTimestamp; deleted != nil {
		if deleted.After(h.due) {
			h.due = deleted.Time
		}
		if len(finalizers) == 0 {
			finalizers = []string{""}
		}
	}
	for _, finalizer := range finalizers {
		if h.objects == nil {
			h.objects = map[hold]exam.ObjectSet{}
		}
		key := hold{resource, finalizer}
		h.objects[key] = h.objects[key].With(object)
	}
}

// deletion is a Namespace or a CRD that is being deleted, and all that is known to hold up the deletion.
type deletion struct {
	code   diag.Code
	kind   string
	name   string
	source string
	since  time.Time

	contents *holds
	// finalizers are those of the Namespace or the CRD itself, except the one that stands for its contents.
	finalizers []string
	deadAPIs   []string
	known      *Known
	// conditions are the problems that its controller reports.
	conditions partial.Conditions
	// unexplained is what to say if the doctor finds no obstacle.
	unexplained string
}

// obstacle is one thing that holds up a deletion.
type obstacle struct {
	description, remedy string
	// culprit is set if the obstacle has findings of its own, so that the report shows them together.
	culprit string
	// lasting is set if waiting cannot help. routine is set if a healthy deletion meets this obstacle too.
	lasting, routine bool
}

func (d *deletion) obstacles() (found []obstacle) {
	if len(d.deadAPIs) > 0 {
		names := text.List(d.deadAPIs, exam.NamedObjects)
		found = append(found, obstacle{
			description: "the dead API " + names + ", whose objects cannot be listed",
			lasting:     true,
			culprit:     d.known.APIs[d.deadAPIs[0]],
			remedy: text.WithCommand(
				"Repair that API or, if its add-on is gone, delete its APIService.",
				"kubectl get apiservice "+text.ShellWord(d.deadAPIs[0])+" -o yaml",
			),
		})
	}
	for _, condition := range d.conditions {
		if o, ok := d.refusal(condition.Message, "the deletion of its objects"); ok {
			found = append(found, o)
		}
	}
	for _, key := range exam.SortedKeys(d.contents.refusals) {
		request := fmt.Sprintf("any update of %s %s, and so the removal of its finalizer", key.resource,
			d.contents.objects[key].First[0])
		if o, ok := d.refusal(d.contents.refusals[key], request); ok {
			found = append(found, o)
		}
	}
	for _, key := range exam.SortedKeys(d.contents.objects) {
		objects := d.contents.objects[key]
		get := fmt.Sprintf("%s get %s %s", exam.KubectlIn(objects.First[0].Namespace),
			text.ShellWord(key.resource.String()), text.ShellWord(objects.First[0].Name))
		if key.finalizer == "" {
			found = append(found, obstacle{
				description: fmt.Sprintf("%s %s, which have not been confirmed to have stopped", key.resource, objects),
				routine:     true,
				remedy: text.WithCommand(
					"A pod is deleted only when its node confirms that it has stopped, so check that node.",
					get+" -o wide",
				),
			})
			continue
		}
		found = append(found, obstacle{
			description: fmt.Sprintf("the finalizer %s on %s %s", key.finalizer, key.resource, objects),
			remedy:      text.WithCommand(d.code.Remedy(), get+" -o jsonpath='{.metadata.finalizers}'"),
			routine:     slices.Contains(routineFinalizers, key.finalizer),
		})
	}
	for _, finalizer := range d.finalizers {
		found = append(found, obstacle{
			description: "its own finalizer " + finalizer,
			remedy:      text.WithCommand(d.code.Remedy(), d.show("{.metadata.finalizers}{.spec.finalizers}")),
		})
	}
	return found
}

func (d *deletion) show(fields string) string {
	return fmt.Sprintf("kubectl get %s %s -o jsonpath='%s'", strings.ToLower(d.kind), text.ShellWord(d.name), fields)
}

// findings returns nothing for a deletion that began recently, unless something unusual holds it up.
func (d *deletion) findings(now time.Time) diag.Warnings {
	obstacles, action := d.obstacles(), diag.Broken
	isOverdue := now.Sub(d.since) > overdue && now.Sub(d.contents.due) > overdue
	switch {
	case isOverdue || slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.lasting }):
	case slices.ContainsFunc(obstacles, func(o obstacle) bool { return !o.routine }),
		len(obstacles) == 0 && d.conditions.Get(finalizersRemaining).Status == "True":
		// In the second case, the finalizer is on an object that the doctor cannot read, such as a Secret.
		action = diag.AtRisk
	default:
		return nil
	}
	culprit, why, remedy := "", d.unexplained, text.WithCommand(d.code.Remedy(), d.show("{.status.conditions}"))
	if len(obstacles) > 0 {
		var descriptions []string
		for _, o := range obstacles[:min(len(obstacles), exam.NamedObjects)] {
			descriptions = append(descriptions, o.description)
		}
		why, remedy = "it is held by "+strings.Join(descriptions, "; by "), obstacles[0].remedy
		culprit = obstacles[0].culprit
		if hidden := len(obstacles) - len(descriptions); hidden > 0 {
			why += fmt.Sprintf("; and by %d more", hidden)
		}
	}
	seen := []string{"deletionTimestamp is " + d.since.UTC().Format(time.RFC3339)}
	for _, key := range exam.SortedKeys(d.contents.refusals) {
		seen = append(seen, d.contents.refusals[key])
	}
	for _, condition := range d.conditions {
		seen = append(seen, text.Clip(condition.String(), 600))
	}
	return diag.Warnings{
		{
			Code:    d.code,
			Action:  action,
			Subject: d.name,
			Source:  d.source,
			Pointer: "/metadata/deletionTimestamp",
			Message: fmt.Sprintf("the %s has not finished deleting after %s: %s", d.kind,
				duration.HumanDuration(max(now.Sub(d.since), 0)), why),
			Evidence: strings.Join(seen, "; "),
			Remedy:   remedy,
			Culprit:  culprit,
		},
	}
}

func without(items []string, unwanted string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return item == unwanted })
}
