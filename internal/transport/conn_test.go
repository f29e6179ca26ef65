package transport_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/transport"
)

func TestARedirectIsFollowedOnlyWithinAGatewaysPrefix(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/c/one/old" {
			w.Header().Set("Location", r.Header.Get("Moved-To"))
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	conn, err := transport.New(&rest.Config{Host: server.URL + "/c/one"}, nil, 1024)
	require.NoError(t, err)
	for location, want := range map[string]int{
		"/c/one/new":            http.StatusOK,
		"/c/two/new":            http.StatusTemporaryRedirect,
		"/c/one-more/new":       http.StatusTemporaryRedirect,
		"/c/one/../two/new":     http.StatusTemporaryRedirect,
		"/c/one/%2e%2e/two/new": http.StatusTemporaryRedirect,
	} {
		request := transport.Request{Method: http.MethodGet, Path: "/old", Header: http.Header{"Moved-To": {location}}}
		response, err := conn.Open(t.Context(), request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, want, response.StatusCode, location)
	}
}
