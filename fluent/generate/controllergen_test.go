package generate_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
)

var controllerGen = flag.String("controller-gen", "", "the path of controller-gen, for the tests that run it")

// runControllerGen returns the CRDs that controller-gen makes of some packages of a module.
func runControllerGen(t *testing.T, dir, generator, paths string) []manifest.Document {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), *controllerGen, generator, "paths="+paths, "output:crd:dir=crds")
	cmd.Dir = dir
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, "%.3000s", said)
	return read(t, filepath.Join(dir, "crds"))
}

func needControllerGen(t *testing.T) {
	t.Helper()
	if *controllerGen == "" {
		t.Skip("pass -controller-gen=PATH")
	}
}

// schemasOf returns the schema of each served version, by "GROUP/VERSION/Kind".
func schemasOf(t *testing.T, definitions []manifest.Document) map[string]object {
	t.Helper()
	schemas := map[string]object{}
	for _, document := range definitions {
		d := crd.From(document.Object)
		for _, v := range d.Versions() {
			if v.Served && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
				var schema object
				require.NoError(t, json.Unmarshal(v.Schema.OpenAPIV3Schema, &schema))
				schemas[path.Join(d.Spec.Group, v.Name, d.Spec.Names.Kind)] = schema
			}
		}
	}
	return schemas
}

var generatedVersion = regexp.MustCompile(`Group: "(.*)", Version: "(.*)"`)

// roundTripSchemas compares each schema with what controller-gen makes of the types that were generated from it.
func roundTripSchemas(t *testing.T, definitions []manifest.Document) *comparison {
	t.Helper()
	before, dir, output := schemasOf(t, definitions), newModule(t), fromCRDs(t, definitions)
	write(t, output, filepath.Join(dir, "kube"))
	// Each version becomes a group of its own, so that none has to be marked as the storage version.
	versions := map[string]string{}
	for name, content := range output.Files {
		if match := generatedVersion.FindSubmatch(content); path.Base(name) == "register.go" {
			group := fmt.Sprintf("g%d.example.com", len(versions))
			versions[group] = string(match[1]) + "/" + string(match[2])
			put(t, dir, "kube/"+path.Dir(name)+"/doc.go",
				fmt.Sprintf("// +groupName=%s\npackage %s\n", group, path.Base(path.Dir(name))))
		}
	}
	results := runControllerGen(t, dir, "crd:allowDangerousTypes=true,maxDescLen=0", "./kube/...")
	c := &comparison{lost: map[string][]string{}}
	for name, after := range schemasOf(t, results) {
		parts := strings.Split(name, "/")
		name = versions[parts[0]] + "/" + parts[2]
		if before[name] != nil {
			c.compare(name, before[name], after)
			delete(before, name)
		}
	}
	assert.Empty(t, slices.Sorted(maps.Keys(before)), "kinds that did not come back")
	assert.Empty(t, c.stricter[:min(len(c.stricter), 20)], "%d keywords are stricter", len(c.stricter))
	assert.Empty(t, c.lost[""][:min(len(c.lost[""]), 20)], "%d keywords are lost for no known reason", len(c.lost[""]))
	for _, reason := range slices.Sorted(maps.Keys(c.lost)) {
		t.Logf("%6d %s, such as %s", len(c.lost[reason]), reason, c.lost[reason][0])
	}
	t.Logf("%d of %d keywords came back: %.2f%%", c.returned, c.total, 100*c.share())
	return c
}

func TestControllerGenGivesBackEveryKeywordThatItHasAMarkerFor(t *testing.T) {
	needControllerGen(t)
	assert.Empty(t, roundTripSchemas(t, read(t, "testdata/markers.yaml")).lost)
}

func TestControllerGenMakesNoAwkwardSchemaStricter(t *testing.T) {
	needControllerGen(t)
	assert.Greater(t, roundTripSchemas(t, read(t, "testdata/awkward.yaml")[:1]).share(), 0.5)
}

func TestControllerGenGivesBackTheCorpus(t *testing.T) {
	needControllerGen(t)
	assert.Greater(t, roundTripSchemas(t, read(t, testkit.Corpus(t, "crds"))).share(), 0.99)
}

// This is the use that the docs describe, with their command.
func TestControllerGenKeepsTheRulesOfAnEmbeddedType(t *testing.T) {
	needControllerGen(t)
	definitions, dir := read(t, "testdata/markers.yaml"), newModule(t)
	original := schemasOf(t, definitions)["markers.example.com/v1/Route"]
	write(t, fromCRDs(t, definitions), filepath.Join(dir, "kube"))
	put(t, dir, "api/v1/types.go", `// +groupName=app.example.com
package v1
import (metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"; markersv1 "example.com/m/kube/markers.example.com/v1")
type App struct {
	metav1.TypeMeta `+"`json:\",inline\"`"+`
	metav1.ObjectMeta `+"`json:\"metadata\"`"+`
	Spec *markersv1.RouteSpec `+"`json:\"spec,omitempty\"`"+`
}`)
	results := schemasOf(t, runControllerGen(t, dir, "crd", "./api/..."))
	require.Len(t, results, 1)
	c := &comparison{lost: map[string][]string{}}
	c.compare("spec", childrenOf(original)[".spec"], childrenOf(results["app.example.com/v1/App"])[".spec"])
	assert.Empty(t, c.lost)
	assert.Empty(t, c.stricter)
	assert.Greater(t, c.returned, 80)
}

// TestTheMarkersAreThoseThatControllerGenHasRead runs without controller-gen. After -update, run the tests above.
func TestTheMarkersAreThoseThatControllerGenHasRead(t *testing.T) {
	output := fromCRDs(t, read(t, "testdata/markers.yaml"))
	checkText(t, output)
	testkit.Golden(t, "testdata/markers.want", string(output.Files["markers.example.com/v1/route_types.go"]))
}
