package ready_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/ready"
	"github.com/kubefluent/kubefluent/internal/crd"
)

const isReady = "^ready$"

// judge knows a schema with conditions, of which one is a default, and a storage class that binds late.
var judge = ready.Judge{
	Schema: func() (fields.Shape, error) {
		return fields.ShapeOfCustomResource(
			crd.ParseSchema([]byte(`{"type":"object","properties":{"status":{"type":"object",
			"default":{"conditions":[{"type":"Waiting","status":"Unknown"}]},"properties":{"conditions":{"type":"array"}}}}}`)),
		), nil
	},
	BindsLate: func(class string) (bool, error) {
		if class == "hidden" {
			return false, errors.New("forbidden")
		}
		return class == "late", nil
	},
}

func verdict(t *testing.T, j ready.Judge, content string) string {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+content+"}"), object), content)
	switch reason := j.WhyNot(object); {
	case reason == nil:
		return "ready"
	case ready.IsHopeless(reason):
		return "hopeless: " + reason.Error()
	default:
		return "waiting: " + reason.Error()
	}
}

func TestWhatKstatusCallsReadyTooSoonOrNever(t *testing.T) {
	const (
		job        = "apiVersion: batch/v1, kind: Job, "
		apiService = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
		claim      = "apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}, "
		going      = `metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}, `
		complete   = `status: {conditions: [{type: Complete, status: "True"}]}`
	)
	for object, want := range map[string]string{
		job + `status: {startTime: "2020-01-01T00:00:00Z", active: 1}`: "^waiting",
		job + complete: isReady,
		job + `status: {conditions: [{type: Failed, status: "True"}]}`:                                             "^hopeless",
		job + `spec: {suspend: true}`:                                                                              isReady,
		job + going + complete:                                                                                     "^waiting: it is being deleted",
		job + going + "spec: {ttlSecondsAfterFinished: 0}, " + complete:                                            isReady,
		job + going + "spec: {ttlSecondsAfterFinished: 0}":                                                         "^waiting: it is being deleted",
		apiService + `status: {conditions: [{type: Available, status: "False"}]}`:                                  "^waiting",
		apiService + `status: {conditions: [{type: Available, status: "True"}]}`:                                   isReady,
		`apiVersion: v1, kind: Pod, status: {phase: Failed}`:                                                       "^hopeless",
		`apiVersion: v1, kind: Pod, status: {phase: Succeeded}`:                                                    isReady,
		claim + "spec: {storageClassName: late}":                                                                   isReady,
		claim + "spec: {storageClassName: early}":                                                                  "^waiting",
		claim + "spec: {storageClassName: hidden}":                                                                 "^waiting: .* forbidden",
		claim + "spec: {storageClassName: late}, metadata: {annotations: {volume.kubernetes.io/selected-node: a}}": "^waiting",
	} {
		assert.Regexp(t, want, verdict(t, judge, object), object)
	}
}

func is(conditionType, status string, rest ...string) string {
	return fmt.Sprintf("{type: %s, status: %q, %s}", conditionType, status, append(rest, "")[0])
}

func TestWhatRealControllersWrite(t *testing.T) {
	const early, late = `lastTransitionTime: "2020-01-01T00:00:00Z"`, `lastTransitionTime: "2021-01-01T00:00:00Z"`
	yes, no := is("Ready", "True"), is("Ready", "False")
	with := func(conditions ...string) (list string) {
		for _, condition := range conditions {
			list += condition + ", "
		}
		return "conditions: [" + list + "]"
	}
	for status, want := range map[string]string{
		"":                                  `^waiting: .* not reported on it yet; .* \(--for Thing:ready=true\)`,
		with(is("Waiting", "Unknown")):      "not reported on it yet",
		with(is("Active", "False")):         isReady,
		with(yes):                           isReady,
		with(no):                            "^waiting: Ready=False",
		with(is("Ready", "Unknown")):        "^waiting",
		with("{type: Ready, status: true}"): isReady,

		"observedGeneration: 2":                                                 isReady,
		"observedGeneration: -1":                                                "not reported on generation 2",
		`observedGeneration: "2", ` + with(yes):                                 isReady,
		`observedGeneration: "1", ` + with(yes):                                 "not reported on generation 2",
		"observedGeneration: 7d5f, " + with(yes):                                isReady,
		with(is("Ready", "True", "observedGeneration: 1"), is("Other", "True")): "not reported on generation 2",
		with(is("Accepted", "True", "observedGeneration: 1")):                   "not reported on generation 2",

		with(is("Accepted", "True"), is("Programmed", "False", "observedGeneration: 1")): "not reported on generation 2",
		with(yes, is("Programmed", "False", "observedGeneration: 1")):                    isReady,

		with(no, yes): isReady,
		with(yes, no): "^waiting",
		with(is("Ready", "True", late), is("Ready", "False", early)): isReady,
		with(is("Ready", "False", late), is("Ready", "True", early)): "^waiting",

		with(is("Accepted", "False", "reason: Invalid, message: no class")): "^waiting: Accepted=False, Invalid: no class",
		with(is("Accepted", "True"), is("Programmed", "Unknown")):           "^waiting: Programmed",
		with(is("Available", "True"), is("Reconciled", "False")):            "^waiting: Reconciled",
		with(is("Available", "Degraded"), is("Reconciled", "True")):         "^waiting: Available=Degraded",
		with(is("Available", "True"), is("Degraded", "True")):               "^waiting: Degraded",
		with(yes, is("Available", "False")):                                 isReady,
		with(yes, is("Synced", "False")):                                    "^waiting: Synced",
		with(yes, is("Failed", "True")):                                     "^waiting: Failed",
		with(yes, is("Failed", "True", "observedGeneration: 1")):            isReady,
		with(yes, is("Reconciling", "True")):                                "^waiting: Reconciling",
		with(no, is("Stalled", "True")):                                     "^hopeless",

		"phase: Running":              isReady,
		"phase: Provisioning":         "^waiting: it says that it is Provisioning",
		"phase: Failed, " + with(yes): "^waiting: it says that it is Failed",
		"state: errored":              "^waiting",
		"health: {status: Healthy}":   isReady,
		"health: {status: Degraded}":  "^waiting",
		"health: {status: Healthy}, " + with("{type: SyncError, message: no}"): "^waiting: SyncError",
		"ready: true":                                   isReady,
		"observedGeneration: 2, ready: false":           "^waiting",
		"observedGeneration: 2, errorMessage: no quota": "^waiting: .* no quota",

		with(is("Accepted", "True")) + ", listeners: [{}, {" + with(is("ResolvedRefs", "False")) + "}]": "^waiting: in item 1 of status.listeners: ResolvedRefs",
		with(yes) + ", conditionStatus: {ready: false}":                                                 "^waiting",
	} {
		object := "apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {" + status + "}"
		assert.Regexp(t, want, verdict(t, judge, object), status)
	}
}

func TestARouteIsReadyWhenEachParentHasAcceptedIt(t *testing.T) {
	noConditions := ready.Judge{Schema: func() (fields.Shape, error) { return fields.Shape{}, nil }}
	parent := func(status string, generation int) string {
		return fmt.Sprintf("{conditions: [%s]}, ",
			is("Accepted", status, fmt.Sprint("observedGeneration: ", generation)))
	}
	for parents, want := range map[string]string{
		"":                                     "0 of its 2 parents",
		parent("True", 2):                      "1 of its 2 parents",
		parent("True", 2) + parent("True", 1):  "1 of its 2 parents",
		parent("True", 2) + parent("False", 2): "Accepted=False",
		parent("True", 2) + parent("True", 2) + parent("False", 1): isReady,
	} {
		const route = "apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {generation: 2}, spec: {parentRefs: [{}, {}]}"
		assert.Regexp(t, want, verdict(t, noConditions, route+", status: {parents: ["+parents+"]}"), parents)
	}
}

func TestAnExpressionDecidesOnceTheGenerationIsObserved(t *testing.T) {
	own := ready.Judge{Expression: func(self map[string]any) (bool, error) {
		return fields.MapAt(self, "status")["phase"] == "Pending", nil
	}}
	for status, want := range map[string]string{
		"phase: Pending":                        isReady,
		"phase: Running":                        "kubefluent/ready is false",
		"phase: Pending, observedGeneration: 1": "not reported on generation 2",
	} {
		assert.Regexp(t, want,
			verdict(t, own, "apiVersion: a.io/v1, kind: A, metadata: {generation: 2}, status: {"+status+"}"))
	}
}
