package generate_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/manifest"
)

const thingTypes = "a.example.com/v1/thing_types.go"

func TestTheTypeOfAField(t *testing.T) {
	for schema, want := range map[string]string{
		`{type: string}`:                       "*string `json:\"x,omitempty\"`",
		`{type: integer, format: int32}`:       "*int64 ",
		`{type: array, items: {type: string}}`: "[]string `json:\"x,omitzero\"`",
		`{type: string, format: date-time}`:    "*metav1.Time ",
		`{x-kubernetes-int-or-string: true}`:   "*intstr.IntOrString ",
		`{type: string, enum: [a]}`:            "*ThingSpecX ",
		`{type: object}`:                       "*ThingSpecX ",

		`{type: object, additionalProperties: false}`:                          "*ThingSpecX ",
		`{type: object, additionalProperties: {type: boolean}}`:                "map[string]bool ",
		`{type: array, items: {type: string, nullable: true}}`:                 "[]*string ",
		`{type: object, x-kubernetes-preserve-unknown-fields: true}`:           "json.RawMessage ",
		`{type: array, items: {type: object, properties: {a: {}}}}`:            "[]ThingSpecX ",
		`{x-kubernetes-int-or-string: true, pattern: "[KMGTPE]i|[numkMGTPE]"}`: "*resource.Quantity ",
	} {
		output := fromCRDs(t, decode(t, definition("a.example.com", "Thing", "x: "+schema)))
		assert.Contains(t, code(t, output, thingTypes), " X "+want, schema)
		assert.Empty(t, output.Warnings, schema)
	}
}

func TestClashesAreSettledByRule(t *testing.T) {
	output := fromCRDs(t, read(t, "testdata/awkward.yaml"))
	types := code(t, output, "awkward.example.com/v1/foo_types.go")
	for _, want := range []string{
		"Name_2 *string `json:\"name,", "AB_2 *string `json:\"aB,", "AB_4 *int64 `json:\"a_b,", "X3d *string", "DeepCopy_2 *string",
		"type FooList_2 struct { metav1.TypeMeta", "TLSConfig *FooSpecTLSConfig ", "Config *FooSpecTLSConfig_2 ",
		`FooSpecOperatorNotEqual FooSpecOperator = "!="`, `FooSpecOperatorEqual_2 FooSpecOperator = "="`, "FooSpecCodeMinus1 FooSpecCode = -1",
		"Conditions []metav1.Condition ", "Metadata *metav1.ObjectMeta ", "// Required. The default is 0.",
	} {
		assert.Contains(t, types, want)
	}
	assert.Contains(t, code(t, output, "awkward.example.com/v1/foolist_types.go"), "type FooList struct")
	assert.Contains(t, code(t, output, "awkward.example.com/v1/register.go"), `WithKind("Crowd"), &Crowd{}`)
	tree := code(t, output, "awkward.example.com_tree.go")
	assert.Contains(t, tree, "FoosScale(namespace string) fluent.Resource[autoscalingv1.Scale]")
	assert.Contains(t, tree, "Foosstatus() fluent.Resource[awkwardv1.FooList]")
	assert.NotContains(t, tree, "V0")
}

var declaration = regexp.MustCompile("(?m)^(?:type (\\w+)|\t(\\w+ +\\S+ +[`=].*)|(func .*))")

func declarations(output *generate.Output) sets.Set[string] {
	found := sets.New[string]()
	for _, content := range output.Files {
		for _, match := range declaration.FindAllSubmatch(content, -1) {
			found.Insert(strings.Join(strings.Fields(string(slices.Concat(match[1:]...))), " "))
		}
	}
	return found
}

func TestAddingAFieldRenamesNothing(t *testing.T) {
	definitions := read(t, "testdata/awkward.yaml")[:2]
	versions, _, _ := unstructured.NestedFieldNoCopy(definitions[0].Object.Object, "spec", "versions")
	var structs []object
	var collect func(any)
	collect = func(value any) {
		node, _ := value.(object)
		if properties, ok := node["properties"].(object); ok && properties["lastTransitionTime"] == nil {
			structs = append(structs, properties)
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			collect(node[key])
		}
	}
	collect(versions.([]any)[1])
	random, before := rand.New(rand.NewPCG(1, 1)), declarations(fromCRDs(t, definitions))
	for i := range 30 {
		name := fmt.Sprintf("%c%dnew", 'a'+random.IntN(26), i)
		structs[random.IntN(len(structs))][name] = []object{
			{"type": "string", "enum": []any{"a"}}, {"type": "number"}, {"type": "object", "properties": object{"a": object{"type": "object"}}},
		}[i%3]
		after := declarations(fromCRDs(t, definitions))
		require.Empty(t, before.Difference(after), name)
		before = after
	}
	assert.Contains(t, fmt.Sprint(before), "29new")
}

func TestTheOrderOfTheInputDoesNotMatter(t *testing.T) {
	definitions := read(t, "testdata/awkward.yaml")
	first := fromCRDs(t, definitions)
	slices.Reverse(definitions)
	assert.Equal(t, first.Files, fromCRDs(t, definitions).Files)
}

func TestABrokenSchemaOpensOnlyThatField(t *testing.T) {
	for _, broken := range []string{`{type: text}`, `{$ref: "#/definitions/Missing"}`, `{$ref: "file:///etc/passwd"}`, `5`, `null`, `{type: object, properties: [a]}`} {
		output := fromCRDs(t, decode(t, definition("a.example.com", "Thing", "good: {type: string}, bad: "+broken)))
		require.Len(t, output.Warnings, 1, broken)
		w := output.Warnings[0]
		assert.Equal(t, []string{"Thing.spec.bad", "crds.yaml", "v1.a.example.com"},
			[]string{w.Subject, w.Source, w.APIService}, broken)
		assert.Contains(t, code(t, output, thingTypes), "Good *string", broken)
		assert.Contains(t, code(t, output, thingTypes), "Bad json.RawMessage", broken)
	}
}

func TestInputThatIsNoUsableCRD(t *testing.T) {
	good := definition("a.example.com", "Thing", "")
	output := fromCRDs(t, decode(t, "{apiVersion: v1, kind: ConfigMap}",
		definition("a.example.com", "Thing", "old: {}"), good, good, "a: [", definition(`""`, "Other", ""),
		strings.Replace(definition("a.example.com", "Third", ""), "served: true", `served: "true"`, 1)))
	var codes []diag.Code
	for _, w := range output.Warnings {
		codes = append(codes, w.Code)
	}
	assert.Equal(t, []diag.Code{diag.DuplicateKey, diag.InvalidSyntax, diag.InvalidField, diag.InvalidField}, codes)
	assert.NotContains(t, code(t, output, thingTypes), "Old")

	_, err := generate.FromCRDs(t.Context(), decode(t, "a: ["), options())
	require.ErrorContains(t, err, "no CustomResourceDefinition")
	require.ErrorContains(t, err, "crds.yaml:1")
	for _, path := range []string{"", "./kube", "/kube", "a//b", "a/../b", "a b", `a"b`, "a/"} {
		_, err = generate.FromCRDs(t.Context(), decode(t, good), generate.Options{Package: path})
		require.ErrorContains(t, err, "import path", path)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = generate.FromCRDs(ctx, decode(t, good), options())
	require.ErrorIs(t, err, context.Canceled)
}

func TestGroupsAreChosenAndNamed(t *testing.T) {
	definitions := decode(t, definition("cert-manager.io", "A", ""), definition("ec2.aws.one.io", "A", ""),
		definition("ec2.aws.two.io", "A", ""))
	output := fromCRDs(t, definitions)
	assert.Contains(t, code(t, output, "cert-manager.io_tree.go"), "func (c Client) CertManager() ")
	assert.Contains(t, code(t, output, "ec2.aws.one.io_tree.go"), "func (c Client) Ec2AWSOne() ")
	assert.NotContains(t, fromCRDs(t, definitions, "cert-manager.io/v1").Files, "ec2.aws.one.io_tree.go")
	for group, want := range map[string]string{"cert-manager": `did you mean "cert-manager.io"?`, "cert-manager.io/v2": "its versions are v1", "x": "the groups are cert-manager.io, "} {
		_, err := generate.FromCRDs(t.Context(), definitions, options(group))
		require.ErrorContains(t, err, want)
	}
}

func TestAnArgumentCanNameOneKind(t *testing.T) {
	const group = "a.example.com"
	definitions := func() []manifest.Document {
		return decode(t, definition(group, "Thing", ""), definition(group, "Other", "a: {type: nonsense}"))
	}
	one := fromCRDs(t, definitions(), group+"/v1/Thing")
	assert.Equal(t, fromCRDs(t, definitions()[:1]).Files, one.Files)
	assert.Empty(t, one.Warnings, "the fault is in a kind that was left out")

	all := fromCRDs(t, definitions())
	for _, arguments := range [][]string{{group + "/v1/Thing", group + "/v1/Other"}, {group + "/v1/Thing", group}} {
		assert.Equal(t, all, fromCRDs(t, definitions(), arguments...))
	}
	for argument, want := range map[string]string{
		group + "/v1/thing": `did you mean "Thing"?`,
		group + "/v1/Box":   "the kinds are Other, Thing",
		group + "/v2/Thing": "its versions are v1",
		group + "/Thing":    "its versions are v1",
	} {
		_, err := generate.FromCRDs(t.Context(), definitions(), options(argument))
		assert.ErrorContains(t, err, want, argument)
	}
}

func TestAListIsAlsoRegisteredUnderItsUsualKind(t *testing.T) {
	person := strings.Replace(definition("a.example.com", "Person", ""), "plural:", "listKind: Crowd, plural:", 1)
	const register, usual = "a.example.com/v1/register.go", `WithKind("PersonList"), &Crowd{}`
	assert.Contains(t, code(t, fromCRDs(t, decode(t, person)), register), usual)
	taken := fromCRDs(t, decode(t, person, definition("a.example.com", "PersonList", "")))
	assert.NotContains(t, code(t, taken, register), usual)
}
