package heal_test

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// stalledServer sends nothing until the stall ends, and never sends the document of the group "hanging".
// It has no network, so that the clock can be the test's own.
func stalledServer(stall time.Duration) roundTripper {
	end := time.Now().Add(stall)
	return func(r *http.Request) (*http.Response, error) {
		pause := time.Until(end)
		if strings.Contains(r.URL.Path, "hanging") {
			pause = time.Hour
		}
		if err := transport.Sleep(r.Context(), pause); err != nil {
			return nil, err
		}
		response := httptest.NewRecorder()
		fmt.Fprint(response, validV3)
		return response.Result(), nil
	}
}

func TestAStallOfTheServerIsNotBlamedOnOneDocument(t *testing.T) {
	const empty = `"title":"unavailable"`
	for _, tc := range []struct {
		group           string
		stall, duration time.Duration
		body, logged    string
	}{
		{group: "healthy", stall: 6 * time.Second, duration: 6 * time.Second, body: validV3},
		{group: "healthy", stall: 24 * time.Second, duration: 24 * time.Second, body: validV3},
		{group: "healthy", stall: time.Minute, duration: 25 * time.Second, body: empty, logged: "has stalled"},
		{group: "hanging", duration: 5 * time.Second, body: empty, logged: "no response for 5s"},
		{group: "hanging", stall: 8 * time.Second, duration: 13 * time.Second, body: empty, logged: "no response for 5s"},
	} {
		t.Run(fmt.Sprint(tc.group, " after ", tc.stall), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				request := httptest.NewRequestWithContext(
					t.Context(),
					http.MethodGet,
					"/openapi/v3/apis/"+tc.group+"/v1",
					nil,
				)
				var logs strings.Builder
				wrap := heal.Transport(heal.Options{Logger: slog.New(slog.NewTextHandler(&logs, nil))})
				response, err := wrap(stalledServer(tc.stall)).RoundTrip(request)
				require.NoError(t, err)
				assert.Equal(t, tc.duration, time.Since(began))
				assert.Contains(t, logs.String(), tc.logged)
				assert.Equal(t, tc.logged == "", logs.Len() == 0, logs.String())
				body, err := io.ReadAll(response.Body)
				require.NoError(t, cmp.Or(err, response.Body.Close()))
				assert.Contains(t, string(body), tc.body)
			})
		})
	}
}
