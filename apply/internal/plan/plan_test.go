package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
	"github.com/kubefluent/kubefluent/internal/crd"
)

// script is an object, the server's refusals, and the steps that must follow. Any other reply is a success.
type script struct {
	// kind is "API_VERSION KIND". The default is a custom one.
	kind string
	// manifest and live are the content beside the metadata. There is no live object if live is "".
	manifest, live string
	// option is one annotation that is set to "true", or else the annotations as they are written.
	option string
	// managers own fields of the live object, each as "NAME OPERATION API_VERSION FIELDS".
	managers []string
	facts    Facts
	// refusals are the errors for the steps of each purpose, in turn.
	refusals map[Purpose][]error
	// rival is set if another run creates the live object again after it is deleted.
	rival bool

	steps []Purpose
	// want is in the action, the warnings or the error.
	want string
	// sent is in the body of some step.
	sent string
}

const (
	oursSize   = `us Apply a.io/v1 {"f:size":{}}`
	helmsExtra = `helm Update a.io/v1 {"f:size":{},"f:extra":{}}`
)

func internal(message string) error {
	return apierrors.NewInternalError(errors.New(message))
}

func invalid(path, message string) error {
	return apierrors.NewInvalid(
		schema.GroupKind{},
		"a",
		field.ErrorList{field.Invalid(field.NewPath(path), 1, message)},
	)
}

func conflictWith(manager string) error {
	detail := metav1.StatusCause{
		Type:    metav1.CauseTypeFieldManagerConflict,
		Message: fmt.Sprintf("conflict with %q", manager),
	}
	return apierrors.NewApplyConflict([]metav1.StatusCause{detail}, "Apply failed")
}

var (
	errChanged   = apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("it has changed"))
	errExists    = apierrors.NewAlreadyExists(schema.GroupResource{}, "a")
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("no"))
	errImmutable = invalid("size", "field is immutable")
	errPolicy    = &apierrors.StatusError{ErrStatus: metav1.Status{
		Code:    http.StatusUnprocessableEntity,
		Reason:  metav1.StatusReasonInvalid,
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Message: "a policy says that size is immutable"}}},
		Message: "denied",
	}}
)

// update is the common case: our own field gets another value.
func update(s script) script {
	s.manifest, s.live = cmp.Or(s.manifest, "size: 2"), cmp.Or(s.live, "size: 1")
	if s.managers == nil {
		s.managers = []string{oursSize}
	}
	return s
}

func failing(purpose Purpose, errs ...error) map[Purpose][]error {
	return map[Purpose][]error{purpose: errs}
}

// refusedUpdate is an update that may be recreated, and one more refusal.
func refusedUpdate(purpose Purpose, err error, want string, steps ...Purpose) script {
	refusals := map[Purpose][]error{toApply: {errImmutable}}
	refusals[purpose] = append(refusals[purpose], err)
	return update(
		script{option: "recreate", refusals: refusals, steps: append([]Purpose{toApply}, steps...), want: want},
	)
}

var (
	merging    = []Purpose{toValidate, toMerge, toRecord}
	fallingTo  = append([]Purpose{toApply}, merging...)
	recreating = []Purpose{toSpareOthers, toTryReplacement, toDelete, toAwaitGone, toApply}
)

var scripts = map[string]script{
	"new": {
		manifest: "size: 1",
		steps:    []Purpose{toApply},
		want:     "created",
		sent:     `"resourceVersion":"1"`,
	},
	"new, in a set": {
		manifest: "size: 1",
		facts:    Facts{SetID: "s"},
		steps:    []Purpose{toJoin, toApply},
		want:     "created",
	},
	"unchanged": update(script{manifest: "size: 1", want: "unchanged"}),
	"changed":   update(script{steps: []Purpose{toApply}, want: "configured"}),
	"changed, in a set": update(
		script{facts: Facts{SetID: "s"}, steps: []Purpose{toJoin, toApply}, want: "configured", sent: `"uid":"u"`},
	),
	"create-only": update(script{option: "create-only", facts: Facts{SetID: "s"}, want: "unchanged"}),
	"an ignored field": update(script{
		option: "kubefluent/ignore-fields: size",
		steps:  []Purpose{toApply},
		want:   "configured",
		sent:   `"size":1`,
	}),
	"the claim is lost": {
		manifest: "size: 1",
		facts:    Facts{SetID: "s"},
		refusals: failing(toJoin, errChanged),
		steps:    []Purpose{toJoin},
		want:     "changed",
	},
	"a rival's conflict": update(script{
		refusals: failing(toApply, conflictWith("rival")),
		steps:    []Purpose{toApply},
		want:     `leave them to "rival"`,
	}),

	// routes
	"no longer headless": update(script{
		kind: "v1 Service", option: "recreate", manifest: "spec: {type: ClusterIP}", live: "spec: {clusterIP: None}",
		managers: []string{`us Apply v1 {"f:spec":{"f:clusterIP":{}}}`}, steps: recreating, want: "recreated",
	}),
	"a takeover's dry run": update(script{
		live:     "size: 1, extra: 1",
		managers: []string{helmsExtra},
		facts:    Facts{DryRun: true, TakeOver: []string{"helm"}},
		steps:    []Purpose{toValidate, toMerge},
		want:     "configured",
		sent:     `"extra":null`,
	}),
	"1.17": update(script{
		facts: Facts{Release: 17},
		steps: []Purpose{toValidate, toTryMerge, toMerge, toRecord},
		want:  "configured",
	}),
	"1.28": update(script{
		facts: Facts{Release: 28},
		steps: []Purpose{toValidate, toTryMerge, toMerge, toRecord},
		want:  "configured",
	}),
	"1.29": update(script{facts: Facts{Release: 29}, steps: []Purpose{toTryInVain, toApply}, want: "configured"}),
	"1.31": update(script{facts: Facts{Release: 31}, steps: []Purpose{toApply}, want: "configured"}),
	"an emptied map": update(script{
		manifest: "spec: {}",
		live:     "spec: {a: 1}",
		managers: []string{`us Apply a.io/v1 {"f:spec":{"f:a":{}}}`},
		steps:    merging,
		want:     "configured",
	}),
	"an autoscaler's other version": update(script{
		kind: "autoscaling/v2 HorizontalPodAutoscaler", managers: []string{`us Apply autoscaling/v1 {"f:size":{}}`},
		steps: []Purpose{toTryAcross, toValidate, toTryMerge, toMerge, toRecord}, want: "configured",
	}),
	"an empty list": update(script{
		kind: "v1 ConfigMap", manifest: "size: 2, list: []", managers: []string{`us Apply v1 {"f:size":{}}`},
		steps: []Purpose{toTryInVain, toApply}, want: "configured",
	}),
	"an APIService on 1.17": {
		kind:     "apiregistration.k8s.io/v1 APIService",
		manifest: "size: 1",
		facts:    Facts{Release: 17},
		steps:    merging,
		want:     "panics",
	},

	// remedies
	"our own update": update(
		script{refusals: failing(toApply, conflictWith("us")), steps: []Purpose{toApply, toApply}, want: "configured"},
	),
	"a race": update(
		script{refusals: failing(toApply, errChanged), steps: []Purpose{toApply, toRead, toApply}, want: "configured"},
	),
	"a race to create": {
		manifest: "size: 1",
		refusals: failing(toApply, conflictWith("rival")),
		steps:    []Purpose{toApply, toRead, toApply},
		want:     "created",
	},
	"a guard in the way": {
		manifest: "size: 1",
		refusals: failing(toApply, invalid("metadata.resourceVersion", "no")),
		steps:    fallingTo,
		want:     "created",
	},
	"no apply": {
		manifest: "size: 1",
		refusals: failing(toApply, internal("no serializer defined")),
		steps:    fallingTo,
		want:     "no server-side apply",
	},
	"misread replicas": {
		manifest: "size: 1",
		refusals: failing(toApply, internal("is of the type float64, expected int64")),
		steps:    fallingTo,
		want:     "misreads",
	},
	"a repeated key": {
		manifest: "size: 1",
		refusals: failing(toApply, internal("failed to create typed patch object: duplicate entries")),
		steps:    fallingTo,
		want:     "repeats a key",
	},
	"a misread manifest": {
		manifest: "size: 1",
		refusals: failing(toApply, internal("failed to create typed patch object: no key")),
		steps:    fallingTo,
		want:     "some valid manifests",
	},
	"an undeclared field": {
		manifest: "size: 1",
		refusals: failing(toApply, internal("failed to create typed patch object: field not declared in schema")),
		steps:    []Purpose{toApply},
		want:     "not declared",
	},
	"an endless race": update(script{
		refusals: failing(toApply, slices.Repeat([]error{errChanged}, 99)...), want: "it has changed",
		steps: append([]Purpose{toApply}, slices.Repeat([]Purpose{toRead, toApply}, maxConflicts-1)...),
	}),
	"our own old version": update(script{
		managers: []string{`us Apply a.io/v0 {"f:size":{}}`}, refusals: failing(toApply, internal("failed to convert")),
		steps: []Purpose{toApply, toHandOver, toApply}, want: "configured",
	}),
	"another's version that cannot be converted": update(script{
		managers: []string{
			oursSize,
			`rival Update a.io/v0 {"f:extra":{}}`,
		},
		refusals: failing(toApply, internal("failed to convert")),
		steps:    []Purpose{toApply},
		want:     "failed to convert",
	}),
	"another's version that lacks a field": update(script{
		managers: []string{
			oursSize,
			`rival Update a.io/narrow {"f:extra":{}}`,
		},
		refusals: failing(toApply, internal("field not declared in schema")),
		steps:    []Purpose{toApply, toHandOver, toApply},
		want:     "a.io/narrow, which lacks a field",
	}),
	"a dead webhook with a telling name": update(script{
		managers: []string{
			oursSize,
			`rival Update a.io/narrow {"f:extra":{}}`,
		},
		steps: []Purpose{toApply},
		want:  "failed calling",
		refusals: failing(
			toApply,
			internal(`failed calling webhook "conversion-check.example.com": failed to convert`),
		),
	}),
	"a version that is gone": update(script{
		managers: []string{
			oursSize,
			`rival Update a.io/gone {"f:extra":{}}`,
		},
		steps: []Purpose{toHandOver, toApply},
		want:  "named a.io/gone",
	}),
	"another's field in the way": update(script{
		live:     "size: 1, extra: 1",
		managers: []string{`us Apply a.io/v1 {"f:size":{},"f:extra":{}}`, `rival Update a.io/v1 {"f:extra":{}}`},
		option:   "recreate",
		refusals: failing(toApply, invalid("extra", "may not be set")),
		steps:    []Purpose{toApply, toTryRemoval},
		want:     `extra, owned by "rival"`,
	}),
	"a merge that contests a field": update(script{
		managers: []string{
			`rival Update a.io/v1 {"f:size":{}}`,
		},
		facts: Facts{Release: 17},
		steps: []Purpose{toValidate, toTryMerge},
		want:  `leave them to "rival"`,
	}),
	"a race to record": {
		manifest: "size: 1",
		refusals: map[Purpose][]error{toApply: {internal("no serializer defined")}, toRecord: {errChanged}},
		steps:    append(slices.Clone(fallingTo), toReread, toRecord),
		want:     "created",
	},

	// takeovers
	"Helm's leftover": update(script{
		live:     "size: 2, extra: 1",
		managers: []string{oursSize, helmsExtra},
		steps:    []Purpose{toTryDefaults},
		want:     "(--take-over helm) that stays: extra",
		sent:     `{"extra":null}`, // with no resourceVersion, so that a controller's write does not fail the trial
	}),
	"a shared field that leaves": update(script{
		live:     "size: 2, extra: 1",
		managers: []string{`us Apply a.io/v1 {"f:size":{},"f:extra":{}}`, `rival Apply a.io/v1 {"f:extra":{}}`},
		steps:    []Purpose{toApply, toTryDefaults},
		want:     "(--take-over rival) that stays: extra",
	}),
	"a controller's own field": update(script{
		live:     "size: 2, extra: 1",
		managers: []string{oursSize, `rival Update a.io/v1 {"f:extra":{}}`},
		want:     "unchanged",
	}),
	"taken from Helm": update(script{
		managers: []string{
			helmsExtra,
		},
		facts: Facts{TakeOver: []string{"helm"}},
		steps: []Purpose{toHandOver, toApply},
		want:  "configured",
	}),
	"taken from Helm in vain": update(script{
		managers: []string{
			helmsExtra,
		},
		facts:    Facts{TakeOver: []string{"helm"}},
		refusals: failing(toApply, errForbidden),
		steps:    []Purpose{toHandOver, toApply, toHandBack},
		want:     "forbidden",
		sent:     `"manager":"helm"`,
	}),

	// recreating
	"immutable": update(script{refusals: failing(toApply, errImmutable), steps: []Purpose{toApply}, want: "immutable"}),
	"recreated": refusedUpdate(toTryReplacement, errExists, "recreated", recreating...),
	"with a dependent": refusedUpdate(
		toSpareOthers,
		errors.New("b would go"),
		"not recreated, because b would go",
		recreating[:1]...),
	"the new one is refused": refusedUpdate(
		toTryReplacement,
		errForbidden,
		"the new object would be refused",
		recreating[:2]...),
	"the delete is refused": refusedUpdate(toDelete, errForbidden, "deleting it, to recreate it", recreating[:3]...),
	"changed before a delete": refusedUpdate(
		toDelete,
		errChanged,
		"configured",
		toSpareOthers,
		toTryReplacement,
		toDelete,
		toRead,
		toApply,
	),
	"it does not go": refusedUpdate(
		toAwaitGone,
		errors.New("held"),
		"it was deleted, to be recreated",
		recreating[:4]...),
	"the create fails": refusedUpdate(toApply, errForbidden, "it was deleted, to be recreated", recreating...),
	"another run has created it again": update(script{
		option:   "recreate",
		refusals: failing(toApply, errImmutable, errExists, errImmutable),
		steps:    slices.Concat([]Purpose{toApply}, recreating, []Purpose{toRead, toApply}),
		want:     "recreated once in this run already",
		rival:    true,
	}),
	"in its own words": update(script{
		option:   "recreate",
		refusals: failing(toApply, invalid("size", "leave it be")),
		steps:    append([]Purpose{toApply}, recreating...),
		want:     "recreated",
	}),
	"refused by a policy": update(
		script{option: "recreate", refusals: failing(toApply, errPolicy), steps: []Purpose{toApply}, want: "denied"},
	),
	"refused for its metadata": update(script{
		option:   "recreate",
		refusals: failing(toApply, invalid("metadata.uid", "field is immutable")),
		steps:    []Purpose{toApply},
		want:     "uid",
	}),
	"marked to keep": update(script{
		option:   `kubefluent/recreate: "true", helm.sh/resource-policy: keep`,
		refusals: failing(toApply, errImmutable),
		steps:    []Purpose{toApply},
		want:     "marked to keep",
	}),
	"a claim": update(script{
		kind:     "v1 PersistentVolumeClaim",
		option:   "recreate",
		refusals: failing(toApply, errImmutable),
		steps:    []Purpose{toApply},
		want:     "data would go",
	}),
	"a StatefulSet that deletes its claims": update(script{
		kind:     "apps/v1 StatefulSet",
		option:   "recreate",
		live:     "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}",
		refusals: failing(toApply, errImmutable),
		steps:    []Purpose{toApply},
		want:     "deletes its claims",
	}),
	"recreated in a set's dry run": update(script{
		option:   "recreate",
		facts:    Facts{SetID: "s", DryRun: true},
		refusals: failing(toApply, errImmutable),
		want:     "recreated",
		steps:    []Purpose{toJoin, toApply, toSpareOthers, toTryReplacement, toStayInSet, toDelete, toPreview},
	}),
	"a pinned node port": update(script{
		kind:     "v1 Service",
		option:   "recreate",
		manifest: "spec: {ports: [{nodePort: 1}, {nodePort: 2}]}",
		live:     "spec: {ports: [{nodePort: 1}]}",
		refusals: failing(toApply, errImmutable),
		steps:    append([]Purpose{toApply}, recreating...),
		want:     "recreated",
		sent:     `"ports":[{},{"nodePort":2}]`,
	}),
}

func (s script) object(t *testing.T, metadata, content string) *unstructured.Unstructured {
	t.Helper()
	apiVersion, kind, _ := strings.Cut(cmp.Or(s.kind, "a.io/v1 Thing"), " ")
	object := &unstructured.Unstructured{}
	written := fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: a, %s}, %s}", apiVersion, kind, metadata,
		content)
	require.NoError(t, yaml.Unmarshal(written, object))
	return object
}

func (s script) start(t *testing.T) (prepare.Desired, Facts, *unstructured.Unstructured) {
	t.Helper()
	facts, metadata := s.facts, ""
	facts.FieldManager, facts.Kind.Shape = "us", func() fields.Shape { return fields.Shape{} }
	facts.CRD = func() *crd.Definition {
		definition := &crd.Definition{}
		narrow := &crd.Validation{
			OpenAPIV3Schema: []byte(`{"type":"object","properties":{"extra":{"type":"integer"}}}`),
		}
		definition.Spec.Versions = []crd.Version{{Name: "v0"}, {Name: "v1"}, {Name: "narrow", Schema: narrow}}
		return definition
	}
	if strings.Contains(s.option, ":") {
		metadata = "annotations: {" + s.option + "}"
	} else if s.option != "" {
		metadata = `annotations: {kubefluent/` + s.option + `: "true"}`
	}
	desired, err := prepare.Object(s.object(t, metadata, s.manifest), facts.Kind, prepare.Settings{})
	require.NoError(t, err)
	if s.live == "" {
		return desired, facts, nil
	}
	var entries []string
	for _, manager := range s.managers {
		parts := strings.Fields(manager)
		const format = "{manager: %s, operation: %s, apiVersion: %s, fieldsV1: %s}"
		entries = append(entries, fmt.Sprintf(format, parts[0], parts[1], parts[2], parts[3]))
	}
	return desired, facts, s.object(t, `uid: u, resourceVersion: "7", managedFields: [`+strings.Join(entries, ", ")+`]`,
		s.live)
}

// succeed returns what a server that accepts everything would, and the step's body.
func succeed(t *testing.T, step Step, stored *unstructured.Unstructured) (*unstructured.Unstructured, []byte) {
	t.Helper()
	body := step.MergePatch
	switch step.Verb {
	case Get:
		return stored, nil
	case Apply, Create:
		body, _ = step.Object.MarshalJSON()
	case Patch:
	default:
		return nil, nil
	}
	original := []byte(`{"metadata":{"uid":"new","managedFields":[]}}`)
	if stored != nil && step.Verb != Create {
		original, _ = stored.MarshalJSON()
	}
	patched, err := jsonpatch.MergePatch(original, body)
	require.NoError(t, err)
	result := &unstructured.Unstructured{}
	require.NoError(t, result.UnmarshalJSON(patched))
	if step.Purpose == toMerge {
		merger := metav1.ManagedFieldsEntry{Manager: step.Manager, Operation: metav1.ManagedFieldsOperationUpdate}
		result.SetManagedFields(append(result.GetManagedFields(), merger))
	}
	return result, body
}

// play returns the steps after the first read, how the plan has ended, and all that it has sent.
func (s script) play(t *testing.T) (steps []Step, ending, sent string) {
	t.Helper()
	desired, facts, stored := s.start(t)
	refusals, untouched := maps.Clone(s.refusals), desired.Object.DeepCopy()
	defer func() { assert.Equal(t, untouched, desired.Object) }()
	for history := (History{}); ; {
		step, err := Next(desired, facts, history)
		again, _ := Next(desired, facts, history)
		assert.Equal(t, step.Object, again.Object, "the same arguments give the same step")
		switch {
		case err != nil:
			return steps[1:], err.Error(), sent
		case step.Verb == Done:
			return steps[1:], fmt.Sprint(step.Outcome.Action, step.Outcome.Warnings), sent
		}
		result, body := succeed(t, step, stored)
		reply := Reply{Object: result}
		if errs := refusals[step.Purpose]; len(errs) > 0 {
			reply, refusals[step.Purpose] = Reply{Err: errs[0]}, errs[1:]
		} else if step.stores() && !facts.DryRun && (step.Verb != Delete || !s.rival) {
			stored = result
		}
		steps, sent, history = append(steps, step), sent+string(body), append(history, Exchange{step, reply})
	}
}

func TestEachSpecialCase(t *testing.T) {
	reasons, endings := sets.New[string](), ""
	for name, s := range scripts {
		t.Run(name, func(t *testing.T) {
			steps, ending, sent := s.play(t)
			var purposes []Purpose
			for _, step := range steps {
				purposes = append(purposes, step.Purpose)
				reasons.Insert(step.Why)
			}
			endings += ending
			assert.Equal(t, s.steps, purposes)
			assert.Contains(t, ending, s.want)
			assert.Contains(t, sent, s.sent)
		})
	}
	for _, r := range routes {
		assert.True(t, reasons.Has(r.why), "no script takes the route: %s", r.why)
	}
	for _, r := range remedies {
		assert.True(t, reasons.Has(r.why), "no script needs the remedy: %s", r.why)
	}
	for _, f := range fallbacks {
		assert.Contains(t, endings, f.reason, "no script falls back")
	}
}

func TestAForeseenObjectHasTheManifestAndWhatOthersOwn(t *testing.T) {
	s := update(script{live: "size: 1, gone: 1, extra: 1"})
	s.managers = []string{`us Apply a.io/v1 {"f:size":{},"f:gone":{}}`, `rival Update a.io/v1 {"f:extra":{}}`}
	done, err := Foresee(s.start(t))
	require.NoError(t, err)
	assert.Equal(t, Configured, done.Action)
	assert.Equal(t, map[string]any{"size": int64(2), "extra": int64(1)}, fields.Ownable(done.After.Object))

	s.manifest = "extra: 2"
	_, err = Foresee(s.start(t))
	assert.ErrorContains(t, err, `leave them to "rival"`)
}
