package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/cel"
	"github.com/kubefluent/kubefluent/test/lab"
)

// schemaChanges are what a mutant sets in one schema of a CRD. Each is right in some places, and wrong in others.
var schemaChanges = []string{
	`{type: null}`,
	`{type: object}`,
	`{type: array}`,
	`{type: string}`,
	`{type: "null"}`,
	`{required: null}`,
	`{nullable: true}`,
	`{default: a}`,
	`{default: 1}`,
	`{default: {}}`,
	`{default: []}`,
	`{default: {bogus: 1}}`,
	`{default: null}`,
	`{maxLength: null, maxItems: null, maxProperties: null, enum: null}`,
	`{uniqueItems: true}`,
	`{pattern: "(?!a)"}`,
	`{$ref: a}`,
	`{format: k8s-short-name, default: A_B}`,
	`{format: int32, default: 4294967296}`,
	`{enum: [a], default: b}`,
	`{additionalProperties: false}`,
	`{additionalProperties: {type: string}}`,
	`{anyOf: [{type: string}]}`,
	`{not: {required: [a]}}`,
	`{x-kubernetes-list-type: set}`,
	`{x-kubernetes-list-type: map}`,
	`{x-kubernetes-list-type: bag}`,
	`{x-kubernetes-map-type: atomic}`,
	`{x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}`,
	`{x-kubernetes-embedded-resource: true}`,
	`{x-kubernetes-int-or-string: true}`,
	`{x-kubernetes-preserve-unknown-fields: true}`,
	`{x-kubernetes-preserve-unknown-fields: false}`,
}

// ruleChanges are the rules that a mutant sets. Among them is a function of each release that added some.
var ruleChanges = []string{
	`{rule: self == oldSelf}`,
	`{rule: self.size() > 0}`,
	`{rule: "self +"}`,
	`{rule: "1"}`,
	`{rule: ""}`,
	`{rule: has(self.bogus)}`,
	`{rule: "self.all(x, self.all(y, x == y))"}`,
	`{rule: "self.matches('^(a|b|c|d|e|f|g|h)+$')"}`,
	`{rule: "false"}`,
	`{rule: "true", messageExpression: "1"}`,
	`{rule: "true", reason: Later}`,
	`{rule: "true", fieldPath: .name}`,
	`{rule: "true", optionalOldSelf: true}`,
	`{rule: "isQuantity('1')"}`,
	`{rule: "sets.contains([1], [1])"}`,
	`{rule: "isIP('::1')"}`,
	`{rule: "format.named('a').hasValue() || true"}`,
	`{rule: "[1].all(i, v, v > i)"}`,
	`{rule: "isSemver('1.0.0')"}`,
	`{rule: "[1].distinct() == [1]"}`,
	`{rule: "[1].includes(1)"}`,
	`{rule: "self.metadata.name.matches(self.metadata.name)"}`,
}

// schemasIn returns a schema and all those within it, in a fixed order.
func schemasIn(value any) (schemas []map[string]any) {
	s, ok := value.(map[string]any)
	if !ok {
		return nil
	}
	schemas = slices.Concat([]map[string]any{s}, schemasIn(s["items"]), schemasIn(s["additionalProperties"]))
	properties, _ := s["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		schemas = append(schemas, schemasIn(properties[name])...)
	}
	return schemas
}

// definitionCase is a CRD, and how it was made.
type definitionCase struct {
	what   string
	object *unstructured.Unstructured
}

// mutantsOf changes one thing in each copy of a CRD: mostly a schema's keywords, and otherwise any value.
func mutantsOf(
	t *testing.T,
	random *rand.Rand,
	original *unstructured.Unstructured,
	count int,
) (mutants []definitionCase) {
	t.Helper()
	all := mutations(original.Object, "", func(object map[string]any) any { return object })
	outside := slices.DeleteFunc(slices.Clone(all), func(m mutation) bool {
		return strings.Contains(m.name, "openAPIV3Schema")
	})
	for i := range count {
		mutant, what := original.DeepCopy(), ""
		switch i % 6 {
		case 0, 1:
			choices := [][]mutation{all, outside}[i%6]
			m := choices[random.IntN(len(choices))]
			m.apply(mutant.Object)
			what = m.name
		case 2, 3:
			what = schemaChanges[random.IntN(len(schemaChanges))]
			changeSchema(t, random, mutant, what)
		default:
			what = "{x-kubernetes-validations: [" + ruleChanges[random.IntN(len(ruleChanges))] + "]}"
			changeSchema(t, random, mutant, what)
		}
		mutants = append(mutants,
			definitionCase{fmt.Sprintf("mutant %d of %s, with %s", i, original.GetName(), what), mutant})
	}
	return mutants
}

func changeSchema(t *testing.T, random *rand.Rand, definition *unstructured.Unstructured, change string) {
	t.Helper()
	versions := definition.Object["spec"].(map[string]any)["versions"].([]any)
	version := versions[random.IntN(len(versions))].(map[string]any)
	schemas := schemasIn(version["schema"].(map[string]any)["openAPIV3Schema"])
	target := schemas[random.IntN(len(schemas))]
	maps.Copy(target, object(t, `{apiVersion: v1, kind: Change, change: `+change+`}`).Object["change"].(map[string]any))
	maps.DeleteFunc(target, func(_ string, value any) bool { return value == nil })
}

// compareDefinitions holds two verdicts on each CRD against the server's dry run: that of the command,
// which is built with the oldest libraries, and that of this test, which is built with the newest.
func compareDefinitions(t *testing.T, s site, cases []definitionCase) map[string]int {
	t.Helper()
	var texts []string
	var input []manifest.Document
	for _, c := range cases {
		texts, input = append(texts, asJSONText(c.object)), append(input, manifest.Document{Object: c.object})
	}
	args := []string{"validate", "-o", "json", "-f", savedManifest(t, texts...)}
	stdout, _ := program(t, "cmd/kubefluent", s.cluster.Config(lab.Admin), args...).Output()
	var byCommand struct{ Results []manifest.Result }
	require.NoError(t, json.Unmarshal(stdout, &byCommand))
	require.Len(t, byCommand.Results, len(cases))
	byTest, err := manifest.Validator{Rules: cel.NewRules()}.Validate(t.Context(), s.Cluster(), input)
	require.NoError(t, err)

	counts := map[string]int{}
	for i, c := range cases {
		_, refusal := s.Resource("crd").
			Create(t.Context(), c.object, fluent.DryRun(), fluent.Query("fieldValidation", "Strict"))
		want := manifest.Invalid
		if refusal == nil || apierrors.IsAlreadyExists(refusal) {
			want = manifest.Valid
		}
		for who, ours := range map[string]manifest.Result{"command": byCommand.Results[i], "newest libraries": byTest[i]} {
			counts[fmt.Sprintf("%s: %s, by the server %s", who, ours.Status, want)]++
			isServerNewer := who == "command" && s.cluster.Version > oldestLibraries
			if isServerNewer &&
				(ours.Status == manifest.Unchecked || strings.Contains(c.what, "format: int32") && ours.Status == manifest.Valid) {
				continue // the server may have lifted a refusal, and it checks the range of an int32
			}
			if who != "command" && s.cluster.Version < "1.37" &&
				strings.Contains(c.what, "self.metadata.name.matches") {
				continue // the newest libraries know that a name is short, so their estimate of the cost is lower
			}
			if ours.Status != want {
				t.Errorf("%s: the %s: %s %.400s; the server: %.400s", c.what, who, ours.Status,
					fmt.Sprint(ours.Problems), fmt.Sprint(refusal))
			}
		}
	}
	return counts
}

// oldestLibraries is the release of the Kubernetes libraries in the root module.
const oldestLibraries = "1.35"

func TestValidationOfCRDsAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	count := 80
	if *exhaustive {
		count = 3000
	}
	text := strings.ReplaceAll(
		string(testkit.Read(t, testkit.Path("manifests/rules.yaml"))),
		"kitchen.",
		"never-installed.",
	)
	mutants := mutantsOf(t, rand.New(rand.NewPCG(5, 25)), documents(t, text)[1].Object, count)
	counts := compareDefinitions(t, newSite(t, faulty(t, newest())), mutants)
	t.Log(counts)
	assert.Positive(t, counts["command: valid, by the server valid"])
	assert.Positive(t, counts["command: invalid, by the server invalid"])
}

func TestValidationOfCRDsAgreesWithTheServerOnTheCorpus(t *testing.T) {
	t.Parallel()
	const largestSample = 30_000 // bytes
	var originals, mutants []definitionCase
	random := rand.New(rand.NewPCG(5, 25))
	for _, d := range read(t, testkit.Corpus(t, "crds")) {
		if crd.From(d.Object) == nil {
			continue
		}
		originals = append(originals, definitionCase{d.File, d.Object})
		if len(asJSONText(d.Object)) < largestSample && random.IntN(4) == 0 {
			mutants = append(mutants, mutantsOf(t, random, d.Object, 24)...)
		}
	}
	s := newSite(t, faulty(t, newest()))
	t.Logf("%d CRDs: %v", len(originals), compareDefinitions(t, s, originals))
	t.Logf("%d mutants: %v", len(mutants), compareDefinitions(t, s, mutants))
}
