package fluent_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

func TestAnObjectThatDoesNotDecodeCostsOnlyItselfInAnInformer(t *testing.T) {
	bad := func(name string, resourceVersion int) string {
		return strings.Replace(pod(name, resourceVersion), "{", `{"spec":{"priority":"high"},`, 1)
	}
	c, server := smallCluster(t)
	server.Inject(podsPath, script(
		page("", 3, pod("a", 1), pod("b", 2), bad("never", 3)),
		say(
			"%s",
			frame("MODIFIED", bad("a", 4))+frame("MODIFIED", bad("b", 5))+frame(
				"ERROR",
				`{"kind":"Status","code":410,"reason":"Expired"}`,
			),
		),
		page("", 5, bad("a", 4), bad("b", 5), bad("never", 3)),
		thenSilence(frame("DELETED", bad("b", 6))+frame("MODIFIED", pod("never", 7))+frame("ADDED", pod("last", 8))),
	))
	warnings, events := make(chan string, 10), make(chan string, 10)
	source := c.Resource("pods").
		Namespace("ns").
		ListerWatcher(&corev1.Pod{}, fluent.OnWarning(func(w diag.Warning) { warnings <- w.Message }))
	informer := toolscache.NewSharedIndexInformer(source, &corev1.Pod{}, 0, nil)
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { events <- "added " + object.(*corev1.Pod).Name },
		DeleteFunc: func(object any) { events <- "deleted " + object.(*corev1.Pod).Name },
	})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { informer.RunWithContext(ctx) })

	for _, want := range []string{"added a", "added b", "deleted b", "added never", "added last"} {
		assert.Equal(t, want, <-events)
	}
	assert.ElementsMatch(t, []string{"ns/a", "ns/never", "ns/last"}, informer.GetStore().ListKeys())
	require.ErrorAs(t, source.DecodeError("ns", "a"), new(*fluent.DecodeError))
	require.NoError(t, errors.Join(source.DecodeError("ns", "b"), source.DecodeError("ns", "never")))
	assert.Len(t, warnings, 3, "once for each")
	assert.Contains(t, <-warnings, "ns/never: ")
}

func TestAnInformerSyncsThroughAWrappedListerWatcher(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath, script(page("", 1, pod("a", 1)), thenSilence("")))
	source := c.Resource("pods").Namespace("ns").ListerWatcher(&corev1.Pod{})
	wrapped := &toolscache.ListWatch{
		ListWithContextFunc:  source.ListWithContext,
		WatchFuncWithContext: source.WatchWithContext,
	}
	informer := toolscache.NewSharedIndexInformer(wrapped, &corev1.Pod{}, 0, nil)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { informer.RunWithContext(ctx) })

	require.True(t, toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced))
	assert.Equal(t, []string{"ns/a"}, informer.GetStore().ListKeys())
}
