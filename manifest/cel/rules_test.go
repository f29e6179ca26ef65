package cel_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/cel"
	"github.com/kubefluent/kubefluent/openapi"
)

const ovenPath = "/apis/kitchen.example.com/v1/namespaces/default/ovens/oven-1"

var (
	offline = manifest.Validator{Rules: cel.NewRules()}
	live    = manifest.Validator{Rules: offline.Rules, Live: true}
)

func fixture(t *testing.T) (oven, crd string) {
	t.Helper()
	oven, crd, _ = strings.Cut(string(testkit.Read(t, testkit.Path("manifests/rules.yaml"))), "---\n")
	return oven, crd
}

func edit(t *testing.T, text, old, replacement string) string {
	t.Helper()
	require.Contains(t, text, old)
	return strings.Replace(text, old, replacement, 1)
}

// serve starts a server of a release, with the given CRDs.
func serve(t *testing.T, release int, crds ...string) (*fluenttest.Server, *discovery.Cluster) {
	t.Helper()
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	server.Inject("/version", respond(t, fmt.Sprintf(`{gitVersion: v1.%d.0}`, release)))
	for _, crd := range crds {
		_, err = server.AddCRD([]byte(crd))
		require.NoError(t, err)
	}
	cluster, err := discovery.Load(t.Context(), server.Config(), discovery.OnDemand())
	require.NoError(t, err)
	return server, cluster
}

func respond(t *testing.T, object string) fluenttest.Fault {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte(object))
	require.NoError(t, err)
	return fluenttest.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}))
}

func decode(t *testing.T, parts ...string) []manifest.Document {
	t.Helper()
	documents, err := manifest.Decode("in", strings.NewReader(strings.Join(parts, "\n---\n")))
	require.NoError(t, err)
	return documents
}

func validate(t *testing.T, v manifest.Validator, cluster *discovery.Cluster, parts ...string) []manifest.Result {
	t.Helper()
	results, err := v.Validate(t.Context(), cluster, decode(t, parts...))
	require.NoError(t, err)
	return results
}

func summary(result manifest.Result) string {
	return fmt.Sprint(result.Status, " ", result.Problems)
}

func TestABrokenRuleHasItsMessageFieldAndLine(t *testing.T) {
	oven, crd := fixture(t)
	_, with := serve(t, 34, crd)
	_, without := serve(t, 34)
	assert.Equal(t, "valid []", summary(validate(t, offline, with, oven)[0]), "status is dropped before the rules run")
	for _, tc := range []struct {
		old, new, want string
		line           int
	}{
		{"name: oven-1", "name: stove", "the name must start with oven-", 2},
		{"low: 50", "low: 251", "spec.low: low must be at most 250", 8},
		{"fuel: gas", "fuel: wood", "spec: a wood oven has no fan", 6},
		{"timer: 30m", "timer: 3h", "spec.timer: failed rule: self <= duration('2h')", 9},
		{"level: 1", "level: 0", "spec.racks[1].level: must be above the floor", 15},
		{"points: 5", "points: 0", "spec.prices[a.io/points]: nothing is free", 18},
		{"eur: 4", "usd: 4", "spec.prices.usd: dollars are not taken", 17},
		{"vent: 50%", "vent: half", "spec.vent: must be a number or a percentage", 19},
		{"vent: 50%", "legacy: true", "spec.legacy: legacy cannot be turned on", 19},
		{"fan-speed: 2", "fan-speed: 0", "spec.fan-speed: division by zero evaluating rule: the fan is too fast", 20},
		{"kind: ConfigMap", "kind: Secret", "spec.recipe: must be named and not secret", 21},
		{"name: bread", "name: ''", "spec.recipe: must be named and not secret", 21},
		{"low: 50", "low: hot", "spec.low: must be an integer, not a string", 8}, // and no rule trips over it
	} {
		broken := edit(t, oven, tc.old, tc.new)
		for _, result := range []manifest.Result{validate(t, offline, with, broken)[0], validate(t, offline, without, broken, crd)[0]} {
			require.Equal(t, "invalid ["+tc.want+"]", summary(result))
			assert.Equal(t, tc.line, result.Problems[0].Line, tc.new)
		}
	}
	assert.Equal(t, manifest.Valid,
		validate(t, offline, with, edit(t, oven, "name: oven-1", "generateName: oven-"))[0].Status)
}

func TestRulesRunOnlyWhereTheyCount(t *testing.T) {
	oven, crd := fixture(t)
	tooHot := edit(t, oven, "low: 50", "low: 251")
	_, cluster := serve(t, 34)
	assert.Equal(t, manifest.Valid, validate(t, manifest.Validator{}, cluster, tooHot, crd)[0].Status,
		"the library's user has not asked")
	_, cluster = serve(t, 24)
	assert.Equal(t, manifest.Valid, validate(t, offline, cluster, tooHot, crd)[0].Status, "the server has no CEL")
}

func TestWithoutTheDefaultsABrokenRuleIsUnchecked(t *testing.T) {
	doc, err := openapi.Parse(
		[]byte(
			`{swagger: "2.0", definitions: {io.a.v1.A: {type: object, x-kubernetes-group-version-kind: [{group: a.io, version: v1, kind: A}],
		properties: {mode: {type: string}}, x-kubernetes-validations: [{rule: has(self.mode), message: choose a mode}]}}}`,
		),
	)
	require.NoError(t, err)
	cluster, err := discovery.Load(t.Context(), nil, discovery.FromDocument(doc))
	require.NoError(t, err)
	results := validate(t, live, cluster, "{apiVersion: a.io/v1, kind: A, metadata: {name: a}}",
		"{apiVersion: a.io/v1, kind: A, metadata: {name: a}, mode: b}")
	assert.Equal(t, "unchecked [choose a mode (unless a default prevents that; /openapi/v2 does not say)]",
		summary(results[0]))
	assert.Equal(t, "valid []", summary(results[1]))
}

func TestARuleThatDoesNotCompileIsUncheckedOnANewerServer(t *testing.T) {
	oven, crd := fixture(t)
	_, cluster := serve(t, 99)
	for _, rule := range []string{"self.fromTheFuture()", "self +"} {
		future := edit(t, crd, "6 / self > 0", rule)
		results := validate(t, offline, cluster, oven, future)
		assert.Regexp(t, `^unchecked \[spec.fan-speed: the rule ".*" does not compile here: .+\]$`, summary(results[0]))
		assert.Regexp(
			t,
			`^unchecked \[spec.versions\[0\].*fan-speed.x-kubernetes-validations\[0\].rule: .*a newer server may accept it`,
			summary(results[1]),
		)
		assert.Contains(t, strings.Split(oven+"\n---\n"+future, "\n")[results[1].Problems[0].Line-1], rule)
		assert.Equal(t, manifest.Invalid,
			validate(t, offline, cluster, edit(t, oven, "low: 50", "low: 251"), future)[0].Status,
			"the others still run")
	}
}

func TestACostlyRuleStopsAtTheServersLimit(t *testing.T) {
	oven, crd := fixture(t)
	costly := "true"
	for range 12 {
		costly = "[0,1,2,3,4,5,6,7,8,9].all(x, 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'.contains('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa' + string(x)) || " + costly + ")"
	}
	_, cluster := serve(t, 34, edit(t, crd, "6 / self > 0", `"`+costly+`"`))
	documents := decode(t, oven)
	results, err := offline.Validate(t.Context(), cluster, documents)
	require.NoError(t, err)
	assert.Regexp(t, `^invalid \[spec.fan-speed: .*cost limit exceeded`, summary(results[0]))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = offline.Validate(ctx, cluster, documents)
	require.ErrorIs(t, err, context.Canceled)
}

func TestAnObjectMadeByHandIsReadAsSentAndLeftAlone(t *testing.T) {
	oven, crd := fixture(t)
	_, cluster := serve(t, 34, crd)
	documents := decode(t, edit(t, oven, "name: oven-1", "generateName: oven-"))
	documents[0].Object.Object["spec"].(map[string]any)["low"] = 50.0 // as encoding/json leaves it
	before := documents[0].Object.DeepCopy()
	shared := manifest.Validator{Rules: cel.NewRules()}
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() {
			results, err := shared.Validate(t.Context(), cluster, documents)
			if assert.NoError(t, err) {
				assert.Equal(t, "valid []", summary(results[0]))
			}
		})
	}
	calls.Wait()
	assert.Equal(t, before, documents[0].Object)
}

func TestAStoredObjectMakesItAnUpdate(t *testing.T) {
	oven, crd := fixture(t)
	server, cluster := serve(t, 34, crd)
	managedBy := func(managers ...string) string {
		for i, manager := range managers {
			managers[i] = "{" + manager + ", fieldsV1: {'f:spec': {'f:serial': {}}}}"
		}
		return edit(t, oven, "name: oven-1", "name: oven-1\n  managedFields: ["+strings.Join(managers, ",")+"]")
	}
	const applier, controller = "manager: ci, operation: Apply", "manager: controller, operation: Update"
	noSerial, tooLong, longSerial := edit(t, oven, "serial: A1", ""), edit(t, oven, "30m", "3h"), edit(t, oven, "A1",
		"A123456789")
	for name, tc := range map[string]struct{ stored, manifest, want string }{
		"no change":               {oven, oven, "valid []"},
		"an immutable field":      {oven, edit(t, oven, "gas", "power"), "invalid [spec.fuel: the fuel is immutable]"},
		"an item, by its key":     {edit(t, oven, "- name: top", "- {name: new, level: 9}\n    - name: top"), edit(t, oven, "level: 2", "level: 1"), "invalid [spec.racks[0].level: a rack only moves up]"},
		"an optional old value":   {edit(t, oven, "vent: 50%", "legacy: true"), edit(t, oven, "vent: 50%", "legacy: true"), "valid []"},
		"a rule, broken before":   {tooLong, edit(t, tooLong, "low: 50", "low: 60"), "valid []"},
		"a rule, broken anew":     {tooLong, edit(t, oven, "30m", "4h"), "invalid [spec.timer: failed rule: self <= duration('2h')]"},
		"a bound, broken before":  {longSerial, edit(t, longSerial, "low: 50", "low: 60"), "valid []"},
		"an item twice":           {oven, edit(t, oven, "bottom\n      level: 1", "top\n      level: 2"), "invalid [spec.racks[1]: duplicate: item 0 is the same in name]"},
		"a field that was pruned": {edit(t, oven, "vent: 50%", "gone: 1"), oven, "valid []"},
		"our field goes":          {managedBy(applier), noSerial, "invalid [spec: the serial must stay]"},
		"another's field stays":   {managedBy(applier, controller), noSerial, "unchecked [spec: the serial must stay (unless the stored fields that the manifest leaves out are kept; a dry run will show that)]"},
		"a kept field clashes": {
			edit(t, oven, "vent: 50%", "high: 100"), edit(t, oven, "low: 50", "low: 200"),
			"unchecked [spec.low: low must be at most 100 (if the stored fields that the manifest leaves out are kept; a dry run will show that)]",
		},
	} {
		undo := server.Inject(ovenPath, respond(t, tc.stored))
		assert.Equal(t, tc.want, summary(validate(t, live, cluster, tc.manifest)[0]), name)
		undo()
	}

	server, cluster = serve(t, 29, crd)
	server.Inject(ovenPath, respond(t, tooLong))
	assert.Equal(t, manifest.Invalid, validate(t, live, cluster, tooLong)[0].Status,
		"servers excuse nothing before 1.30")
}

func TestAnUnreadableStoredObjectIsNotAnAbsentOne(t *testing.T) {
	oven, crd := fixture(t)
	server, cluster := serve(t, 34, crd)
	assert.Equal(t, "valid []", summary(validate(t, live, cluster, oven)[0]))
	server.Inject(ovenPath, fluenttest.Status(http.StatusForbidden))
	assert.Regexp(t, `^unchecked \[the rules about oldSelf need the stored object, which could not be read`,
		summary(validate(t, live, cluster, oven)[0]))

	server.Requests()
	assert.Equal(t, manifest.Valid, validate(t, offline, cluster, oven)[0].Status)
	assert.Equal(
		t,
		manifest.Valid,
		validate(t, live, cluster, oven, strings.NewReplacer("oldSelf.orValue(false)", "true", "oldSelf", "self").Replace(crd))[0].Status,
	)
	assert.False(t, slices.Contains(server.Requests(), "GET "+ovenPath), "it could not have changed the verdict")
}

func TestAVersionThatTheInputAddsFindsItsStoredObject(t *testing.T) {
	oven, crd := fixture(t)
	server, cluster := serve(t, 34, crd)
	server.Inject(ovenPath, respond(t, oven))
	changed, next := edit(t, edit(t, oven, "gas", "power"), "example.com/v1", "example.com/v2"), edit(t, crd,
		"name: v1", "name: v2")
	assert.Equal(t, "invalid [spec.fuel: the fuel is immutable]", summary(validate(t, live, cluster, changed, next)[0]))
	converted := edit(t, next, "scope: Namespaced", "scope: Namespaced\n  conversion: {strategy: Webhook}")
	assert.Regexp(t, "^unchecked .* only the server can convert it",
		summary(validate(t, live, cluster, changed, converted)[0]))
}
