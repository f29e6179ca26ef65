package manifest_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
)

func sample(tb testing.TB) *discovery.Cluster {
	tb.Helper()
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	require.NoError(tb, err)
	cluster, err := discovery.Load(tb.Context(), config)
	require.NoError(tb, err)
	return cluster
}

// fromV2 is the sample cluster as a spec file, which has no v3 schemas.
func fromV2(t *testing.T) *discovery.Cluster {
	t.Helper()
	cluster, err := discovery.Load(t.Context(), nil, discovery.FromDocument(sample(t).Catalog().Documents()[0]))
	require.NoError(t, err)
	return cluster
}

func validate(t *testing.T, cluster *discovery.Cluster, content string) []manifest.Result {
	t.Helper()
	results, err := manifest.Validate(t.Context(), cluster, decode(t, content))
	require.NoError(t, err)
	return results
}

func TestEachProblemHasItsFieldAndLine(t *testing.T) {
	valid := string(testkit.Read(t, testkit.Path("manifests/builtin.yaml"))) + "---\n" + string(
		testkit.Read(t, testkit.Path("manifests/custom.yaml")),
	)
	const container = "spec.template.spec.containers[0]"
	for _, cluster := range []*discovery.Cluster{sample(t), fromV2(t)} {
		for _, result := range validate(t, cluster, valid) {
			assert.Equal(t, manifest.Valid, result.Status, result)
		}
		for _, tc := range []struct{ old, new, want string }{
			{"replicas: 2", "replica: 2", `spec.replica: unknown field (did you mean "replicas"?)`},
			{"replicas: 2", "replicas: two", "spec.replicas: must be an integer, not a string"},
			{"replicas: 2", "replicas: 4294967296", "spec.replicas: does not fit in 32 bits"},
			{"{cpu: 3}", "{cpu: 5bananas}", container + ".resources.limits.cpu: must be a quantity"},
			{"value: fast", "value: yes", container + ".env[0].value: must be a string, not a boolean; put it in quotes"},
			{"{name: MODE, value", "{value", container + ".env[0].name: required"},
			{"targetPort: http", "targetPort: [80]", "spec.ports[0].targetPort: must be a 32-bit integer or a string"},
			{"{mode: fast}", "{mode: fast, mode: slow}", "data.mode: duplicate key"},
			{"{logo: aGk=}", "{logo: '!'}", "binaryData.logo: must be base64"},
			{"{name: report}", "{name: Report}", "metadata.name: a lowercase RFC 1123 subdomain"},
			{"{shelf: top}", "{a.io/shelf: top shelf}", "metadata.labels[a.io/shelf]: a valid label must"},
			{"apiVersion: batch/v1", "apiVersion: batch/v1beta1", "apiVersion: batch/v1beta1 CronJob is not served: it was removed in Kubernetes 1.25"},
			{"pantry.example.com/v1", "pantry.example.com/v2", "the CRD in this input serves v1"},
			{"apiVersion: apps/v1\nkind: Deployment", "apiVersion: apps/v1\nkind: deployment", `did you mean "Deployment"?`},
			{"name: jars.pantry", "name: jar.pantry", "metadata.name: must be spec.names.plural"},
			{"size: 3", "size: 0", "spec.size: should be greater than or equal to 1"},
			{"color: amber", "color: green", "spec.color: should be one of [amber clear]"},
			{"keeps: 90m", "keeps: long", "spec.keeps: must have the format duration"},
			{"{name: cork}", "{name: tin}", "spec.lids[1]: duplicate: item 0 is the same in name"},
			{"kind: ConfigMap, metadata: {name: label}", "kind: Config Map, metadata: {name: label}", "spec.template.kind: must be 1 to 63 letters"},
			{"{name: label}", "{name: a/b}", "spec.template.metadata.name: must not be"},
			{"{name: label}", "{labels: {a: b c}}", "spec.template.metadata.labels.a: a valid label must"},
			{"[example.com/keep]", "[keep]", "metadata.finalizers[0]: must have a domain as its prefix"},
			{"uid: 1c2d", "uid: ''", "metadata.ownerReferences[0].uid: must not be empty"},
			{"blank: {}", "blank: {a: 1}", "spec.blank.a: unknown field"},
			{"{farm: hill}", "{farm: hill, shop: corner}", "spec.source: must validate one and only one schema"},
		} {
			var problems []manifest.Problem
			for _, result := range validate(t, cluster, strings.Replace(valid, tc.old, tc.new, 1)) {
				problems = append(problems, result.Problems...)
			}
			require.Len(t, problems, 1, tc.new)
			assert.Contains(t, problems[0].String(), tc.want)
			before, _, _ := strings.Cut(valid, tc.old)
			assert.Equal(t, 1+strings.Count(before, "\n"), problems[0].Line, tc.new)
		}
	}
}

func TestWithNoSchemaItIsNeverValid(t *testing.T) {
	const unknown = "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: a}}"
	const openCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: cert-manager.io, names: {kind: Certificate},
		versions: [{name: v1, served: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	assert.Equal(t, manifest.Invalid, validate(t, sample(t), unknown)[0].Status,
		"the cluster says that it has no such kind")
	for _, result := range []manifest.Result{
		validate(t, fromV2(t), unknown)[0],
		validate(t, sample(t), unknown+"\n---\n"+openCRD)[0],
		validate(t, sample(t), "{apiVersion: down.example.com/v1alpha1, kind: Widget, metadata: {name: a}}")[0],
	} {
		assert.Equal(t, manifest.Unchecked, result.Status)
		assert.Len(t, result.Problems, 1, "it says why")
	}
}

func TestASecretsValuesAreNeverEchoed(t *testing.T) {
	for _, fields := range []string{
		"data: {a: 'hunter2!'}", "stringData: {a: 8675309}", "data: hunter2", "stringData: {a: [hunter2]}", "stringData: {a: {hunter2}}", "datta: {a: hunter2}",
		"stringData: {a: hunter2, a: hunter2}", "stringData: {a: !!binary hunter2}", `stringData: {a: "hunter2}`,
	} {
		result := validate(t, sample(t), "{apiVersion: v1, kind: Secret, metadata: {name: a}, "+fields+"}")[0]
		assert.Equal(t, manifest.Invalid, result.Status, fields)
		assert.NotRegexp(t, "hunter2|8675309", fmt.Sprintf("%#v", result))
	}
}

func TestExplain(t *testing.T) {
	cluster := sample(t)
	for name, want := range map[string]string{
		"deploy": "object", "deployments.v1.apps.spec.replicas": "integer", "pods.spec.containers.ports": "array",
		"widgets.noid.example.com.size": "integer",
	} {
		_, schema, err := manifest.Explain(t.Context(), cluster, name)
		require.NoError(t, err, name)
		assert.Equal(t, want, schema.Type, name)
	}
	_, _, err := manifest.Explain(t.Context(), cluster, "pods.spec.container")
	require.EqualError(t, err, `Pod.spec has no field "container" (did you mean "containers"?)`)
	_, _, err = manifest.Explain(t.Context(), cluster, "widgets.size")
	require.ErrorAs(t, err, new(*discovery.AmbiguousError))
}

// wideObject returns a CRD with many properties, all required, and a long enum; and an object with ten times as many wrong fields and items.
func wideObject(count int) string {
	list := func(count int, format string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ",")
	}
	return fmt.Sprintf(
		`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","spec":{"group":"a.io","names":{"kind":"Wide"},
		"versions":[{"name":"v1","served":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{
			"choices":{"type":"array","items":{"type":"string","enum":[%s]}},
			"wide":{"type":"object","required":[%[1]s],"properties":{%s}}}}}}]}}
		{"apiVersion":"a.io/v1","kind":"Wide","metadata":{"name":"a"},"choices":[%[1]s,"other"],"wide":{%[3]s}}`,
		list(count, `"field%d"`),
		list(count, `"field%d":{"type":"string"}`),
		list(10*count, `"feld%d":""`),
	)
}

func TestAWideObjectGetsABoundedReport(t *testing.T) {
	problems := validate(t, sample(t), wideObject(400))[1].Problems
	require.Len(t, problems, 1001)
	assert.Regexp(t, `^choices\[400\]: should be one of \[field0 .* field29 …\]$`, problems[0].String())
	assert.Equal(t, 49, strings.Count(fmt.Sprint(problems), "did you mean"))
}

func BenchmarkWideObject(b *testing.B) {
	cluster := sample(b)
	for _, count := range []int{400, 4000, 40000} {
		documents, err := manifest.Decode("in", strings.NewReader(wideObject(count)))
		require.NoError(b, err)
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				_, err := manifest.Validate(b.Context(), cluster, documents[:2])
				require.NoError(b, err)
			}
		})
	}
}

func TestFormatsCountFromTheReleaseThatChecksThem(t *testing.T) {
	const input = `{apiVersion: a.io/v1, kind: A, metadata: {name: a}, name: A_B, either: A_B, count: 2147483648, ratio: 3.5e+38}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: a.io, names: {kind: A}, versions: [{name: v1, served: true,
  schema: {openAPIV3Schema: {type: object, properties: {name: {type: string, format: k8s-short-name}, either: {type: string, anyOf: [{format: k8s-long-name}]},
    count: {type: integer, format: int32}, ratio: {type: number, format: float}}}}}]}}`
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	defer server.Close()
	for release, want := range map[string][]string{"v1.34.3": nil, "v1.35.0": {"either", "name"}, "v1.36.0-gke.1": {"count", "either", "name", "ratio"}} {
		server.Inject("/version", fluenttest.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"gitVersion":%q}`, release)
		})))
		cluster, err := discovery.Load(t.Context(), server.Config(), discovery.OnDemand())
		require.NoError(t, err)
		var fields []string
		for _, problem := range validate(t, cluster, input)[0].Problems {
			fields = append(fields, problem.Field)
		}
		assert.Equal(t, want, fields, release)
	}
}

func TestAListOfProblemsSaysWhenItIsCutShort(t *testing.T) {
	cluster := sample(t)
	for count, wantListed := range map[int]int{1000: 1000, 1001: 1001, 50_000: 1001} {
		finalizers := strings.Repeat("1, ", count)
		problems := validate(t, cluster, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: ["+finalizers+"]}}")[0].Problems
		require.Len(t, problems, wantListed)
		assert.Equal(t, count > 1000,
			problems[wantListed-1].String() == "there are more problems; only 1000 are listed")
	}
}

func TestMissingSchemasCanBeIgnored(t *testing.T) {
	for _, tc := range []struct {
		input               string
		byDefault, ignoring manifest.Status
	}{
		{"{apiVersion: absent.example.com/v1, kind: A, metadata: {name: a}}", manifest.Invalid, manifest.Skipped},
		{"{apiVersion: absent.example.com/v1, kind: A, metadata: {name: a}, b: 1, b: 2}", manifest.Invalid, manifest.Invalid},
		{"{apiVersion: down.example.com/v1alpha1, kind: Widget, metadata: {name: a}}", manifest.Unchecked, manifest.Unchecked},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, bogus: 1}", manifest.Invalid, manifest.Invalid},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", manifest.Valid, manifest.Valid},
	} {
		cluster := sample(t)
		assert.Equal(t, tc.byDefault, validate(t, cluster, tc.input)[0].Status, tc.input)
		results, err := manifest.Validator{
			IgnoreMissingSchemas: true,
		}.Validate(t.Context(), cluster, decode(t, tc.input))
		require.NoError(t, err)
		assert.Equal(t, tc.ignoring, results[0].Status, tc.input)
	}
}
