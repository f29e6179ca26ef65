package fields_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/openapi"
)

var shape = fields.ShapeOf(&openapi.Schema{Properties: map[string]*openapi.Schema{
	"env":      {Type: "array", PatchStrategy: "merge", PatchMergeKey: "name", Items: &openapi.Schema{}},
	"ports":    {Type: "array", ListType: "map", ListMapKeys: []string{"port", "protocol"}, Items: &openapi.Schema{}},
	"selector": {Type: "object", MapType: "atomic"},
	"strategy": {Type: "object", PatchStrategy: "retainKeys"},
	"nullable": {Type: "string", Nullable: true},
	"open":     {Type: "object", PreserveUnknownFields: true},
}})

func content(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), &object))
	return object
}

func TestIsAppliedIsCertain(t *testing.T) {
	for _, tc := range []struct {
		applied, wanted, live string
		want                  bool
	}{
		{"a: 1", "a: 1", "a: 1, theirs: 2", true},
		{"a: 1", "a: 2", "a: 1", false},
		{"a: 1", "a: 1", "a: 2", false},
		{"a: 1, b: 2", "a: 1", "a: 1, b: 2", false},
		{"a: 1", "a: 1, b: 2", "a: 1, b: 2", false},
		{"a: 1, env: [], list: []", "a: 1, env: [], list: []", "a: 1", true},
		{"list: []", "list: []", "list: [theirs]", false},
		{"a: false", "a: false", "", false},
		{"selector: {a: 1, b: 2}", "selector: {a: 1}", "selector: {a: 1, b: 2}", false},
		{"ports: [{port: 80}]", "ports: [{port: 80}]", "ports: [{port: 80, protocol: TCP}]", true},
		{"ports: [{port: 80}]", "ports: [{port: 80}]", "ports: [{port: 80, protocol: UDP}]", false},
		{"env: [{name: a}, {name: b}]", "env: [{name: a}, {name: b}]", "env: [{name: a}, {name: theirs}, {name: b}]", true},
		{"env: [{name: a}, {name: b}]", "env: [{name: b}, {name: a}]", "env: [{name: a}, {name: b}]", false},
		{"env: [{name: a}]", "env: [{name: a}, {name: a}]", "env: [{name: a}]", false},
		{"env: [{name: a}, {name: a}]", "env: [{name: a}]", "env: [{name: a}, {name: a}]", false},
		{"limits: {cpu: 1}", "limits: {cpu: 0.5}", "limits: {cpu: 500m}", true},
		{"limits: {cpu: 1}", "limits: {cpu: 0.6}", "limits: {cpu: 500m}", false},
		{"data: {cpu: 1}", "data: {cpu: '0.5'}", "data: {cpu: 500m}", false},
	} {
		assert.Equal(t, tc.want, fields.IsApplied(
			fields.Of(content(t, tc.applied), shape),
			content(t, tc.wanted),
			content(t, tc.live),
			true,
		), tc)
	}
}

func TestAnApplyOnTheClientRemovesOnlyWhatIsOursAlone(t *testing.T) {
	for _, tc := range []struct{ ours, theirs, wanted, want string }{
		{"a: 1, b: 2", "c: 3", "a: 2", "a: 2, c: 3"},
		{"a: 1, b: 2", "b: 2", "a: 1", "a: 1, b: 2"},
		{"m: {a: 1}", "m: {b: 2}", "", "m: {b: 2}"},
		{"selector: {a: 1}", "", "selector: {b: 2}", "selector: {b: 2}"},
		{"env: [{name: a}, {name: b}]", "env: [{name: c}]", "env: [{name: d}, {name: a}]", "env: [{name: d}, {name: a}, {name: c}]"},
		{"env: [{name: a, value: 1}]", "", "env: [{name: a}, {name: a, value: 2}]", "env: [{name: a}, {name: a, value: 2}]"},
		{"env: [{name: a, value: 1}, {name: a, value: 2}]", "", "env: [{name: a}]", "env: [{name: a}]"},
		{"ports: [{port: 1}]", "ports: [{port: 1, nodePort: 2}]", "ports: [{port: 1, name: a}]", "ports: [{port: 1, name: a, nodePort: 2}]"},
	} {
		ours, theirs, wanted := content(t, tc.ours), content(t, tc.theirs), content(t, tc.wanted)
		live := fields.Merge(content(t, tc.ours), content(t, tc.theirs), shape).(map[string]any)
		for _, path := range fields.Abandoned(fields.Of(ours, shape), fields.Of(theirs, shape), wanted, live) {
			fields.Delete(live, path)
		}
		assert.Equal(t, content(t, tc.want), fields.Merge(live, wanted, shape), tc)
	}
}

func TestOnlyAnotherChoiceDisplaces(t *testing.T) {
	live := content(t, "strategy: {type: Rolling, rolling: {a: 1}}, other: {a: 1, b: 2}")
	assert.Empty(t, fields.Displaced(live, content(t, "strategy: {type: Rolling}, other: {a: 2}"), shape))
	assert.Equal(t, "[.strategy.rolling]",
		fmt.Sprint(fields.Displaced(live, content(t, "strategy: {type: Recreate}"), shape)))
}

func TestNullStaysWhereTheSchemaAllowsIt(t *testing.T) {
	object := content(t, "selector: null, nullable: null, open: {a: null, b: [{c: null}]}, env: [{name: null}]")
	fields.DropNulls(object, shape)
	assert.Equal(t, content(t, "nullable: null, open: {a: null, b: [{c: null}]}, env: [{}]"), object)
}

func TestPathsLeadToValuesAndTheirOwners(t *testing.T) {
	object := content(
		t,
		"labels: {example.com/a: x}, env: [{name: a, value: v}], ports: [{port: 80, name: web}], list: [{a: 1}], theirs: 1",
	)
	owned := fields.Of(object, shape).Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("theirs")))
	for text, want := range map[string]struct {
		value any
		share fields.Share
	}{
		"labels[example.com/a]": {"x", fields.Direct}, ".env[name=a].value": {"v", fields.Direct}, "ports[port=80].name": {"web", fields.Direct},
		"ports[0].name": {"web", fields.Direct}, "list[0].a": {int64(1), fields.Enclosing}, "theirs": {int64(1), fields.None}, "env[name=b]": {nil, fields.None},
	} {
		path, err := fields.Parse(text)
		require.NoError(t, err)
		value, _ := fields.Get(object, path)
		assert.Equal(t, want.value, value, text)
		assert.Equal(t, want.share, fields.ShareOf(owned, object, path), text)
	}
	for text := range strings.SplitSeq("|a..b|a[|a[]|a.|[0]", "|") {
		_, err := fields.Parse(text)
		assert.Error(t, err, text)
	}
}
