package heal_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/internal/gnostic"
)

// publisher serves one document at every path as an API server does: in both encodings, under one ETag.
type publisher struct {
	*httptest.Server

	mutex    sync.Mutex
	document []byte
	noETag   bool
	log      []string
}

func publish(t *testing.T, document string) *publisher {
	t.Helper()
	p := &publisher{document: []byte(document)}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *publisher) healed(options heal.Options) *rest.Config {
	return &rest.Config{Host: p.URL, QPS: -1, WrapTransport: heal.Transport(options)}
}

func (p *publisher) change(document string, noETag bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.document, p.noETag = []byte(document), noETag
}

// responses returns those since it was last called, each as "json 200".
func (p *publisher) responses() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	log := p.log
	p.log = nil
	return log
}

func (p *publisher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	body, encoding, status, modified := p.document, "json", http.StatusOK, time.Time{}
	if strings.Contains(r.Header.Get("Accept"), "protobuf") {
		var err error
		encoding = "protobuf"
		if body, err = toProtobuf(body, strings.HasSuffix(r.URL.Path, "/v2")); err != nil {
			p.log = append(p.log, "protobuf 503")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
	}
	if etag := fmt.Sprintf(`"%x"`, sha256.Sum256(p.document)); !p.noETag {
		modified = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
		if w.Header().Set("ETag", etag); r.Header.Get("If-None-Match") == etag {
			status = http.StatusNotModified
		}
	}
	if r.URL.Query().Has("hash") {
		w.Header().Set("Cache-Control", "public, immutable")
	}
	p.log = append(p.log, fmt.Sprint(encoding, " ", status))
	w.Header().Set("Content-Type", "application/"+encoding)
	http.ServeContent(w, r, "", modified, bytes.NewReader(body))
}

func toProtobuf(document []byte, isV2 bool) (_ []byte, err error) {
	var message proto.Message
	if isV2 {
		message, err = gnostic.V2(document)
	} else {
		message, err = gnostic.V3(document)
	}
	if err != nil {
		return nil, err
	}
	return proto.Marshal(message)
}

// The documents are spaced, so that one that was written anew shows.
const (
	validV2 = `{"swagger": "2.0", "info": {"title": "t", "version": "1"},
		"paths": {"/apis/a.example.com/v1/boxes": {"get": {"operationId": "listBoxes", "parameters": [{"name": "limit", "in": "query", "type": "integer"}],
			"responses": {"200": {"description": "OK", "schema": {"$ref": "#/definitions/Box"}}}}}},
		"definitions": {"Lid": {"type": "object", "additionalProperties": {"type": "string"}, "x-kubernetes-map-type": "atomic"},
			"Box": {"type": "object", "x-kubernetes-group-version-kind": [{"group": "a.example.com", "version": "v1", "kind": "Box"}], "properties": {
				"lid": {"$ref": "#/definitions/Lid", "description": "Its lid."}, "size": {"type": "integer"},
				"tags": {"type": "array", "items": {"type": "string"}, "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"},
				"boxes": {"type": "array", "items": {"$ref": "#/definitions/Box"}, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["size"]}}}}}`
	validV3 = `{"openapi": "3.0.0", "info": {"title": "t", "version": "1"},
		"paths": {"/apis/a.example.com/v1/boxes": {"get": {"operationId": "listBoxes", "parameters": [{"name": "limit", "in": "query", "schema": {"type": "integer"}}],
			"responses": {"200": {"description": "OK", "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Box"}}}}}}}},
		"components": {"schemas": {"Lid": {"type": "object", "required": ["size"], "properties": {"size": {"type": "integer"}}},
			"Box": {"type": "object", "x-kubernetes-group-version-kind": [{"group": "a.example.com", "version": "v1", "kind": "Box"}], "properties": {
				"lid": {"allOf": [{"$ref": "#/components/schemas/Lid"}], "default": {}},
				"lids": {"type": "array", "items": {"$ref": "#/components/schemas/Lid"}, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["size"]}}}}}}`
)

var (
	danglingV2 = strings.Replace(validV2, `"#/definitions/Lid"`, `"#/definitions/Gone"`, 1)
	badParamV2 = strings.Replace(validV2, `"query"`, `"cookie"`, 1)
)
