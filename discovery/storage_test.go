package discovery_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func openSnapshot(t *testing.T, dir string, options ...discovery.Option) *discovery.Cluster {
	t.Helper()
	config, err := discovery.OpenSnapshot(os.DirFS(dir))
	require.NoError(t, err)
	return load(t, config, options...)
}

// filesIn returns the content of every file under a folder, and checks that each is private.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			assert.Equal(t, fs.FileMode(0o600), info.Mode().Perm(), path)
			files[path] = string(testkit.Read(t, path))
		}
		return err
	}))
	return files
}

// TestASnapshotOfFormat1AlwaysOpens reads a folder that must never be edited.
func TestASnapshotOfFormat1AlwaysOpens(t *testing.T) {
	cluster := openSnapshot(t, testkit.Path("snapshot-format-1"), discovery.Strict())
	catalog := cluster.Catalog()
	assert.Equal(t, "v1.30.0", catalog.ServerVersion())
	assert.Len(t, catalog.Resources(), 9)
	assert.Len(t, catalog.Documents()[0].Operations(), 9)
	doc, err := cluster.Document(t.Context(), cars)
	require.NoError(t, err)
	assert.Equal(t, "3.0.0", doc.Info().Format)
}

func TestARecordingReplaysItsFaultsAndHoldsNothingPrivate(t *testing.T) {
	server, outer := small.Serve(t), t.TempDir()
	server.TakeDown(cars)
	server.Inject("/openapi/v2", fluenttest.Handler(testkit.NetworkFaults(t)["page"]))
	server.Inject(
		"/api",
		small.Replace(`"kind":"APIVersions"`, `"serverAddressByClientCIDRs":[{"serverAddress":"192.0.2.7"}]`),
	)
	server.Inject("/openapi/v3", small.Replace(`"api/v1"`, `"apis/../..":{},"apis/a%2F..%2F../v1":{},"api/v1"`))
	config, dir := server.Config(), filepath.Join(outer, "snapshot")
	config.BearerToken = testkit.Token
	for range 2 { // the second replaces the first
		live, err := discovery.Record(t.Context(), config, dir)
		require.NoError(t, err)
		replayed := openSnapshot(t, dir).Catalog()
		assert.Equal(t, live.Resources(), replayed.Resources())
		assert.Equal(t, codes(live.Warnings()), codes(replayed.Warnings()))
	}
	for path, content := range filesIn(t, outer) {
		assert.Equal(t, dir, filepath.Dir(path))
		assert.NotEmpty(t, content, "a failure has no file: %s", path)
		testkit.AssertPrintable(t, content)
		assert.NotContains(t, content, "192.0.2.7")
		assert.NotContains(t, content, "127.0.0.1")
	}
	_, err := discovery.Record(t.Context(), config, outer)
	require.ErrorContains(t, err, "neither empty nor a snapshot")
}

func TestABadSnapshotIsRefusedByName(t *testing.T) {
	for index, want := range map[string]string{
		`{"format":2,"responses":7}`: "format 2, and this release reads up to 1",
		`{}`:                         "no format version",
		`{"format":1,"resp`:          "damaged",
		`{"format":1,"responses":[{"path":"/api","status":200,"file":"../outside"}]}`: "not a plain file name",
	} {
		_, err := discovery.OpenSnapshot(fstest.MapFS{"index.json": {Data: []byte(index)}})
		require.ErrorContains(t, err, want)
	}
}

// countDownloads counts the responses with a body that a server gives under /openapi/, the v3 index aside.
func countDownloads(server *fluenttest.Server) *atomic.Int64 {
	var downloads atomic.Int64
	server.Inject("/openapi/*", func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/openapi/v3" && r.Header.Get("If-None-Match") == "" {
				downloads.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})
	return &downloads
}

func useCache(t *testing.T, server *fluenttest.Server, dir string, maxBytes int64) diag.Warnings {
	t.Helper()
	cluster, err := discovery.Load(t.Context(), server.Config(), discovery.WithCache(dir, maxBytes))
	if !assert.NoError(t, err) {
		return nil
	}
	_, err = cluster.Document(t.Context(), cars)
	assert.NoError(t, err)
	assert.Len(t, cluster.Catalog().Resources(), 9)
	return cluster.Catalog().Warnings()
}

func TestTheCacheIsRevalidatedAndKeptApart(t *testing.T) {
	server, other, dir := small.Serve(t), small.Serve(t), t.TempDir()
	downloads, otherDownloads := countDownloads(server), countDownloads(other)
	assert.Empty(t, useCache(t, server, dir, 0))
	assert.Empty(t, useCache(t, server, dir, 0))
	assert.EqualValues(t, 2, downloads.Load())
	useCache(t, other, dir, 0)
	assert.EqualValues(t, 2, otherDownloads.Load())

	server.Inject("/openapi/v3", small.Replace("H1", "H2"))
	server.Inject("/openapi/v2", small.Replace(`"operationId":"list.core.v1.Pod",`, ""))
	assert.Equal(t, []diag.Code{diag.MissingOperationID}, codes(useCache(t, server, dir, 0)))
	assert.EqualValues(t, 4, downloads.Load())

	folders, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	assert.Len(t, openSnapshot(t, folders[0]).Catalog().Resources(), 9, "a cache is a snapshot")
}

func TestADamagedCacheIsIgnoredAndRepaired(t *testing.T) {
	for _, pattern := range []string{"index.json", "openapi_v2.*"} {
		server, dir := small.Serve(t), t.TempDir()
		useCache(t, server, dir, 0)
		victims, err := filepath.Glob(filepath.Join(dir, "*", pattern))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(victims[0], []byte(`{"swagger":"2.0"}`), 0o600))
		assert.Equal(t, []diag.Code{diag.CacheUnusable}, codes(useCache(t, server, dir, 0)))
		assert.Empty(t, useCache(t, server, dir, 0))
	}
	notAFolder := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(notAFolder, nil, 0o600))
	assert.Equal(t, []diag.Code{diag.CacheUnusable}, codes(useCache(t, small.Serve(t), notAFolder, 0)))
}

func TestTheCacheIsBoundedAndDeletesOnlyItsOwn(t *testing.T) {
	const maxBytes = 20_000
	dir := t.TempDir()
	bystander := filepath.Join(dir, "notes")
	require.NoError(t, os.WriteFile(bystander, nil, 0o600))
	for range 6 {
		useCache(t, small.Serve(t), dir, maxBytes)
	}
	total := 0
	for _, content := range filesIn(t, dir) {
		total += len(content)
	}
	assert.LessOrEqual(t, total, maxBytes)
	assert.Greater(t, total, maxBytes/2)
	assert.FileExists(t, bystander)
}

func TestManyUsersShareACacheWhileTheClusterChanges(t *testing.T) {
	server, dir := small.Serve(t), t.TempDir()
	var revision atomic.Int64
	server.Inject("/openapi/v2", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
		now := revision.Add(1)
		w.Header().Set("ETag", fmt.Sprint(now))
		fmt.Fprintf(w, "%s%*s", testkit.Read(t, testkit.Path("snapshot-format-1/openapi_v2.json")), int(now), "")
	}))
	var users sync.WaitGroup
	for range 8 { // they share nothing but the folder, as processes do
		users.Go(func() {
			for range 5 {
				assert.Empty(t, useCache(t, server, dir, 0))
			}
		})
	}
	users.Wait()
}

func FuzzOpenSnapshot(f *testing.F) {
	f.Add(
		testkit.Read(f, testkit.Path("snapshot-format-1/index.json")),
		testkit.Read(f, testkit.Path("snapshot-format-1/openapi_v3.json")),
	)
	f.Add(
		[]byte(
			`{"format":1,"responses":[{"path":"/api","status":200,"file":"openapi_v3.json"},{"path":"/apis","status":0}]}`,
		),
		[]byte(`{"versions":["v1"]}`),
	)
	f.Fuzz(func(t *testing.T, index, body []byte) {
		config, err := discovery.OpenSnapshot(
			fstest.MapFS{"index.json": {Data: index}, "openapi_v3.json": {Data: body}},
		)
		if err != nil {
			return
		}
		cluster, err := discovery.Load(t.Context(), config, discovery.WithGroupTimeout(time.Millisecond),
			discovery.WithClusterTimeout(time.Millisecond))
		require.NotEqual(t, cluster == nil, err == nil)
	})
}

func TestAStrictRecordingOfAFaultyClusterWritesNothing(t *testing.T) {
	server, dir := small.Serve(t), t.TempDir()
	server.TakeDown(cars)
	_, err := discovery.Record(t.Context(), server.Config(), dir, discovery.Strict())
	require.ErrorAs(t, err, new(*diag.StrictError))
	assert.Empty(t, filesIn(t, dir))
}

func TestNeitherASnapshotNorTheCacheHoldsTheServersAddress(t *testing.T) {
	const address = `"serverAddressByClientCIDRs":[{"serverAddress":"192.0.2.7"}],`
	server, dir := small.Serve(t), t.TempDir()
	server.Inject("/api", small.Replace(`"kind":"APIVersions"`, address+`"kind":"APIVersions"`))
	server.Inject("/apis", small.Replace(`"preferredVersion"`, address+`"preferredVersion"`))
	server.Inject("/api*", small.Legacy)
	snapshotDir, cache := filepath.Join(dir, "snapshot"), discovery.WithCache(filepath.Join(dir, "cache"), 0)

	live, err := discovery.Record(t.Context(), server.Config(), snapshotDir)
	require.NoError(t, err)
	assert.Equal(t, live.Resources(), openSnapshot(t, snapshotDir).Catalog().Resources())
	for range 2 { // the second load reads the cache
		assert.Equal(t, live.Resources(), load(t, server.Config(), cache, discovery.Strict()).Catalog().Resources())
	}
	for path, content := range filesIn(t, dir) {
		assert.NotContains(t, content, "192.0.2.7", path)
	}
}
