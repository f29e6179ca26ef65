package heal_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

func TestAValidDocumentPassesAsTheServerSentIt(t *testing.T) {
	for _, tc := range []struct {
		document, path, accept string
		downloads              []string
	}{
		{validV2, "/openapi/v2", "application/json", []string{"json 200"}},
		{validV2, "/openapi/v2", protobufV2, []string{"protobuf 200"}},
		{validV3, carsV3, "application/json", []string{"json 200"}},
		{validV3, carsV3, "application/com.github.proto-openapi.spec.v3@v1.0+protobuf", []string{"json 200", "protobuf 200"}},
	} {
		server := publish(t, tc.document)
		want := ask(t, &rest.Config{Host: server.URL}, tc.path, "Accept", tc.accept)
		want.header.Del("Date")
		server.responses()

		config := server.healed(heal.Options{})
		for range 2 {
			got := ask(t, config, tc.path, "Accept", tc.accept, "Accept-Encoding", "gzip")
			got.header.Del("Date")
			assert.Equal(t, want, got)
			assert.Equal(t, tc.downloads, server.responses())
		}

		etag := want.header.Get("ETag")
		assert.Equal(t, 304, ask(t, config, tc.path, "Accept", tc.accept, "If-None-Match", etag).status)
		assert.Contains(t, strings.Join(server.responses(), ","), "304")
		headers := []string{"Accept", tc.accept, "If-None-Match", `"other", W/` + etag}
		again := ask(t, server.healed(heal.Options{}), tc.path, headers...)
		assert.Equal(t, 304, again.status, "in a new process")
		assert.Equal(t, 304,
			ask(t, config, tc.path, "Accept", tc.accept, "If-Modified-Since", want.header.Get("Last-Modified")).status)
	}
}

func TestARepairIsRememberedAndHasItsOwnETag(t *testing.T) {
	for _, tc := range []struct{ document, accept string }{{danglingV2, "application/json"}, {danglingV2, protobufV2}, {badParamV2, protobufV2}} {
		server := publish(t, tc.document)
		serversETag := ask(t, &rest.Config{Host: server.URL}, "/openapi/v2").header.Get("ETag")
		config := server.healed(heal.Options{})
		request := func(config *rest.Config, etag string) response {
			return ask(t, config, "/openapi/v2", "Accept", tc.accept, "If-None-Match", etag)
		}

		first := request(config, serversETag)
		assert.Equal(t, 200, first.status, "a client that cached the damaged document must not keep it")
		assert.NotContains(t, first.body, "Gone")
		assert.NotContains(t, first.body, "cookie")
		server.responses()
		assert.Equal(t, first, request(config, serversETag))
		assert.Equal(t, []string{"json 304"}, server.responses())

		ownETag := first.header.Get("ETag")
		assert.Equal(t, 304, request(config, ownETag).status)
		assert.Equal(t, 304, request(server.healed(heal.Options{}), ownETag).status, "in a new process")

		server.change(validV2, false)
		assert.Equal(t, request(&rest.Config{Host: server.URL}, "").body, request(config, ownETag).body,
			"the add-on was fixed")
		server.change(tc.document, true)
		assert.Equal(t, first, request(config, ""), "it broke again, and the server sends no ETag")
	}
}

func TestARepairPastTheBoundIsNotKept(t *testing.T) {
	server := publish(t, danglingV2)
	config := server.healed(heal.Options{CacheBytes: len(danglingV2) / 2})
	for range 2 {
		assert.NotContains(t, ask(t, config, "/openapi/v2").body, "Gone")
	}
	assert.Equal(t, []string{"json 200", "json 200"}, server.responses())
}

func TestARememberedRepairIsNotGivenToAUserWhoIsRefused(t *testing.T) {
	server := publish(t, danglingV2)
	guard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	}))
	defer guard.Close()
	config := &rest.Config{Host: guard.URL, WrapTransport: heal.Transport(heal.Options{})}
	for _, accept := range []string{"application/json", protobufV2} {
		assert.Equal(t, 200, ask(t, config, "/openapi/v2", "Accept", accept, "Authorization", "Bearer a").status)
		assert.Equal(t, 401, ask(t, config, "/openapi/v2", "Accept", accept).status)
	}
}

func TestAStaleHashStaysWithinAGatewaysPrefix(t *testing.T) {
	gateway := httptest.NewServer(
		http.StripPrefix("/c/one", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("hash") {
				http.Redirect(w, r, strings.Replace(carsV3, "H1", "H2", 1), http.StatusMovedPermanently)
				return
			}
			_, _ = io.WriteString(w, validV3)
		})),
	)
	defer gateway.Close()
	got := ask(t, &rest.Config{Host: gateway.URL + "/c/one", WrapTransport: heal.Transport(heal.Options{})}, carsV3)
	assert.Equal(t, 200, got.status)
	assert.JSONEq(t, validV3, got.body)
}

func TestRecordedDocumentsOfHealthyClustersPassAsSent(t *testing.T) {
	for _, name := range []string{"v2-1.34.json", "v2-1.34-586-crds.json"} {
		server := publish(t, string(testkit.Read(t, testkit.Corpus(t, "recorded/"+name))))
		for _, r := range v2Readers {
			got := ask(t, server.healed(heal.Options{ClusterTimeout: time.Hour}), r.path, "Accept", r.accept)
			assert.Regexp(t, `^"[0-9a-f]+"$`, got.header.Get("ETag"), "%s as %s", name, r.accept)
		}
	}
}
