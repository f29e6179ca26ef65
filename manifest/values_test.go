package manifest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/manifest"
)

func TestAMessageQuotesNoValueOfACustomResource(t *testing.T) {
	const input = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: safes.example.com},
  spec: {group: example.com, scope: Cluster, names: {plural: safes, kind: Safe},
    versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, properties: {code: {%s}}}}}]}}
---
{apiVersion: example.com/v1, kind: Safe, metadata: {name: a}, code: %s}`
	const (
		set   = "type: array, x-kubernetes-list-type: set, items: {type: string}"
		keyed = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], " +
			"items: {type: object, required: [name], properties: {name: {type: string}}}"
	)
	cluster := sample(t)
	for schema, value := range map[string]string{
		"type: integer":                                "hunter2",
		"type: string":                                 "8675309",
		"type: string, enum: [a]":                      "hunter2",
		"type: string, pattern: ^a":                    "hunter2",
		"type: string, maxLength: 1":                   "hunter2",
		"type: string, format: date-time":              "hunter2",
		"type: string, format: byte":                   "hunter2!",
		"type: string, format: ipv4":                   "hunter2",
		"type: string, anyOf: [{format: ipv4}]":        "hunter2",
		"type: string, allOf: [{enum: [a]}]":           "hunter2",
		"type: string, not: {pattern: h}":              "hunter2",
		"type: integer, maximum: 1":                    "8675309",
		"type: integer, multipleOf: 2":                 "8675309",
		"type: integer, maximum: 1, format: int32":     "86753090000",
		"type: integer, minimum: 0, format: int64":     "8675309.5",
		"type: number, multipleOf: 2":                  "8675309.5",
		"x-kubernetes-int-or-string: true":             "[hunter2]",
		"x-kubernetes-int-or-string: true, pattern: a": "hunter2",
		set:   "[hunter2, hunter2]",
		keyed: "[{name: hunter2}, {name: hunter2}]",
	} {
		results := validate(t, cluster, fmt.Sprintf(input, schema, value))
		require.Len(t, results, 2)
		assert.Equal(t, manifest.Invalid, results[1].Status, schema)
		assert.NotRegexp(t, `hunter2|8\.?675309`, fmt.Sprintf("%#v", results[1].Problems), schema)
	}
}
