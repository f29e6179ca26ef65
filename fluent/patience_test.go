package fluent_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

// scriptedPods returns a configuration for the small cluster on synctest's clock, with a script for the pods.
func scriptedPods(t *testing.T, steps ...http.HandlerFunc) *rest.Config {
	t.Helper()
	cluster := small.NewInProcess(t)
	cluster.Set(podsPath, script(steps...))
	return cluster.Config()
}

func TestAWatchWaitsAsLongAsTheServerAsks(t *testing.T) {
	const asked = 32 * time.Second
	last := say("%s", frame("ADDED", pod("last", 2)))
	busy := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "32")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	busyInStream := say("%s", frame("ERROR", `{"kind":"Status","code":429,"details":{"retryAfterSeconds":32}}`))
	for waits, steps := range map[int][]http.HandlerFunc{
		1: {busy, page("", 1), last},
		2: {page("", 1), busyInStream, busyInStream, last},
		8: slices.Concat([]http.HandlerFunc{page("", 1)}, slices.Repeat([]http.HandlerFunc{busy}, 8), []http.HandlerFunc{last}),
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := follow(t.Context(), connect(t, scriptedPods(t, steps...)))
			require.NoError(t, err)
			assert.Equal(t, time.Duration(waits)*asked, time.Since(start))
		})
	}
}

func TestAWatchOutlastsTheRotationOfATokenFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	for fromFile, wantErr := range map[bool]bool{true: false, false: true} {
		synctest.Test(t, func(t *testing.T) {
			require.NoError(t, os.WriteFile(file, []byte("old"), 0o600))
			rotate := func(http.ResponseWriter, *http.Request) { assert.NoError(t, os.WriteFile(file, []byte("new"), 0o600)) }
			onlyNew := func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer new" {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				fmt.Fprint(w, frame("ADDED", pod("last", 2)))
			}
			config := scriptedPods(t,
				append([]http.HandlerFunc{page("", 1), rotate}, slices.Repeat([]http.HandlerFunc{onlyNew}, 100)...)...)
			if config.BearerToken = "old"; fromFile {
				config.BearerTokenFile = file
			}
			_, err := follow(t.Context(), connect(t, config))
			assert.Equal(t, wantErr, apierrors.IsUnauthorized(err), err)
			assert.Equal(t, wantErr, err != nil)
		})
	}
}
