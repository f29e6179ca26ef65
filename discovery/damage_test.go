package discovery_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

// responses are the files of the small cluster that hold discovery. The legacy ones are read only without the aggregated.
var responses = []string{
	"apis_aggregated.json",
	"api_aggregated.json",
	"apis.json",
	"api.json",
	"apis_house.example.com_v1.json",
	"api_v1.json",
}

func smallFiles(tb testing.TB) fstest.MapFS {
	tb.Helper()
	entries, err := os.ReadDir(testkit.Path("snapshot-format-1"))
	require.NoError(tb, err)
	files := fstest.MapFS{}
	for _, entry := range entries {
		files[entry.Name()] = &fstest.MapFile{Data: testkit.Read(tb, testkit.Path("snapshot-format-1/"+entry.Name()))}
	}
	return files
}

func loadWithResponse(t *testing.T, valid fstest.MapFS, file string, body []byte) *discovery.Catalog {
	t.Helper()
	files := fstest.MapFS{file: {Data: body}}
	for name, content := range valid {
		if name != file {
			files[name] = content
		}
	}
	if !strings.Contains(file, "aggregated") {
		files["index.json"] = &fstest.MapFile{Data: []byte(strings.NewReplacer(
			"as=APIGroupDiscoveryList", "", "_aggregated.json", ".json").Replace(string(valid["index.json"].Data)))}
	}
	config, err := discovery.OpenSnapshot(files)
	require.NoError(t, err)
	return load(t, config, discovery.OnDemand()).Catalog()
}

func TestOneFaultInDiscoveryCostsOnlyItsOwnEntry(t *testing.T) {
	files, count := smallFiles(t), 0
	for _, file := range responses {
		valid := loadWithResponse(t, files, file, files[file].Data).Resources()
		for _, mutant := range testkit.Mutants(files[file].Data) {
			count++
			catalog := loadWithResponse(t, files, file, mutant.Data)
			lost := slices.DeleteFunc(slices.Clone(valid), func(r discovery.Resource) bool {
				return slices.ContainsFunc(catalog.Resources(), func(kept discovery.Resource) bool {
					return kept.String() == r.String()
				})
			})
			if len(mutant.Place) > 1 && slices.Contains(mutant.Place[:len(mutant.Place)-1], "resources") {
				assert.LessOrEqual(t, len(lost), 1, "%s: %s", file, mutant)
			}
			if len(mutant.Place) > 1 {
				assert.False(t,
					slices.ContainsFunc(lost, func(r discovery.Resource) bool { return r.Group != lost[0].Group }),
					"%s: %s", file, mutant)
			}
			// A list that is missing or null is how Go writes an empty one, so nothing shows that it was not.
			looksValid := mutant.Fault == testkit.Dropped || mutant.Fault == "replaced by null" ||
				strings.HasSuffix(mutant.Fault, "in the key")
			for _, r := range lost {
				_, err := catalog.Resolve(r.String())
				assert.True(t, looksValid || len(catalog.Warnings()) > 0 && !meta.IsNoMatchError(err),
					"%s: %s: %s was lost silently, or reads as absent", file, mutant, r)
			}
		}
	}
	t.Logf("%d mutants", count)
}

func FuzzDiscovery(f *testing.F) {
	files := smallFiles(f)
	for i, file := range responses {
		f.Add(uint8(i), files[file].Data)
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		catalog := loadWithResponse(t, files, responses[int(which)%len(responses)], body)
		for _, operation := range catalog.Operations() {
			require.NotContains(t, operation.Path+"/", "/../")
		}
		for _, r := range catalog.Resources() {
			if _, err := catalog.Resolve(r.Name); err != nil {
				testkit.AssertPrintable(t, err.Error())
			}
		}
	})
}

// TestABadNetworkOnEachRequestOfALoad spoils, in turn, each request that each way of loading makes.
func TestABadNetworkOnEachRequestOfALoad(t *testing.T) {
	var runs sync.WaitGroup // they mostly wait, so all go at once
	for path, prepare := range map[string]map[string]fluenttest.Fault{
		"/version": nil, "/api": nil, "/apis": nil, "/openapi/v2": nil,
		"/api/v1":                             {"/api": small.Legacy},
		"/apis/car.example.com/v1":            {"/apis": small.Legacy},
		"/openapi/v3":                         {"/openapi/v2": fluenttest.Status(404)},
		"/openapi/v3/apis/car.example.com/v1": {"/openapi/v2": fluenttest.Status(404)},
		"/swagger.json":                       {"/openapi/*": fluenttest.Status(404)},
	} {
		for name, fault := range testkit.NetworkFaults(t) {
			server, cache := small.Serve(t), t.TempDir()
			for other, fault := range prepare {
				server.Inject(other, fault)
			}
			server.Inject(path, fluenttest.Handler(fault))
			runs.Go(func() { checkLoadSurvives(t, server, cache, path, name) })
		}
	}
	runs.Wait()
}

func checkLoadSurvives(t *testing.T, server *fluenttest.Server, cache, path, fault string) {
	t.Helper()
	config := server.Config()
	config.BearerToken = testkit.Token
	timeout := time.Minute // for a busy machine
	if fault == "hang" || fault == "trickle" {
		timeout = 2 * time.Second // only a timeout ends these
	}
	cluster, err := discovery.Load(t.Context(), config, discovery.WithGroupTimeout(timeout),
		discovery.WithClusterTimeout(timeout), discovery.WithCache(cache, 0))
	if !assert.NoError(t, err, fault) {
		return
	}
	catalog := cluster.Catalog()
	_, err = catalog.Resolve("ingresses")
	assert.NoError(t, err, fault)
	named := fmt.Sprintf("%#v", catalog.Warnings())
	assert.True(t, path == "/version" || strings.Contains(named, `Source:"`+path+`"`), "%s: %s", fault, named)
	testkit.AssertPrintable(t, named+catalog.Warnings().String()+fmt.Sprint(filesIn(t, cache)))
}
