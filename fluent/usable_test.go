package fluent_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

const (
	doorsV1, doorsV2 = "/apis/house.example.com/v1/", "/apis/house.example.com/v2/"
	conversionFailed = `{"kind":"Status","code":500,"message":"conversion webhook for house.example.com/v1, Kind=Door failed: x509: certificate has expired or is not yet valid"}`
)

// oneObject serves a list, a get and a watch, except for the verb that has another handler.
func oneObject(verb string, other http.HandlerFunc) fluenttest.Fault {
	return fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
		asked, handler := "list", page("", 1, pod("a", 1))
		if r.URL.Query().Has("watch") {
			asked, handler = "watch", say("")
		} else if strings.HasSuffix(r.URL.Path, "/a") {
			asked, handler = "get", say("%s", pod("a", 1))
		}
		if asked == verb {
			handler = other
		}
		handler(w, r)
	})
}

func failConversion(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, conversionFailed, http.StatusInternalServerError)
}

func houseCluster(t *testing.T, options ...discovery.Option) (*fluent.Client, *small.InProcess) {
	t.Helper()
	server := small.NewInProcess(t)
	server.Set(doorsV1+"*", oneObject("", nil))
	server.Set(doorsV2+"*", oneObject("", nil))
	return connect(t, server.Config(), append(options, discovery.OnDemand())...), server
}

func TestUsableSaysWhyNot(t *testing.T) {
	hang := fluenttest.Hang()(nil).ServeHTTP
	conversion := func(want diag.Code) func(error) bool {
		return func(err error) bool {
			failure, ok := errors.AsType[*fluent.ConversionError](err)
			return ok && failure.Cause == want && failure.StoredVersion == "v1"
		}
	}
	unavailable := func(want string) func(error) bool {
		return func(err error) bool {
			failure, ok := errors.AsType[*discovery.UnavailableError](err)
			return ok && failure.GroupVersion.Version == want && !apierrors.IsNotFound(err)
		}
	}
	for name, tc := range map[string]struct {
		path  string
		fault fluenttest.Fault
		is    func(error) bool
	}{
		"no right to get":              {doorsV2 + "*", oneObject("get", refuse(403)), func(err error) bool { return err == nil }},
		"no right to list":             {doorsV2 + "*", oneObject("list", refuse(403)), apierrors.IsForbidden},
		"no right to watch":            {doorsV2 + "*", oneObject("watch", refuse(403)), apierrors.IsForbidden},
		"a broken webhook":             {doorsV2 + "*", oneObject("list", failConversion), conversion(diag.CertificateExpired)},
		"the same, behind a cache":     {doorsV2 + "*", oneObject("get", failConversion), conversion(diag.CertificateExpired)},
		"a webhook that hangs":         {doorsV2 + "*", oneObject("list", hang), conversion(diag.BackendTimeout)},
		"a backend that is down":       {"/apis/house.example.com/*", fluenttest.Status(503), unavailable("v2")},
		"a backend that hangs":         {"/apis/house.example.com/*", fluenttest.Hang(), unavailable("v2")},
		"a 404 for what is listed":     {doorsV2 + "*", fluenttest.Status(404), unavailable("v2")},
		"the API server itself is out": {"/*", fluenttest.Status(502), unavailable("")},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, server := houseCluster(t)
			doors := c.Resource("doors.house.example.com")
			require.NoError(t, doors.Usable(t.Context()))
			server.Set(tc.path, tc.fault)
			err := doors.Usable(t.Context())
			assert.True(t, tc.is(err), "%s: %v", name, err)
			assert.True(t, meta.IsNoMatchError(c.Resource("gates.house.example.com").Usable(t.Context())) ||
				tc.path != doorsV2+"*", name)
		})
	}
}

func TestWhileFollowsTheTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		c, server := houseCluster(t, discovery.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		serve := func(versions ...string) {
			server.Set("/apis", fluenttest.Rewrite(func(body []byte) []byte {
				for _, version := range []string{"v1", "v2"} {
					if !slices.Contains(versions, version) {
						body = bytes.ReplaceAll(
							body,
							[]byte(`"`+version+`","freshness":"Current","resources":[{"resource":"doors"`),
							[]byte(`"`+version+`","resources":[{"resource":"gates"`),
						)
					}
				}
				return bytes.ReplaceAll(body, []byte(`"door"`), []byte(`""`))
			}))
			for _, version := range []string{"v1", "v2"} {
				server.Set(
					"/apis/house.example.com/"+version+"/*",
					map[bool]fluenttest.Fault{true: oneObject("", nil), false: fluenttest.Status(404)}[slices.Contains(versions, version)],
				)
			}
		}
		serve()
		require.NoError(t, c.Refresh(t.Context()))

		events := make(chan string, 100)
		after := func(pause time.Duration) (seen []string) {
			time.Sleep(pause)
			for synctest.Wait(); len(events) > 0; { // which also orders the reads of the log
				seen = append(seen, <-events)
			}
			return seen
		}
		ctx, stop := context.WithCancel(t.Context())
		doors := c.Resource("doors.v2.house.example.com", "doors.v1.house.example.com")
		go func() {
			err := doors.While(ctx, func(ctx context.Context) error {
				resource, _ := doors.Resolve(ctx)
				events <- "start " + resource.Version
				<-ctx.Done()
				events <- "stop"
				return ctx.Err()
			})
			events <- err.Error()
		}()
		assert.Empty(t, after(time.Minute), "absent")
		assert.Equal(t, 1, strings.Count(log.String(), "waiting for the API"))

		serve("v1")
		assert.Equal(t, []string{"start v1"}, after(7*time.Second))
		serve("v1", "v2")
		assert.Equal(t, []string{"stop", "start v2"}, after(7*time.Second))

		server.Set("/*", fluenttest.Status(http.StatusBadGateway))
		assert.Empty(t, after(10*time.Minute), "the server is away")
		server.Set("/*", nil)
		assert.Empty(t, after(time.Minute))

		server.Set(doorsV2+"*", oneObject("get", failConversion))
		assert.Empty(t, after(29*time.Second), "the grace period")
		assert.Equal(t, []string{"stop"}, after(80*time.Second))
		serve("v1", "v2")
		assert.Equal(t, []string{"start v2"}, after(16*time.Second))

		serve()
		require.NoError(t, c.Refresh(t.Context()))
		time.Sleep(time.Second)
		serve("v1", "v2")
		assert.Empty(t, after(time.Minute), "one replica of the server lagged")

		serve()
		assert.Equal(t, []string{"stop"}, after(10*time.Second))
		stop()
		assert.Equal(t, []string{"context canceled"}, after(time.Second))
	})
}

func TestWhileCallsAFailingFunctionAgainUntilItIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := houseCluster(t)
		calls, start := 0, time.Now()
		require.NoError(t, c.Resource("rugs").While(t.Context(), func(context.Context) error {
			if calls++; calls < 6 {
				return errors.ErrUnsupported
			}
			return nil
		}))
		assert.Equal(t, 6, calls)
		assert.Greater(t, time.Since(start), 7*time.Second, "the pauses double")
	})
}
