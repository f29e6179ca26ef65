package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/manifest"
)

func TestValidationKnowsWhichKindsNeedAPrefixedFinalizer(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		verdicts := map[bool]int{}
		for _, resource := range s.Catalog().Resources() {
			kind := resource.GroupVersionKind()
			if !skew.IsBuiltIn(kind.Group) || !slices.Contains(resource.Verbs, "create") ||
				!slices.Contains(resource.Verbs, "get") {
				continue
			}
			input := documents(t, fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: a, finalizers: [cleanup]}}`,
				kind.GroupVersion(), kind.Kind))
			_, refusal := s.Kind(kind).Namespace(s.namespace).Create(t.Context(), input[0].Object, fluent.DryRun())
			refused := strings.Contains(fmt.Sprint(refusal), "metadata.finalizers")
			results, err := manifest.Validate(t.Context(), s.Cluster(), input)
			require.NoError(t, err)
			assert.Equal(t, refused, strings.Contains(fmt.Sprint(results[0].Problems), "metadata.finalizers"), "%s: %v",
				kind, refusal)
			verdicts[refused]++
		}
		t.Log(verdicts)
		assert.Len(t, verdicts, 2)
	})
}

// unjudgedNames are the kinds whose names have a grammar of their own, of which validation knows only a part.
var unjudgedNames = []string{
	"APIService",
	"ClusterTrustBundle",
	"CSIDriver",
	"CustomResourceDefinition",
	"IPAddress",
	"LeaseCandidate",
}

func TestValidationKnowsWhatEachKindMayBeCalled(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		verdicts := map[bool]int{}
		for _, resource := range s.Catalog().Resources() {
			kind := resource.GroupVersionKind()
			if !skew.IsBuiltIn(kind.Group) || !slices.Contains(resource.Verbs, "create") ||
				!slices.Contains(resource.Verbs, "get") {
				continue
			}
			for _, name := range []string{"a.b", "1a", "A:b", strings.Repeat("a", 53), strings.Repeat("a", 64)} {
				input := documents(t, fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %q}}`,
					kind.GroupVersion(), kind.Kind, name))
				_, refusal := s.Kind(kind).Namespace(s.namespace).Create(t.Context(), input[0].Object, fluent.DryRun())
				if refusal != nil && !apierrors.IsInvalid(refusal) {
					continue // it did not get as far as validation
				}
				isRefused := strings.Contains(fmt.Sprint(refusal), fmt.Sprintf("Invalid value: %q", name))
				results, err := manifest.Validate(t.Context(), s.Cluster(), input)
				require.NoError(t, err)
				weRefuse := strings.Contains(fmt.Sprint(results[0].Problems), "metadata.name")
				if !slices.Contains(unjudgedNames, kind.Kind) || weRefuse {
					assert.Equal(t, isRefused, weRefuse, "%s: %v", kind, refusal)
				}
				verdicts[isRefused]++
			}
		}
		t.Log(verdicts)
		assert.Len(t, verdicts, 2)
	})
}

func TestValidationOfMetadataAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	group := unique("embed") + ".example.com"
	definition := strings.Replace(
		thingCRD(group),
		"size: {type: integer}",
		`name: {type: string, format: k8s-short-name}, count: {type: integer, format: int32},
		either: {type: string, anyOf: [{format: k8s-long-name}, {format: ipv4}]},
		inner: {type: array, items: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}`,
		1,
	)
	newRulesOracle(t, s.cluster, documents(t, definition)...)
	require.NoError(t, s.Refresh(t.Context()))

	custom := func(rest string) string { return fmt.Sprintf(`{apiVersion: %s/v1, kind: Thing, %s}`, group, rest) }
	named := func(rest string) string { return custom("metadata: {name: a}, " + rest) }
	inputs := []string{
		named("name: Not_Short"), named("either: Not_Long"), named("count: 4294967296"),
		`{apiVersion: v1, kind: Namespace, metadata: {name: a}, spec: {finalizers: [cleanup]}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: a}, spec: {finalizers: [kubernetes]}}`,
		strings.Replace(deployment, "template: {metadata: {", "template: {metadata: {annotations: {a b: c}, ", 1),
		strings.Replace(deployment, "template: {metadata: {", "template: {metadata: {finalizers: [a b], ", 1),
	}
	for _, kind := range []string{"v1, kind: a-B", "v1, kind: A_B", "v1, kind: 1A", "v1, kind: ''", "a/b/c, kind: A", "'', kind: A", "a/, kind: A"} {
		inputs = append(inputs, named("inner: [{apiVersion: "+kind+"}]"))
	}
	const owner = "apiVersion: v1, kind: Pod, name: p, controller: true, uid"
	for _, metadata := range []string{
		"name: a", "name: A_B", "name: a/b", "name: '..'", "name: a%", "generateName: a/", "name: a, generateName: A_", "name: a, labels: {a b: c}", "name: a, labels: {a: b c}",
		"name: a, annotations: {a b: c}", "name: a, annotations: {A.io/b: c d}", "name: a, finalizers: [cleanup]", "name: a, finalizers: [a b]", "name: a, finalizers: ['']",
		"name: a, finalizers: [a/b/c]", "name: a, finalizers: [a.io/b, orphan]", "name: a, finalizers: [orphan, foregroundDeletion]",
		"name: a, ownerReferences: [{" + owner + ": u}]", "name: a, ownerReferences: [{" + owner + ": ''}]", "name: a, ownerReferences: [{" + owner + ": u}, {" + owner + ": v}]",
		"name: a, ownerReferences: [{apiVersion: v1, kind: Event, name: e, uid: u}]", "name: a, ownerReferences: [{apiVersion: a/, kind: A, name: e, uid: u}]",
	} {
		inputs = append(inputs, custom("metadata: {"+metadata+"}"),
			"{apiVersion: v1, kind: ConfigMap, metadata: {"+metadata+"}}",
			named("inner: [{apiVersion: v1, kind: A, metadata: {"+metadata+"}}]"))
	}
	for _, metadata := range []string{"", "namespace: a", "namespace: A", "generation: -1"} {
		inputs = append(inputs, named("inner: [{apiVersion: v1, kind: A, metadata: {"+metadata+"}}]"))
	}
	for _, input := range inputs {
		sent := object(t, input)
		_, refusal := s.Kind(sent.GroupVersionKind()).
			Namespace(s.namespace).
			Create(t.Context(), sent, fluent.DryRun(), fluent.Query("fieldValidation", "Strict"))
		want := map[bool]manifest.Status{true: manifest.Valid, false: manifest.Invalid}[refusal == nil]
		for _, parts := range [][]string{{input}, {input, definition}} {
			results, err := manifest.Validate(t.Context(), s.Cluster(), documents(t, parts...))
			require.NoError(t, err)
			assert.Equal(t, want, results[0].Status, "%s: we say %v, and the server says %v", input,
				results[0].Problems, refusal)
		}
	}
}

// This asks the newest server's code, so that it runs without a server of that release.
func TestValidationOfFormatsAgreesWithTheNewestServersCode(t *testing.T) {
	t.Parallel()
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	defer server.Close()
	server.Inject("/version", fluenttest.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"gitVersion":"v1.37.0"}`)
	})))
	c := connect(t, server.Config(), discovery.OnDemand())
	for _, declared := range []string{
		"{type: integer, format: int32}", "{type: integer, format: int32, maximum: 4294967295}", "{type: integer, format: int32, minimum: 1}", "{type: integer, format: int64}",
		"{type: integer, format: uint32}", "{type: number, format: float}", "{type: number, format: double}", "{type: number, format: int32}",
		"{type: string, format: k8s-short-name}", "{type: string, format: k8slongname}", "{type: string, format: int32}", "{type: string, not: {format: k8s-short-name}}",
	} {
		var external apiextensionsv1.JSONSchemaProps
		var props apiextensions.JSONSchemaProps
		require.NoError(t, yaml.Unmarshal([]byte(declared), &external))
		require.NoError(t,
			apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &props, nil))
		theirs, _, err := crdvalidation.NewSchemaValidatorForVersion(&props, version.MajorMinor(1, 36))
		require.NoError(t, err)
		for _, value := range []string{"1", "-1", "1.5", "2147483647", "2147483648", "-2147483648", "-2147483649", "3.4e+38", "3.5e+38", "-3.5e+38", "1.0e-60", "a", "a.b", "A_B"} {
			input := documents(t, strings.Replace(thing("a.io", "a"), "size: 1", "size: "+value, 1),
				strings.Replace(thingCRD("a.io"), "{type: integer}", declared, 1))
			results, err := manifest.Validate(t.Context(), c.Cluster(), input)
			require.NoError(t, err)
			refusal := crdvalidation.ValidateCustomResource(nil, input[0].Object.Object["size"], theirs)
			assert.Equal(t, len(refusal) > 0, results[0].Status == manifest.Invalid,
				"%s as %s: we say %v, and the server says %v", value, declared, results[0].Problems, refusal)
		}
	}
}
