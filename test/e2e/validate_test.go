package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

// oracle holds our verdicts against the server's strict dry run.
type oracle struct {
	site
	counts map[string]int
}

// shapeFault tells the refusals that a CRD's schema makes from those of its CEL rules.
var shapeFault = regexp.MustCompile(
	`in body|Required value|Unsupported value|Duplicate value|Too long|Too many|metadata\.(name|labels)|must validate`,
)

func (o *oracle) compare(t *testing.T, what string, d manifest.Document, beside ...manifest.Document) {
	t.Helper()
	results, err := manifest.Validate(t.Context(), o.Cluster(), append([]manifest.Document{d}, beside...))
	require.NoError(t, err)
	invalid := results[0].Status == manifest.Invalid

	sent := d.Object.DeepCopy()
	if sent.GetNamespace() != "" {
		sent.SetNamespace(o.namespace)
	}
	_, err = o.Kind(sent.GroupVersionKind()).
		Namespace(o.namespace).
		Create(t.Context(), sent, fluent.DryRun(), fluent.Query("fieldValidation", "Strict"))
	custom := !skew.IsBuiltIn(sent.GroupVersionKind().Group)
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		o.counts["accepted by both"]++
		assert.False(t, invalid, "%s: the server accepts it, but we say %v", what, results[0].Problems)
	case invalid:
		o.counts["refused by both"]++
	case results[0].Status == manifest.Unchecked && custom:
		assert.Fail(t, "unchecked", "%s: %v", what, results[0].Problems)
	case apierrors.IsBadRequest(err) || meta.IsNoMatchError(err) || custom && shapeFault.MatchString(err.Error()):
		assert.Fail(t, "missed", "%s: we say %s, but the server says %v", what, results[0].Status, err)
	default:
		o.counts["refused by the server, not for its shape"]++
	}
}

// mutation is a change at one place in an object.
type mutation struct {
	name  string
	apply func(object map[string]any)
}

var replacements = []any{
	nil,
	true,
	int64(-1),
	int64(1) << 40,
	1.5,
	"",
	"5 Bananas!",
	[]any{"x"},
	map[string]any{"bogus": "x"},
}

// mutations returns every way to drop, replace, repeat or add one value.
func mutations(value any, place string, holderOf func(map[string]any) any) (all []mutation) {
	add := func(name string, change func(holder any)) {
		all = append(all, mutation{name, func(object map[string]any) { change(holderOf(object)) }})
	}
	switch value := value.(type) {
	case map[string]any:
		add(place+" gains a field", func(h any) { h.(map[string]any)["bogus"] = int64(2) })
		for _, key := range slices.Sorted(maps.Keys(value)) {
			at := place + "." + key
			if at == ".apiVersion" || at == ".kind" || at == ".metadata.namespace" {
				continue // they choose the URL
			}
			add(at+" dropped", func(h any) { delete(h.(map[string]any), key) })
			for _, other := range replacements {
				add(fmt.Sprintf("%s = %#v", at, other), func(h any) { h.(map[string]any)[key] = other })
			}
			if items, ok := value[key].([]any); ok && len(items) > 0 {
				add(at+" repeats an item", func(h any) {
					h.(map[string]any)[key] = append(slices.Clone(items), items[0])
				})
			}
			all = append(all,
				mutations(value[key], at, func(o map[string]any) any { return holderOf(o).(map[string]any)[key] })...)
		}
	case []any:
		for i, item := range value {
			at := fmt.Sprintf("%s[%d]", place, i)
			for _, other := range replacements {
				add(fmt.Sprintf("%s = %#v", at, other), func(h any) { h.([]any)[i] = other })
			}
			all = append(all, mutations(item, at, func(o map[string]any) any { return holderOf(o).([]any)[i] })...)
		}
	}
	return all
}

// compareMutants tries up to limit mutations of a document, chosen by a fixed seed.
func (o *oracle) compareMutants(t *testing.T, d manifest.Document, limit int, beside ...manifest.Document) {
	t.Helper()
	all := mutations(d.Object.Object, "", func(object map[string]any) any { return object })
	rand.New(rand.NewPCG(3, uint64(len(all)))).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, m := range all[:min(limit, len(all))] {
		mutant := manifest.Document{Object: d.Object.DeepCopy()}
		m.apply(mutant.Object.Object)
		o.compare(t, fmt.Sprintf("%s:%d %s%s", d.File, d.Line, d.Object.GetKind(), m.name), mutant, beside...)
	}
}

func read(t *testing.T, path string) []manifest.Document {
	t.Helper()
	found, err := manifest.Read(path)
	require.NoError(t, err)
	return found
}

func TestValidationAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	o := &oracle{newSite(t, faulty(t, newest())), map[string]int{}}
	custom := read(t, testkit.Path("manifests/custom.yaml"))
	_, err := apply.Apply(t.Context(), o.Client, custom, apply.Options{Namespace: "default"})
	require.NoError(t, err)
	eventually(t, func() error {
		_, err := o.cluster.Get(t.Context(), "/openapi/v3/apis/pantry.example.com/v1")
		if index, _ := o.cluster.Get(t.Context(), "/openapi/v3"); err == nil &&
			!strings.Contains(string(index), "pantry") {
			err = errors.New("the index trails the document")
		}
		return errors.Join(err, o.Refresh(t.Context()))
	})
	for _, d := range append(read(t, testkit.Path("manifests/builtin.yaml")), custom...) {
		o.compare(t, d.Object.GetKind(), d)
		o.compareMutants(t, d, mutantsPerObject())
	}
	o.compareMutants(t, custom[0], mutantsPerObject(), custom[1]) // against the CRD in the input
	t.Log(o.counts)
	assert.Positive(t, o.counts["refused by both"])
}

func mutantsPerObject() int {
	if *exhaustive {
		return 1 << 30
	}
	return 40
}

func TestValidationAgreesWithTheServerOnTheCorpus(t *testing.T) {
	t.Parallel()
	all := read(t, testkit.Corpus(t, "manifests"))
	o := &oracle{newSite(t, private(t, "1.34")), map[string]int{}}
	_, err := apply.Apply(t.Context(), o.Client, read(t, testkit.Corpus(t, "crds/prometheus-operator")),
		apply.Options{})
	require.NoError(t, err)
	eventually(t, func() error {
		_, _, err := manifest.Explain(t.Context(), o.Cluster(), "thanosrulers.spec")
		return errors.Join(err, o.Refresh(t.Context()))
	})
	all = slices.DeleteFunc(all, func(d manifest.Document) bool {
		return len(d.Problems) > 0
	}) // those never reach a server
	for _, d := range all {
		o.compare(t, fmt.Sprintf("%s:%d", d.File, d.Line), d)
	}
	t.Logf("%d documents: %v", len(all), o.counts)
	o.counts = map[string]int{}
	for _, d := range all {
		if _, err := o.Catalog().ResolveKind(d.Object.GroupVersionKind()); err == nil {
			o.compareMutants(t, d, 30)
		}
	}
	t.Logf("mutants: %v", o.counts)
	t.Run("kubeconform", func(t *testing.T) { compareWithKubeconform(t, o.site) })
}

// compareWithKubeconform holds us to kubeconform's verdicts wherever the server shares them.
func compareWithKubeconform(t *testing.T, s site) {
	agreed, overruled := 0, 0
	for row := range strings.Lines(string(testkit.Read(t, testkit.Corpus(t, "manifests/kubeconform/verdicts.tsv")))) {
		columns := strings.Split(row, "\t")
		if columns[1] != "default" && columns[1] != "strict" || columns[2] != "valid" && columns[2] != "invalid" {
			continue
		}
		file := read(t, testkit.Corpus(t, "manifests/kubeconform/"+columns[0]))
		serverRefuses := slices.ContainsFunc(file, func(d manifest.Document) bool {
			if len(d.Problems) > 0 {
				return true
			}
			d.Object.SetNamespace("")
			_, err := s.Kind(d.Object.GroupVersionKind()).
				Namespace(s.namespace).
				Create(t.Context(), d.Object, fluent.DryRun(), fluent.Query("fieldValidation", "Strict"))
			return err != nil
		})
		if serverRefuses != (columns[2] == "invalid") {
			overruled++
			continue
		}
		results, err := manifest.Validate(t.Context(), s.Cluster(), file)
		require.NoError(t, err)
		assert.Equal(t, serverRefuses,
			slices.ContainsFunc(results, func(r manifest.Result) bool { return r.Status == manifest.Invalid }),
			columns[0])
		agreed++
	}
	t.Logf("the server shares %d verdicts, and overrules %d", agreed, overruled)
	assert.Positive(t, agreed)
}

func TestValidationNeedsNoRightsAndSurvivesBrokenAddOns(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		widget := func(name, rest string) string {
			return fmt.Sprintf(`{apiVersion: %s.example.com/v1alpha1, kind: Widget, metadata: {name: a}, %s}`, name,
				rest)
		}
		eventually(t, func() error { // a new cluster takes a while to publish its CRDs
			_, _, err := manifest.Explain(t.Context(), s.Cluster(), "gadgets.v1.working.hooks.example.com")
			return errors.Join(err, s.Refresh(t.Context()))
		})
		c := connect(t, s.cluster.Config(lab.Nobody))
		results, err := manifest.Validate(t.Context(), c.Cluster(), documents(t,
			deployment, strings.Replace(deployment, "cpu: 1", "cpu: 5bananas", 1),
			widget("dangling", "spec: [anything]"), widget("badschema", "count: many"), widget("badv3", "size: big"),
			widget("nospec", "size: 1"), widget("down", "size: 1"),
			`{apiVersion: working.hooks.example.com/v1, kind: Gadget, metadata: {name: a}, size: 1}`))
		require.NoError(t, err)
		var statuses []manifest.Status
		for _, result := range results {
			statuses = append(statuses, result.Status)
		}
		assert.Equal(t,
			[]manifest.Status{"valid", "invalid", "valid", "invalid", "invalid", "unchecked", "unchecked", "invalid"},
			statuses)
		absent := savedManifest(t, widget("absent", "size: 1"))
		skipping := []string{"validate", "--strict", "--ignore-missing-schemas", "-f", absent}
		skipped := command[map[string][]manifest.Result](t, s.cluster.Config(lab.Nobody), 0, skipping...)["results"]
		assert.Equal(t, manifest.Skipped, skipped[0].Status)
		assert.JSONEq(t, `"integer"`, string(
			command[map[string]json.RawMessage](t, s.cluster.Config(lab.Nobody), 0, "explain", "deploy.spec.replicas")["type"],
		))
	})
}
