package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/test/lab"
)

type loaded struct {
	Source, ServerVersion string
	Warnings              diag.Warnings
}

// blamed returns the add-ons that some warnings name.
func blamed(warnings diag.Warnings) (names []string) {
	for _, w := range warnings {
		if name, _, _ := strings.Cut(strings.TrimPrefix(w.APIService, "v1alpha1."), "."); slices.Contains(
			lab.AddOns,
			name,
		) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestStockClustersLoadCleanAndWhole(t *testing.T) {
	t.Parallel()
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			cluster := private(t, release)
			config := cluster.Config(lab.Admin)
			result := command[loaded](t, config, 0, "load", "--strict")
			assert.Equal(t, "openapi-v2", result.Source)
			assert.Contains(t, result.ServerVersion, "v"+release)

			raw, err := cluster.Get(t.Context(), "/openapi/v2")
			require.NoError(t, err)
			var spec struct {
				Paths map[string]map[string]json.RawMessage
			}
			require.NoError(t, json.Unmarshal(raw, &spec))
			var want, got []string
			for path, item := range spec.Paths {
				for method := range item {
					if method != "parameters" {
						want = append(want, strings.ToUpper(method)+" "+path)
					}
				}
			}
			for _, operation := range command[struct{ Operations []openapi.Operation }](t, config, 0, "tree").Operations {
				got = append(got, operation.Method+" "+operation.Path)
			}
			assert.ElementsMatch(t, want, got)

			if release >= "1.34" { // 1.25 leaves APIServices out of v3
				fromV3 := command[loaded](t, gateway(t, config, refusing("/openapi/v2", http.StatusNotFound)), 0,
					"load")
				assert.Equal(t, "openapi-v3", fromV3.Source)
				assert.Empty(t, fromV3.Warnings.Without(diag.FetchFailed))
			}
		})
	}
}

func TestLoadNamesEachFaultyAddOnAndNoOther(t *testing.T) {
	t.Parallel()
	for _, user := range []string{lab.Admin, lab.Nobody} {
		result := command[loaded](t, faulty(t, newest()).Config(user), 0, "load")
		assert.Equal(t, "openapi-v2", result.Source)
		assert.Equal(t, []string{"badparam", "badpath", "badschema", "dangling", "down", "noid", "nospec", "templates"},
			blamed(result.Warnings), user)
	}
}

func TestEveryAddOnThatServesCanBeCalled(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		c := connect(t, s.cluster.Config(lab.Admin))
		for _, name := range lab.AddOns {
			widget, err := c.Resource("widgets."+name+".example.com").Namespace("default").Get(t.Context(), "one")
			switch name {
			case "down":
				require.ErrorAs(t, err, new(*discovery.UnavailableError))
				assert.True(t, apierrors.IsServiceUnavailable(err))
			case "empty":
				require.ErrorAs(t, err, new(*discovery.NotServedError))
			default:
				require.NoError(t, err, name)
				var viaTree map[string]any
				require.NoError(t, c.Apis(name+".example.com", "v1alpha1").
					Path("namespaces", "default", "widgets", "one").
					Get(t.Context(), &viaTree))
				assert.Equal(t, widget.Object, viaTree)
			}
		}
		args := []string{"get", "widgets.noid.example.com", "one"}
		got := command[struct{ Kind string }](t, s.cluster.Config(lab.Admin), 0, args...)
		assert.Equal(t, "Widget", got.Kind)
	})
}

func TestWithoutV2ItLoadsFromV3BehindAGateway(t *testing.T) {
	t.Parallel()
	config := gateway(t, faulty(t, newest()).Config(lab.Nobody), refusing("/openapi/v2", http.StatusServiceUnavailable))
	result := command[loaded](t, config, 0, "load")
	assert.Equal(t, "openapi-v3", result.Source)
	assert.Subset(t, blamed(result.Warnings), []string{"hang", "badv3", "noid", "dangling"})
	assert.NotContains(t, blamed(result.Warnings), "healthy")
}

func TestBadCredentialsLoadNothing(t *testing.T) {
	t.Parallel()
	_, err := discovery.Load(t.Context(), faulty(t, newest()).Config("stranger"))
	var failure *discovery.LoadError
	require.ErrorAs(t, err, &failure)
	assert.Len(t, failure.Attempts, 5)
	assert.True(t, apierrors.IsUnauthorized(err))
	assert.NotContains(t, err.Error(), "stranger-token")
}

func TestASnapshotStandsInForItsCluster(t *testing.T) {
	t.Parallel()
	for _, release := range releases() {
		dir := t.TempDir()
		live, err := discovery.Record(t.Context(), faulty(t, release).Config(lab.Nobody), dir)
		require.NoError(t, err)
		config, err := discovery.OpenSnapshot(os.DirFS(dir))
		require.NoError(t, err)
		replayed := connect(t, config).Catalog()
		assert.Equal(t, live.Resources(), replayed.Resources())
		assert.Len(t, replayed.Operations(), len(live.Operations()))
		assert.Equal(t, blamed(live.Check()), blamed(replayed.Check()))
	}
}

func TestTheCacheSparesTheDownload(t *testing.T) {
	t.Parallel()
	var conditional []string
	config := gateway(t, faulty(t, newest()).Config(lab.Admin), func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/openapi/v2" {
			conditional = append(conditional, r.Header.Get("If-None-Match"))
		}
		return false
	})
	cache := discovery.WithCache(t.TempDir(), 0)
	cold, warm := connect(t, config, cache), connect(t, config, cache)
	require.Len(t, conditional, 2)
	assert.Empty(t, conditional[0])
	assert.NotEmpty(t, conditional[1])
	assert.Equal(t, blamed(cold.Warnings()), blamed(warm.Warnings()))
}
