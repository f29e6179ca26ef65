package heal_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	v2 "github.com/google/gnostic-models/openapiv2"
	v3 "github.com/google/gnostic-models/openapiv3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/spec3"
	models "k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

// The readers do with a response what client-go and kubectl do.

func readV2Protobuf(body []byte) error {
	var document v2.Document
	if err := proto.Unmarshal(body, &document); err != nil {
		return err
	}
	return readV2(&document)
}

func readV2JSON(body []byte) error {
	document, err := v2.ParseDocument(body)
	if err != nil {
		return err
	}
	return readV2(document)
}

func readV2(document *v2.Document) error {
	read, err := models.NewOpenAPIData(document)
	if err == nil {
		_, err = schemaconv.ToSchema(read)
	}
	return err
}

func readV3JSON(body []byte) error {
	var document spec3.OpenAPI
	if err := json.Unmarshal(body, &document); err != nil {
		return err
	}
	_, err := managedfields.NewTypeConverter(document.Components.Schemas, false)
	return err
}

func readV3Protobuf(body []byte) error {
	return proto.Unmarshal(body, new(v3.Document))
}

type reader struct {
	path, accept string
	read         func([]byte) error
}

var (
	v2Readers = []reader{{"/openapi/v2", "application/json", readV2JSON}, {"/openapi/v2", protobufV2, readV2Protobuf}}
	v3Readers = []reader{
		{carsV3, "application/json", readV3JSON},
		{carsV3, "application/com.github.proto-openapi.spec.v3@v1.0+protobuf", readV3Protobuf},
	}
)

func (r reader) try(body string) error {
	_, err := guard.Call(func() (struct{}, error) { return struct{}{}, r.read([]byte(body)) })
	return err
}

func TestClientGoReadsWhateverOneFaultMakesOfADocument(t *testing.T) {
	t.Parallel()
	for valid, readers := range map[string][]reader{validV2: v2Readers, validV3: v3Readers} {
		server := publish(t, valid)
		config, read, mutants := server.healed(heal.Options{}), 0, testkit.Mutants([]byte(valid))
		for _, mutant := range mutants {
			server.change(string(mutant.Data), false)
			for _, r := range readers {
				if got, err := send(t, config, r.path, "Accept", r.accept); err == nil {
					assert.NoError(t, r.try(got.body), "%s, as %s", mutant, r.accept)
					read++
				} else {
					assert.LessOrEqual(t, len(mutant.Place), 1, "%s: %v", mutant, err)
				}
			}
		}
		require.Greater(t, read, len(mutants))
	}
}

func TestWhatOpenAPIAllowsAndClientGoCannotReadIsRepaired(t *testing.T) {
	const lid = `"$ref": "#/definitions/Lid"`
	for _, tc := range []struct {
		document string
		readers  []reader
		edits    []string
	}{
		{validV2, v2Readers, []string{`/Lid"`, `/a~1Lid"`, `"Lid"`, `"a/Lid"`}},
		{validV2, v2Readers, []string{`/Lid"`, `/a%20Lid"`, `"Lid"`, `"a Lid"`}},
		{validV2, v2Readers, []string{lid, `"$ref": "#/definitions/Box/properties/size"`}},
		{validV2, v2Readers, []string{lid, lid + `, "type": "object"`}},
		{validV2, v2Readers, []string{lid, lid + `, "properties": {"a": {}}`}},
		{validV2, v2Readers, []string{lid, `"type": "file"`}},
		{validV2, v2Readers, []string{`"merge"`, `"replace"`}},
		{validV2, v2Readers, []string{`"merge"`, `"retainKeys,merge"`}},
		{validV3, v3Readers, []string{`"x-kubernetes-list-type": "map"`, `"x-kubernetes-patch-strategy": "replace"`}},
		{validV2, v2Readers, []string{`"title": "t", `, ``}},
		{validV3, v3Readers, []string{`{"openapi": "3.0.0"`, `{openapi: "3.0.0"`}},
		{validV3, v3Readers, []string{`{"openapi"`, "\ufeff" + `{"openapi"`}},
		{validV3, v3Readers, []string{`"3.0.0"`, `"3.1.0"`, `{"type": "integer"}`, `{"type": "integer", "exclusiveMinimum": 1}`}},
		{validV3, v3Readers, []string{`"200"`, `"2XX"`}},
		{validV3, v3Readers, []string{`"required": ["size"]`, `"required": ["size"], "discriminator": {"propertyName": "size"}`}},
		{`{"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "paths": {}}`, v3Readers, nil},
	} {
		t.Run(fmt.Sprint(tc.edits), func(t *testing.T) {
			document := strings.NewReplacer(tc.edits...).Replace(tc.document)
			require.Error(t, tc.readers[0].try(document), "client-go can read it unaided")
			for _, r := range tc.readers {
				var logs strings.Builder
				config := publish(t, document).healed(heal.Options{Logger: slog.New(slog.NewTextHandler(&logs, nil))})
				assert.NoError(t, r.try(ask(t, config, r.path, "Accept", r.accept).body), r.accept)
				assert.NotEmpty(t, logs.String(), r.accept)
			}
		})
	}
}
