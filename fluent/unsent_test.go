package fluent

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACallIsUnsentOnlyIfItHadNoConnection(t *testing.T) {
	abort := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	plain, untrusted, closed := httptest.NewServer(abort), httptest.NewTLSServer(abort), httptest.NewServer(abort)
	defer plain.Close()
	defer untrusted.Close()
	closed.Close()
	for address, want := range map[string]bool{
		closed.URL: true, untrusted.URL: true, strings.Replace(plain.URL, "http:", "https:", 1): true, plain.URL: false,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, nil)
		require.NoError(t, err)
		_, err = plain.Client().Do(request) //nolint:bodyclose // it fails
		require.Error(t, err)
		assert.Equal(t, want, isUnsent(err), err)
	}
}
