package fluent_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func frame(eventType, object string) string {
	return fmt.Sprintf(`{"type":%q,"object":%s}`, eventType, object)
}

func thenSilence(frames string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, frames)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

// follow watches pods until one called "last" comes.
func follow(ctx context.Context, c *fluent.Client, options ...fluent.Option) (seen []string, _ error) {
	for event, err := range c.Resource("pods").Namespace("ns").Watch(ctx, append(options, fluent.IdleTimeout(time.Second/2))...) {
		switch {
		case err != nil:
			return seen, err
		case event.Object == nil:
			seen = append(seen, string(event.Type))
		case event.Object.GetName() == "last":
			return seen, nil
		default:
			seen = append(seen, fmt.Sprint(event.Type, " ", event.Object.GetName()))
		}
	}
	return seen, nil
}

func TestAWatchResumesAndRelists(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath, script(
		page("", 10, pod("same", 1), pod("changed", 2), pod("gone", 3), pod("reborn", 4)),
		say(`%s`, frame("ADDED", pod("streamed", 11))),
		thenSilence(frame("BOOKMARK", `{"metadata":{"resourceVersion":"20"}}`)),
		say(`%s`, frame("ERROR", `{"kind":"Status","code":410,"reason":"Expired"}`)),
		page(
			"",
			30,
			pod("same", 1),
			pod("changed", 25),
			pod("streamed", 11),
			strings.Replace(pod("reborn", 26), "uid-", "new-", 1),
		),
		thenSilence(frame("DELETED", pod("same", 31))+frame("ADDED", pod("last", 32))),
	))
	seen, err := follow(t.Context(), c, fluent.Labels("a=b"))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"Added same", "Added changed", "Added gone", "Added reborn", "Synced", "Added streamed",
		"Relisting", "Modified changed", "Deleted reborn", "Added reborn", "Deleted gone", "Synced", "Deleted same",
	}, seen)

	var positions []string
	for _, request := range server.Requests() {
		query, err := url.ParseQuery(strings.SplitN(request, "?", 2)[1])
		require.NoError(t, err)
		assert.Equal(t, "a=b", query.Get("labelSelector"))
		positions = append(positions, query.Get("resourceVersion"))
	}
	assert.Equal(t, []string{"", "10", "11", "20", "", "30"}, positions)
}

func TestABadNetworkOnEachRequestOfAWatch(t *testing.T) {
	last := thenSilence(frame("ADDED", pod("last", 9)))
	for name, fault := range testkit.NetworkFaults(t) {
		for phase, steps := range map[string][]http.HandlerFunc{
			"first list":   {fault, fault, fault, fault, fault, fault},
			"reconnecting": {page("", 1), say(""), fault, last},
			"relisting":    {page("", 1), refuse(410), fault, page("", 2), last},
		} {
			t.Run(name+" while "+phase, func(t *testing.T) {
				t.Parallel()
				server := small.Serve(t)
				config := server.Config()
				config.BearerToken, config.Timeout = testkit.Token, time.Second
				server.Inject(podsPath, script(steps...))
				var said diag.Warnings
				_, err := follow(t.Context(), connect(t, config), fluent.Query("timeoutSeconds", "1"),
					fluent.OnWarning(func(w diag.Warning) { said = append(said, w) }))
				assert.Equal(t, phase == "first list", err != nil, err)
				testkit.AssertPrintable(t, fmt.Sprint(err, said))
			})
		}
	}
}

func TestAWatchEndsOnARefusalOrWithItsContext(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath, script(page("", 1), refuse(403), page("", 1), thenSilence("")))
	_, err := follow(t.Context(), c)
	assert.True(t, apierrors.IsForbidden(err))

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(200*time.Millisecond, cancel)
	_, err = follow(ctx, c)
	require.ErrorIs(t, err, context.Canceled)
}

func TestAConditionMustBeOfTheCurrentGeneration(t *testing.T) {
	ready := func(version int, own, status string) string {
		return fmt.Sprintf(`{"metadata":{"name":"a","generation":2,"resourceVersion":"%d"},
			"status":{"observedGeneration":%s,"conditions":[7,{"type":"Ready","status":"True","reason":{},"observedGeneration":%s}]}}`, version, status, own)
	}
	for _, tc := range []struct {
		own, status string
		met         bool
	}{
		{"1", "null", false}, {"1", "2", false}, {"null", "1", false}, {`"2"`, "1", false},
		{"2", "1", true}, {"null", "2", true}, {"null", `"1"`, true}, {"1.5", "null", true},
	} {
		c, server := smallCluster(t)
		server.Inject(
			podsPath,
			script(page("", 1, ready(1, tc.own, tc.status)), thenSilence(frame("MODIFIED", ready(2, "2", "2")))),
		)
		got, err := c.Resource("pods").Namespace("ns").WaitForCondition(t.Context(), "a", "Ready")
		require.NoError(t, err)
		assert.Equal(t, tc.met, got.GetResourceVersion() == "1", tc)
	}
}

func TestAWatchRelistsWhenItsNameComesToMeanAnotherResource(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject("/apis/car.example.com/v1/namespaces/*", script(page("", 1, pod("old", 1)), say(""), refuse(404)))
	server.Inject(podsPath, script(page("", 9, pod("new", 2))))
	server.Inject("/apis", small.Replace("heel", "hale")) // seen at the next refresh
	var seen []fluent.EventType
	for event, err := range c.Resource("wheels", "pods").Namespace("ns").Watch(t.Context(), fluent.OnWarning(func(diag.Warning) {})) {
		require.NoError(t, err)
		if seen = append(seen, event.Type); event.Type == fluent.Deleted {
			break
		}
	}
	assert.Equal(t, []fluent.EventType{fluent.Added, fluent.Synced, fluent.Relisting, fluent.Added, fluent.Deleted},
		seen)
}

func TestEventsNeverGoBackwardsWhenTheFirstListStartsOver(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath, script(
		page("1", 10, pod("changed", 1), pod("gone", 2)),
		refuse(410),
		page("", 20, pod("changed", 15), pod("later", 16)),
		thenSilence(frame("ADDED", pod("last", 21))),
	))
	seen, err := follow(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t,
		[]string{"Added changed", "Added gone", "Modified changed", "Added later", "Deleted gone", "Synced"}, seen)
	assert.Contains(t, server.Requests()[3], "resourceVersion=20", "what came before that is in the list already")
}

func TestWhatCannotBeWatchedSaysSo(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/api", small.Replace(`,"watch"`, ""))
	server.Inject(podsPath, fluenttest.Handler(page("", 1)))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	_, err := follow(ctx, connect(t, server.Config()))
	require.ErrorContains(t, err, "pods cannot be watched: its API offers only create,")
	assert.True(t, apierrors.IsMethodNotSupported(err))
}

func TestAStreamThatKeepsEndingAtOnceIsReported(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(
		podsPath,
		script(page("", 1), say(""), say(""), say(""), say(""), thenSilence(frame("ADDED", pod("last", 2)))),
	)
	var said diag.Warnings
	_, err := follow(t.Context(), c, fluent.OnWarning(func(w diag.Warning) { said = append(said, w) }))
	require.NoError(t, err)
	require.Len(t, said, 1)
	assert.Contains(t, said[0].Message, "keeps ending the watch at once")
}
