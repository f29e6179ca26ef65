package discovery_test

import (
	"bytes"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/openapi"
)

// largeSpec is past the size at which bodies are read one at a time. It has a fault, and a reference through its root.
func largeSpec() []byte {
	filler := strings.Repeat("x", 90_000)
	var paths, definitions []string
	for i := range 100 {
		paths = append(paths, fmt.Sprintf(
			`"/apis/car.example.com/v1/k%d":{"get":{"operationId":"get%[1]d","description":%q,"responses":{"200":{"$ref":"#/x-shared/ok"}}}}`,
			i,
			filler,
		))
		definitions = append(definitions,
			fmt.Sprintf(`"K%d":{"description":%q,"properties":{"next":{"$ref":"#/definitions/K%d"}}}`, i, filler, i+1))
	}
	return fmt.Appendf(nil, `{"swagger":"2.0","paths":{%s},"definitions":{%s},"x-shared":{"ok":{"description":"OK"}}}`,
		strings.Join(paths, ","), strings.Join(definitions, ","))
}

func serveSpec(t *testing.T, spec []byte) *fluenttest.Server {
	t.Helper()
	server := small.Serve(t)
	server.Inject(
		"/openapi/v2",
		fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(spec) }),
	)
	return server
}

func TestALargeDownloadReadsAsTheSameFileDoes(t *testing.T) {
	for name, spec := range map[string][]byte{
		"valid JSON":        largeSpec(),
		"a late stray byte": bytes.Replace(largeSpec(), []byte(`"OK"`), []byte("\"\xff\""), 1),
	} {
		t.Run(name, func(t *testing.T) {
			want, err := openapi.Parse(spec, openapi.WithSource("/openapi/v2"))
			require.NoError(t, err)
			require.Len(t, want.Check().Only(diag.DanglingReference), 1)
			dir := t.TempDir()
			got := load(t, serveSpec(t, spec).Config(), discovery.WithCache(dir, 0)).Catalog().Documents()[0]
			assert.Equal(t, want.Check(), got.Check())
			assert.Len(t, got.Operations(), 100)

			cached, err := filepath.Glob(filepath.Join(dir, "*", "*openapi_v2*"))
			require.NoError(t, err)
			require.Len(t, cached, 1)
			assert.True(t, bytes.Equal(spec, testkit.Read(t, cached[0])), "the cache has the whole text")
		})
	}
}
