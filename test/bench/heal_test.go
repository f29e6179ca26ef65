package bench

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/discovery/heal"
)

// publishV2 serves a document on loopback with no compression, so that nothing hides what heal adds.
func publishV2(b *testing.B, asJSON []byte) string {
	b.Helper()
	asProtobuf := toProtobuf(b, asJSON)
	etag := fmt.Sprintf(`"%x"`, sha256.Sum256(asJSON))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := asJSON
		if strings.Contains(r.Header.Get("Accept"), "protobuf") {
			body = asProtobuf
		}
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	}))
	b.Cleanup(server.Close)
	return server.URL
}

// BenchmarkHeal times client-go's OpenAPISchema: without heal, through a new transport, and through one that has seen the document.
// The three take turns, so that their ratios hold on a machine whose speed drifts.
func BenchmarkHeal(b *testing.B) {
	valid := spec(b, "v2-1.34-586-crds.json", manyCRDs)
	damaged := bytes.Replace(
		valid,
		[]byte(`"definitions":{`),
		[]byte(`"definitions":{"Broken":{"$ref":"#/definitions/Gone"},`),
		1,
	)
	require.Greater(b, len(damaged), len(valid))
	for _, input := range []struct {
		name     string
		document []byte
	}{{"valid", valid}, {"damaged", damaged}} {
		b.Run(input.name, func(b *testing.B) {
			host := publishV2(b, input.document)
			var plain, first, again time.Duration
			for b.Loop() {
				healed := &rest.Config{Host: host, WrapTransport: heal.Transport(heal.Options{})}
				plain += timeOpenAPISchema(b, &rest.Config{Host: host})
				first += timeOpenAPISchema(b, healed)
				again += timeOpenAPISchema(b, healed)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(plain.Milliseconds())/float64(b.N), "ms-plain")
			b.ReportMetric(float64(first)/float64(plain), "x-first")
			b.ReportMetric(float64(again)/float64(plain), "x-again")
		})
	}
}

func timeOpenAPISchema(b *testing.B, config *rest.Config) time.Duration {
	b.Helper()
	client := clientdiscovery.NewDiscoveryClientForConfigOrDie(config)
	runtime.GC()
	start := time.Now()
	document, err := client.OpenAPISchema()
	elapsed := time.Since(start)
	require.NoError(b, err)
	require.NotEmpty(b, document.GetDefinitions().GetAdditionalProperties())
	return elapsed
}
