package cel_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/manifest"
)

// poolCRD has one field, whose schema stands on line 6.
func poolCRD(field string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pools.example.com},
  spec: {group: example.com, scope: Cluster, names: {plural: pools, kind: Pool},
    versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object,
        properties: {
          a: ` + field + `}}}}]}}`
}

const (
	fieldA   = `spec.versions\[0\].schema.openAPIV3Schema.properties.a`
	distinct = `{type: array, maxItems: 3, items: {type: integer}, x-kubernetes-validations: [{rule: self.distinct() == self}]}`
)

func TestACRDIsJudgedAsItsServerWould(t *testing.T) {
	const (
		looseKey  = `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, properties: {k: {type: string}}}}`
		quadratic = `{type: array, items: {type: string}, x-kubernetes-validations: [{rule: "self.all(x, self.all(y, x == y))"}]}`
		repeated  = `{type: array, items: {type: string, maxLength: 1000, x-kubernetes-validations: [{rule: "self.contains('abc')"}]}}`
		oddReason = `{type: string, x-kubernetes-validations: [{rule: "true", reason: Later}]}`
	)
	for _, tc := range []struct {
		release     int
		field, want string
	}{
		{34, `{type: string, default: a}`, `^valid`},
		{99, `{type: string, default: a}`, `^valid`},
		{34, `{description: a}`, `^invalid \[` + fieldA + `.type: must not be empty`},
		{99, `{description: a}`, `^invalid`},
		{34, looseKey, `^invalid \[` + fieldA + `.items.properties.k.default: .* must have a default or be a required property`},
		{99, looseKey, `^invalid`},
		{34, `{type: string, default: 1}`, `^invalid \[` + fieldA + `.default: .* must be of type string`},
		{34, distinct, `^invalid \[` + fieldA + `.x-kubernetes-validations\[0\].rule: .*'distinct'.* of Kubernetes 1.33\)\]$`},
		{35, distinct, `^valid`},
		{99, distinct, `^valid`},
		{34, quadratic, `^invalid .*estimated cost`},
		{99, quadratic, `^unchecked .*estimated cost`},
		{34, repeated, `^invalid .*estimated rule cost`},
		{99, repeated, `^unchecked .*estimated rule cost`},
		{99, `{type: integer, x-kubernetes-validations: [{rule: self + 1}]}`, `^invalid .*must evaluate to a bool`},
		{99, `{type: object, x-kubernetes-validations: [{rule: has(self.b)}]}`, `^invalid .*undefined field 'b'`},
		{34, oddReason, `^invalid`},
	} {
		_, cluster := serve(t, tc.release)
		result := validate(t, offline, cluster, poolCRD(tc.field))[0]
		if assert.Regexp(t, tc.want, summary(result), "1.%d: %s", tc.release, tc.field) && len(result.Problems) > 0 {
			assert.Equal(t, 6, result.Problems[len(result.Problems)-1].Line, tc.field)
		}
	}
}

func TestAnUpdateOfACRDMayKeepItsRules(t *testing.T) {
	server, cluster := serve(t, 34)
	stored := edit(t, poolCRD(distinct), "name: pools.example.com", "name: pools.example.com, resourceVersion: '7'")
	server.Inject("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pools.example.com", respond(t, stored))
	assert.Equal(t, "valid []", summary(validate(t, live, cluster, poolCRD(distinct))[0]))
	changed := edit(t, poolCRD(distinct), "== self", "!= self")
	assert.Equal(t, manifest.Invalid, validate(t, live, cluster, changed)[0].Status)
}

func TestARuleThatBuildsAHugeStringNeverRuns(t *testing.T) {
	huge := "self" + strings.Repeat(".replace('a', '"+strings.Repeat("a", 1000)+"')", 4) + ".size() > 0" // a terabyte
	const pool = `{apiVersion: example.com/v1, kind: Pool, metadata: {name: a}, a: a}`
	for _, tc := range []struct {
		release      int
		fields, want string
	}{
		{34, `x-kubernetes-validations: [{rule: "` + huge + `"}]`, "invalid"},
		{34, `default: a, x-kubernetes-validations: [{rule: "` + huge + `"}]`, "invalid"},
		{34, `default: a, x-kubernetes-validations: [{rule: "false", messageExpression: "string(` + huge + `)"}]`, "invalid"},
		{34, `bogus: 1, x-kubernetes-validations: [{rule: "` + huge + `"}]`, "invalid"},
		{99, `default: a, x-kubernetes-validations: [{rule: "` + huge + `"}]`, "unchecked"},
	} {
		_, cluster := serve(t, tc.release)
		results := validate(t, offline, cluster, pool, poolCRD(`{type: string, maxLength: 8, `+tc.fields+`}`))
		assert.Regexp(t, `^unchecked \[the CEL rules were not run`, summary(results[0]))
		assert.EqualValues(t, tc.want, results[1].Status)
	}
}
