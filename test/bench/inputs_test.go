// Package bench measures kubefluent beside other loaders, in one run. docs/performance.md has the command and the figures.
package bench

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/testkit"
)

const (
	manyCRDs = 586
	// stockCRDs is how many generated CRDs make a document of a stock cluster's size.
	stockCRDs    = 35
	kindsInGroup = 3
)

// spec returns a recorded document from the corpus or, without one, a generated one of about its size.
func spec(b *testing.B, recorded string, crds int) []byte {
	b.Helper()
	if corpus := os.Getenv("KUBEFLUENT_CORPUS"); corpus != "" {
		return testkit.Read(b, filepath.Join(corpus, "recorded", recorded))
	}
	return generateSpec(b, crds)
}

func groupOf(crd int) string {
	return fmt.Sprintf("g%d.example.com", crd/kindsInGroup)
}

// generateSchema returns some 40 KB of nested properties, the same for the same seed.
func generateSchema(seed int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var object func(depth int) string
	object = func(depth int) string {
		properties := make([]string, 3+random.IntN(6))
		for i := range properties {
			kind := `"type":"string"`
			if depth > 0 && i%3 != 0 {
				kind = object(depth - 1)
			}
			properties[i] = fmt.Sprintf(`"field%d":{"description":%q,%s}`, i,
				strings.Repeat("Some words. ", random.IntN(16)), kind)
		}
		return `"type":"object","properties":{` + strings.Join(properties, ",") + `}`
	}
	return "{" + object(3) + "}"
}

// generateSpec gives each CRD the paths that the sample cluster has for Deployments, and a generated schema.
func generateSpec(b *testing.B, crds int) []byte {
	b.Helper()
	sample, err := fs.ReadFile(fluenttest.Sample(), "openapi_v2.json")
	require.NoError(b, err)
	root := new(jsontree.Parser).Parse(sample)
	var model []string
	for item := range root.Get("paths").All {
		path := string(item.Name)
		if strings.HasPrefix(path, "/apis/apps/v1/") && strings.Contains(path, "/deployments") &&
			!strings.Contains(path, "/watch/") {
			model = append(model, fmt.Sprintf("%q:%s", path, item.Raw))
		}
	}
	var paths []string
	definitions := []string{`"Other":{"type":"object"}`}
	for i := range crds {
		kind := fmt.Sprintf("Kind%d", i)
		paths = append(paths, strings.NewReplacer(
			"/apis/apps/", "/apis/"+groupOf(i)+"/",
			`"group":"apps"`, `"group":"`+groupOf(i)+`"`,
			"/deployments", fmt.Sprintf("/kind%ds", i),
			"io.k8s.api.apps.v1.DeploymentList", kind,
			"io.k8s.api.apps.v1.Deployment", kind,
			"Deployment", kind,
			"io.k8s.api.autoscaling.v1.Scale", "Other",
			"io.k8s.apimachinery.pkg.apis.meta.v1.Status", "Other",
			"io.k8s.apimachinery.pkg.apis.meta.v1.Patch", "Other",
		).Replace(strings.Join(model, ",")))
		definitions = append(definitions,
			fmt.Sprintf(`%q:%s,"x-kubernetes-group-version-kind":[{"group":%q,"kind":%[1]q,"version":"v1"}]}`,
				kind, strings.TrimSuffix(generateSchema(i), "}"), groupOf(i)))
	}
	for _, name := range []string{"DeleteOptions", "Patch"} {
		definitions = append(definitions, `"io.k8s.apimachinery.pkg.apis.meta.v1.`+name+`":{"type":"object"}`)
	}
	data := fmt.Appendf(nil,
		`{"swagger":"2.0","info":{"title":"Generated","version":"1"},"paths":{%s},"definitions":{%s},"parameters":%s}`,
		strings.Join(paths, ","), strings.Join(definitions, ","), root.Get("parameters").Raw)
	require.True(b, json.Valid(data))
	return data
}

func heapInUse() float64 {
	runtime.GC()
	runtime.GC() // the first leaves what pools held
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// measure times work, and reports the heap that the result of keep holds on to.
func measure(b *testing.B, work, keep func() (any, error)) {
	b.Helper()
	before := heapInUse()
	result, err := keep()
	require.NoError(b, err)
	kept := max(heapInUse()-before, 0)
	runtime.KeepAlive(result)
	runtime.GC()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := work(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(kept, "MB-kept")
}
