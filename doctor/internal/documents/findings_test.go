package documents

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/diag"
)

func TestEachFaultIsBlamedOnlyForWhatItStops(t *testing.T) {
	const document = `{"swagger": "2.0", "info": {"title": "a", "version": "1"},
		"paths": {
			"/apis/cookie.io/v1/as": {"get": {"parameters": [{"name": "q", "in": "cookie", "type": "string"}], "responses": {"200": {"description": "OK"}}}},
			"/apis/anonymous.io/v1/as": {"get": {"responses": {"200": {"description": "OK", "schema": {"$ref": "#/definitions/Dangling"}}}}}},
		"definitions": {
			"Dangling": {"type": "object", "properties": {"a": {"$ref": "#/definitions/Missing"}}},
			"Pattern": {"type": "object", "properties": {"a": {"type": "string", "pattern": "(?!a)"}, "b": {"$ref": "#/definitions/Dangling"}}}}}`
	for pointer, want := range map[string]bool{
		"/paths/~1apis~1cookie.io~1v1~1as/get/parameters/0": true,
		"/paths/~1apis~1anonymous.io~1v1~1as/get":           false,
		"/definitions/Dangling/properties/a":                true,
		"/definitions/Pattern/properties/a":                 false,
		"/info":                                             false,
	} {
		blame := func(readErr error) []*group {
			fault := diag.Warning{Code: diag.InvalidSchema, Source: v2Path, Pointer: pointer}
			return blameForV2([]*group{groupOf(fault)}, splitV2([]byte(document)), readErr)
		}
		assert.Equal(t, want, blame(errNotAsked)[0].stops.v2Readers, pointer)
		assert.False(t, blame(nil)[0].stops.v2Readers, "the whole document was read")

		groups := blame(errors.New("unreadable"))
		assert.True(t, groups[len(groups)-1].stops.v2Readers, "a failure that no fault explains is a finding too")
		assert.Equal(t, want, len(groups) == 1, pointer)
	}
}
