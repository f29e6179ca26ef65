package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/cel"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/test/lab"
)

var asRulesManager = fluent.FieldManager("rules")

// rulesOracle holds our verdicts with CEL against the server's strict dry run.
type rulesOracle struct {
	site
	mutex  sync.Mutex
	counts map[string]int
	broken map[string]bool // each message that we and the server gave, by kind
}

// ruleAttempt is an object, and the server's response to it.
type ruleAttempt struct {
	object  *unstructured.Unstructured
	refusal error
}

func newRulesOracle(t *testing.T, cluster *lab.Cluster, crds ...manifest.Document) *rulesOracle {
	t.Helper()
	o := &rulesOracle{site: newSite(t, cluster), counts: map[string]int{}, broken: map[string]bool{}}
	_, err := apply.Apply(t.Context(), o.Client, crds, apply.Options{CRDTimeout: 10 * patience})
	require.NoError(t, err)
	eventually(t, func() error {
		err := o.Refresh(t.Context())
		for _, d := range crds {
			if err == nil {
				_, err = o.publishedSchema(t, storedKind(d))
			}
		}
		return err
	})
	return o
}

func storedKind(d manifest.Document) schema.GroupVersionKind {
	definition := crd.From(d.Object)
	versions := definition.Versions()
	return definition.Defines().
		WithVersion(versions[slices.IndexFunc(versions, func(v crd.Version) bool { return v.Storage })].Name)
}

func (o *rulesOracle) publishedSchema(t *testing.T, kind schema.GroupVersionKind) (*openapi.Schema, error) {
	t.Helper()
	doc, err := o.Cluster().Document(t.Context(), kind.GroupVersion())
	if err != nil {
		return nil, err
	}
	if s := doc.SchemaFor(openapi.GroupVersionKind(kind)); s != nil && !doc.Info().IsV2() {
		return s, nil
	}
	return nil, fmt.Errorf("/openapi/v3 has no %s yet", kind)
}

// explore walks at random among the objects that the server accepts, and tries each step as a create.
// It then stores some of those objects, and tries steps from each as updates.
func (o *rulesOracle) explore(t *testing.T, definition manifest.Document, start *unstructured.Unstructured, steps int) {
	t.Helper()
	kind := storedKind(definition)
	s, err := o.publishedSchema(t, kind)
	if !assert.NoError(t, err) {
		return
	}
	seed := fnv.New64()
	_, _ = seed.Write([]byte(kind.String()))
	g := newObjectGenerator(rand.New(rand.NewPCG(seed.Sum64(), 17)), s)
	objects, strict := o.Kind(kind).Namespace(o.namespace), fluent.Query("fieldValidation", "Strict")

	var creates, updates []ruleAttempt
	var accepted []*unstructured.Unstructured
	for range steps {
		next := g.object(kind)
		if start != nil {
			next = g.mutant(start)
		}
		_, err := objects.Create(t.Context(), next, fluent.DryRun(), strict)
		if creates = append(creates, ruleAttempt{next, err}); err == nil {
			start, accepted = next, append(accepted, next)
		}
	}
	o.compare(t, "create", definition, creates)

	const stored = 4
	for i := range min(stored, len(accepted)) {
		old := accepted[len(accepted)-1-i*len(accepted)/stored].DeepCopy()
		old.SetName(fmt.Sprintf("%s-%d", old.GetName(), i))
		applied, err := objects.Apply(t.Context(), old, asRulesManager)
		if err != nil {
			continue // a rule may ask for one name
		}
		old.SetResourceVersion(applied.GetResourceVersion())
		for range steps / stored {
			next := g.mutant(old) // not applied, for then the server makes null of a mapping or list that is emptied
			_, err := objects.Update(t.Context(), next, fluent.DryRun(), strict)
			updates = append(updates, ruleAttempt{next, err})
		}
	}
	o.compare(t, "update", definition, updates)
}

// compare judges each attempt by the cluster's schema, and by the CRD in the input.
func (o *rulesOracle) compare(t *testing.T, verb string, definition manifest.Document, attempts []ruleAttempt) {
	t.Helper()
	var input []manifest.Document
	for _, a := range attempts {
		input = append(input, manifest.Document{Object: a.object})
	}
	validator := manifest.Validator{Rules: cel.NewRules(), Live: verb == "update", Namespace: o.namespace}
	published, err1 := validator.Validate(t.Context(), o.Cluster(), input)
	given, err2 := validator.Validate(t.Context(), o.Cluster(), append(input, definition))
	withoutRules, err3 := manifest.Validate(t.Context(), o.Cluster(), input)
	if !assert.NoError(t, errors.Join(err1, err2, err3)) {
		return
	}
	assert.Equal(t, manifest.Valid, given[len(input)].Status, given[len(input)])

	o.mutex.Lock()
	defer o.mutex.Unlock()
	for i, a := range attempts {
		ours, outcome := given[i], "disagreements"
		what := fmt.Sprintf("%s of %s: we say %s %v, and the server says %v", verb, asJSONText(a.object), ours.Status,
			ours.Problems, a.refusal)
		switch {
		case ours.Status != published[i].Status:
			assert.Fail(t, "the published schema differs", "%s; by the published schema: %v", what,
				published[i].Problems)
		case ours.Status == manifest.Unchecked && verb == "update" && strings.HasSuffix(ours.Problems[0].Message, "a dry run will show that)"):
			outcome = "unchecked"
		case a.refusal == nil && ours.Status == manifest.Valid:
			outcome = "accepted by both"
		case a.refusal != nil && strings.Contains(a.refusal.Error(), "should be a non-negative integer"):
			outcome = "refused by the server for its scale subresource"
		case a.refusal == nil || ours.Status != manifest.Invalid:
			assert.Fail(t, "the verdicts differ", what)
		case withoutRules[i].Status == manifest.Invalid:
			outcome = "refused by both for its shape"
		case assert.True(t, sameMessages(ours.Problems, a.refusal), what):
			outcome = "refused by both for a rule"
			for _, problem := range ours.Problems {
				o.broken[ours.Kind+problem.Message] = true
			}
		}
		o.counts[verb+": "+outcome]++
	}
}

func asJSONText(object *unstructured.Unstructured) string {
	data, _ := object.MarshalJSON()
	return strings.TrimSpace(string(data))
}

// sameMessages allows for the server, which says a thing once, and drops the message of a rule whose reason is "duplicate".
func sameMessages(problems []manifest.Problem, refusal error) bool {
	var status apierrors.APIStatus
	if !errors.As(refusal, &status) || status.Status().Details == nil {
		return false
	}
	causes := status.Status().Details.Causes
	same := func(p manifest.Problem, c metav1.StatusCause) bool {
		return strings.HasSuffix(c.Message, p.Message) || c.Type == metav1.CauseTypeFieldValueDuplicate
	}
	for _, p := range problems {
		if !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool { return same(p, c) }) {
			return false
		}
	}
	return !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool {
		return !slices.ContainsFunc(problems, func(p manifest.Problem) bool { return same(p, c) })
	})
}

func TestRulesAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	fixture := read(t, testkit.Path("manifests/rules.yaml"))
	o := newRulesOracle(t, faulty(t, newest()), fixture[1])
	steps := 200
	if *exhaustive {
		steps = 3000
	}
	o.explore(t, fixture[1], fixture[0].Object, steps)
	t.Log(o.counts)
	for _, verb := range []string{"create", "update"} {
		assert.Positive(t, o.counts[verb+": accepted by both"])
		assert.Positive(t, o.counts[verb+": refused by both for a rule"])
	}

	t.Run("the command", func(t *testing.T) {
		_, err := o.in("ovens.kitchen.example.com").Apply(t.Context(), fixture[0].Object, asRulesManager)
		require.NoError(t, err)
		changed := filepath.Join(t.TempDir(), "oven.yaml")
		require.NoError(t, os.WriteFile(
			changed,
			bytes.Replace(testkit.Read(t, fixture[0].File), []byte("fuel: gas"), []byte("fuel: power"), 1),
			0o600,
		))
		verdict := func(user string, exit int, args ...string) manifest.Result {
			return command[map[string][]manifest.Result](t, o.cluster.Config(user), exit, append([]string{"validate", "-f", changed}, args...)...)["results"][0]
		}
		assert.Equal(t, []manifest.Problem{{Field: "spec.fuel", Line: 7, Message: "the fuel is immutable"}},
			verdict(lab.Admin, 1, "-n", o.namespace).Problems)
		assert.Equal(t, manifest.Valid, verdict(lab.Admin, 0).Status, "it is new in another namespace")
		assert.Equal(t, manifest.Unchecked, verdict(lab.Nobody, 0, "-n", o.namespace).Status)
	})
}

func TestRulesAgreeWithTheServerAfterACRDIsTightened(t *testing.T) {
	t.Parallel()
	text := strings.ReplaceAll(string(testkit.Read(t, testkit.Path("manifests/rules.yaml"))), "kitchen.", "bakery.")
	fixture := documents(t, text)
	o := newRulesOracle(t, faulty(t, newest()), fixture[1])
	ovens, old := o.Kind(storedKind(fixture[1])).Namespace(o.namespace), fixture[0].Object
	_, err := ovens.Apply(t.Context(), old, asRulesManager)
	require.NoError(t, err)

	tight := documents(t, strings.NewReplacer(
		"duration('2h')", "duration('1m')",
		"maxLength: 8", "maxLength: 1",
		"maxLength: 16", "maxLength: 3",
		"self > 0.0", "self > 4.5",
		"[gas, wood", "[wood",
	).Replace(text))[1]
	_, err = apply.Apply(t.Context(), o.Client, []manifest.Document{tight}, apply.Options{})
	require.NoError(t, err)
	var s *openapi.Schema
	eventually(t, func() error {
		err := o.Refresh(t.Context())
		if err == nil {
			s, err = o.publishedSchema(t, storedKind(tight))
		}
		if err == nil && *s.Properties["spec"].Properties["serial"].MaxLength != 1 {
			err = errors.New("the old schema is still published")
		}
		return err
	})
	g := newObjectGenerator(rand.New(rand.NewPCG(1, 17)), s)
	var updates []ruleAttempt
	for range 150 {
		next := g.mutant(old)
		_, err := ovens.Apply(t.Context(), next, asRulesManager, fluent.DryRun())
		updates = append(updates, ruleAttempt{next, err})
	}
	o.compare(t, "update", tight, updates)
	t.Log(o.counts)
	assert.Positive(t, o.counts["update: accepted by both"])
}

func TestRulesAgreeWithTheServerOnTheCorpus(t *testing.T) {
	var crds []manifest.Document
	generated := 0
	t.Setenv("GODEBUG", "urlstrictcolons=0") // isURL as in the Go that the server was built with
	for _, d := range read(t, testkit.Corpus(t, "crds")) {
		if crd.From(d.Object) == nil || !strings.Contains(asJSONText(d.Object), "x-kubernetes-validations") {
			continue
		}
		if strings.Contains(d.File, "upjet") { // hundreds, whose rules are all alike
			if generated++; generated%10 != 0 {
				continue
			}
		}
		unstructured.RemoveNestedField(d.Object.Object, "spec", "conversion") // its webhook is not here
		crds = slices.DeleteFunc(crds, func(other manifest.Document) bool {
			return other.Object.GetName() == d.Object.GetName()
		})
		crds = append(crds, d)
	}
	o := newRulesOracle(t, private(t, "1.34"), crds...)
	var walks errgroup.Group
	walks.SetLimit(4)
	for _, d := range crds {
		steps := min(40+10*strings.Count(asJSONText(d.Object), `"rule":`), 600)
		walks.Go(func() error { o.explore(t, d, nil, steps); return nil })
	}
	require.NoError(t, walks.Wait())
	t.Logf("%d CRDs, %d different messages: %v", len(crds), len(o.broken), o.counts)
	assert.NotEmpty(t, o.broken)
}
