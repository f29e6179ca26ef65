package generate_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/openapi"
)

// roundTrip vets the code for some CRDs, and passes objects through it.
func roundTrip(t *testing.T, definitions []manifest.Document, objects []object) {
	t.Helper()
	dir, output := newModule(t), fromCRDs(t, definitions)
	checkText(t, output)
	write(t, output, filepath.Join(dir, "kube"))
	put(t, dir, "main.go", string(testkit.Read(t, "testdata/roundtrip/main.go")))
	goCommand(t, dir, "", "vet", "./...")

	var input strings.Builder
	for _, o := range objects {
		require.NoError(t, json.NewEncoder(&input).Encode(o))
	}
	lines := slices.Collect(strings.Lines(goCommand(t, dir, input.String(), "run", ".")))
	require.Len(t, lines, 2*len(objects))
	for i, line := range lines {
		var got object
		require.NoError(t, kjson.Unmarshal([]byte(line), &got))
		require.Equal(t, objects[i/2], got, "way %d", i%2)
	}
	t.Logf("%d files; %d objects of %d bytes", len(output.Files), len(objects), input.Len())
}

func TestAwkwardCRDsBuildAndGiveObjectsBackUnchanged(t *testing.T) {
	t.Parallel()
	definitions := read(t, "testdata/awkward.yaml")
	roundTrip(t, definitions, seededObjects(definitions, 200))
}

func TestTheCorpusBuildsAndGivesObjectsBackUnchanged(t *testing.T) {
	t.Parallel()
	definitions := read(t, testkit.Corpus(t, "crds"))
	objects := seededObjects(definitions, 5)
	seeded := len(objects)
	for _, d := range read(t, testkit.Corpus(t, "manifests/kube-prometheus")) {
		if strings.HasPrefix(d.Object.GetAPIVersion(), "monitoring.coreos.com/") {
			objects = append(objects, d.Object.Object)
		}
	}
	require.Greater(t, len(objects), seeded)
	t.Logf("%d CRDs; %d seeded objects, and %d real ones", len(definitions), seeded, len(objects)-seeded)
	roundTrip(t, definitions, objects)
}

func fromSpec(t *testing.T, path string) *discovery.Cluster {
	t.Helper()
	doc, err := openapi.Parse(testkit.Read(t, path))
	require.NoError(t, err)
	return load(t, nil, discovery.FromDocument(doc))
}

func TestAwkwardPathsBuildAndLeadWhereTheySay(t *testing.T) {
	t.Parallel()
	dir, output := newModule(t), fromCluster(t, fromSpec(t, "testdata/awkward.json"))
	checkText(t, output)
	write(t, output, filepath.Join(dir, "kube"))
	put(t, dir, "main.go", `package main
import ("fmt"; "example.com/m/kube"; tapv1 "example.com/m/kube/tap.example.com/v1"; "`+module+`/fluent"; "`+module+`/discovery"; "`+module+`/openapi"; "context")
func main() {
	doc, _ := openapi.Parse([]byte("swagger: '2.0'"))
	c, _ := fluent.New(context.Background(), nil, discovery.FromDocument(doc))
	k := kube.New(c)
	var _ fluent.Resource[tapv1.Tree] = k.TapExample().V1().Trees()
	_ = tapv1.Tree{Parent: &tapv1.Tree{}, Root: &tapv1.Branch_2{Children: []tapv1.Branch_2{}}, Other: new(tapv1.BranchLeft), Lost: []byte("1")}
	fmt.Println(k.New(), k.Tap(), k.TapOther().V1().Things())
	fmt.Println(k.TapExample().V1().Watch().Namespaces("shop").Tap(), k.TapExample().V1().Watch().Namespaces("shop").Pods("a b").Tap())
	fmt.Println(k.TapExample().V1().ByResource("pods").ByName("a").ByV("cpu"))
	fmt.Println(k.ByC("/1").ByType("2").ByAB("3").ByAB("4").ReportByFormat("csv"), k.Files("a").Delete_2().Node_2().Quoted())
}`)
	goCommand(t, dir, "", "vet", "./...")
	assert.Equal(t, `/new /tap /apis/tap.other.example.com/v1/things
/apis/tap.example.com/v1/watch/namespaces/shop/tap /apis/tap.example.com/v1/watch/namespaces/shop/pods/a%20b/tap
/apis/tap.example.com/v1/pods/a/cpu
/%2F1/2/3/4/report.csv /files/a/delete/node/%22quoted%22
`, goCommand(t, dir, "", "run", "."))
}

func TestTheCorpusSpecsBuild(t *testing.T) {
	t.Parallel()
	dir, root, built := newModule(t), testkit.Corpus(t, "specs"), 0
	for _, line := range slices.Collect(strings.Lines(string(testkit.Read(t, root+"/operations.tsv"))))[1:] {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		if fields[2] == "0" {
			continue
		}
		built++
		name := "spec" + strings.NewReplacer("/", "", ".", "", "-", "").Replace(fields[0])
		output, err := generate.FromCluster(t.Context(), fromSpec(t, filepath.Join(root, fields[0])),
			generate.Options{Package: "example.com/m/" + name})
		require.NoError(t, err, fields[0])
		checkText(t, output)
		write(t, output, filepath.Join(dir, name))
	}
	goCommand(t, dir, "", "vet", "./...")
	t.Logf("%d documents", built)
}

// TestTheExampleIsCurrent fails until `go generate ./examples/...` is run.
func TestTheExampleIsCurrent(t *testing.T) {
	const example = "../../examples/generated"
	output, err := generate.FromCRDs(t.Context(), read(t, example+"/crds"),
		generate.Options{Package: module + "/examples/generated/kube"})
	require.NoError(t, err)
	assert.Empty(t, output.Warnings)
	changes, err := output.Compare(example + "/kube")
	require.NoError(t, err)
	assert.Equal(t, generate.Changes{}, changes, "run go generate ./examples/...")
}
